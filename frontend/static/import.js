// The Import page: previews an import's verdicts, and stores it only once that is confirmed.
import { attempt, leave } from "./actions.js";
import { call, latest } from "./api.js";
import { element, part } from "./dom.js";
import { asMultipart } from "./forms.js";

const [form, into, confirm] = [part("import"), part("into"), part("confirm")];
const problem = form.querySelector(".problem");
const imports = (search) => `POST /api/v1/searches/${search}/imports`;
let edits = 0;
let previewed; // the search and the form that the preview is of

function costs(figures) {
  const shown = Object.entries(figures).map(([name, value]) => `${name} ${value}`);
  return shown.length ? `Cost figures: ${shown.join(", ")}.` : "It has no cost figures.";
}

function changed(changes) {
  return changes?.length && element("p", "callout undecided", `Changes: ${changes.join("; ")}.`);
}

function describeBaseline(found) {
  const benchmarks = found.baseline.join(", ");
  if (!benchmarks && !found.baseline_changes.length) return undefined;
  return element(
    "div",
    "plan",
    element("h3", "", "The baseline"),
    benchmarks && element("p", "", `The baseline’s results are added for ${benchmarks}.`),
    !found.candidates.some((run) => run.joined) && element("p", "", costs(found.baseline_figures)),
    changed(found.baseline_changes),
  );
}

function describe(run) {
  const lines = run.benchmarks.map((result) => element("li", "", result.reason));
  return element(
    "div",
    "plan",
    element("h3", "", `${run.name} `, element("span", `badge ${run.verdict}`, run.verdict)),
    run.joined && element("p", "", `These results join the verdict of #${run.candidate_id}.`),
    !run.benchmarks.some((result) => run.reason.startsWith(result.reason)) &&
      element("p", "", run.reason),
    element("ul", "", ...lines),
    run.figures && !run.joined && element("p", "", costs(run.figures)),
    changed(run.changes),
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
  const [body, search, asked] = [asMultipart(form), into.value, edits];
  if (search) body.append("preview", "true");
  const found = await call(search ? imports(search) : "POST /api/v1/comparisons", body);
  if (asked !== edits) return; // the form changed while this preview was being made
  const runs = found.candidates ?? [{ ...found, name: found.candidate }];
  body.delete("preview");
  previewed = { body, search };
  const baseline = search && describeBaseline(found);
  const findings = found.findings.map((each) =>
    element("li", each.severity, `${each.message} ${each.fix}`),
  );
  show(baseline, ...runs.map(describe), element("ul", "findings", ...findings));
  const count = runs.filter((run) => !run.repeat).length;
  const joined = runs.filter((run) => run.joined && !run.repeat);
  let what = count ? `${count} candidate${count > 1 ? "s" : ""}` : "the baseline";
  if (count && joined.length === count)
    what = `the results of ${joined.map((run) => `#${run.candidate_id}`).join(", ")}`;
  confirm.textContent = `Import ${what} into search ${search}`;
  confirm.hidden = !search || !(count || baseline);
}

function reset() {
  edits += 1;
  show();
  for (const group of form.querySelectorAll("[data-for]")) {
    group.hidden = group.querySelector("input, select").disabled =
      (group.dataset.for === "search") !== Boolean(into.value);
  }
}

const candidatesOf = latest(async (search) =>
  search ? (await call(`GET /api/v1/searches/${search}/candidates?limit=1000`)).items : [],
);

/** Offer the chosen search's own checkpoints, whose verdicts the results can join. */
async function offerCandidates() {
  const field = form.elements.candidate_id;
  field.replaceChildren(field.options[0]);
  for (const { id, name, checkpoint_digest, verdict } of await candidatesOf(into.value)) {
    const isChosen = String(id) === field.dataset.chosen;
    if (checkpoint_digest && verdict) field.add(new Option(`#${id} ${name}`, id, false, isChosen));
  }
  reset();
}

const offer = () => offerCandidates().catch((error) => (problem.textContent = error.message));
into.addEventListener("input", offer);
form.addEventListener("input", reset);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form.querySelector("button"), problem, preview);
});
confirm.addEventListener("click", () =>
  attempt(confirm, problem, async () => {
    const { body, search } = previewed;
    await call(imports(search), body);
    leave(`/searches/${search}`, "The results are imported.");
  }),
);
reset();
offer();
