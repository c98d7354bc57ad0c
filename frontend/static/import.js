import { call } from "./api.js";
import { asMultipart, attempt } from "./forms.js";

const part = (id) => document.getElementById(id);
const [form, into, confirm] = [part("import"), part("into"), part("confirm")];
const problem = form.querySelector(".problem");
const imports = () => `POST /api/v1/searches/${into.value}/imports`;
let edits = 0;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

function describe(run) {
  const lines = run.benchmarks.map((result) => element("li", "", result.reason));
  return element(
    "div",
    "plan",
    element("h3", "", `${run.name} `, element("span", `badge ${run.verdict}`, run.verdict)),
    !run.benchmarks.some((result) => result.reason === run.reason) && element("p", "", run.reason),
    element("ul", "", ...lines),
    run.repeat && element("small", "", "It is in the portfolio already, so nothing is added."),
    run.unverified.length &&
      element("small", "", `The files do not show: ${run.unverified.join(", ")}.`),
  );
}

function show(...parts) {
  part("preview").replaceChildren(...parts.filter(Boolean));
  part("no-preview").hidden = parts.length > 0;
  confirm.hidden = true;
}

async function preview() {
  const [body, asked] = [asMultipart(form), edits];
  if (into.value) body.append("preview", "true");
  const found = await call(into.value ? imports() : "POST /api/v1/comparisons", body);
  if (asked !== edits) return; // it is of files that are no longer chosen
  const runs = found.candidates ?? [{ ...found, name: found.candidate }];
  const baseline = into.value && found.baseline.join(", ");
  const findings = found.findings.map((each) =>
    element("li", each.severity, `${each.message} ${each.fix}`),
  );
  show(
    baseline && element("p", "", `The baseline’s results are added for ${baseline}.`),
    ...runs.map(describe),
    element("ul", "findings", ...findings),
  );
  const count = runs.filter((run) => !run.repeat).length;
  const what = count ? `${count} candidate${count > 1 ? "s" : ""}` : "the baseline";
  confirm.textContent = `Import ${what} into search ${into.value}`;
  confirm.hidden = !into.value || !(count || baseline);
}

function reset() {
  edits += 1;
  show();
  for (const group of form.querySelectorAll("[data-for]")) {
    group.hidden = group.querySelector("input").disabled =
      (group.dataset.for === "search") !== Boolean(into.value);
  }
}

form.addEventListener("input", reset);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form.querySelector("button"), problem, preview);
});
confirm.addEventListener("click", () =>
  attempt(confirm, problem, async () => {
    await call(imports(), asMultipart(form));
    location.assign(`/searches/${into.value}`);
  }),
);
reset();
