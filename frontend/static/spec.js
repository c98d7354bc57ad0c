// The form and the YAML are two views of one spec, which may hold keys that the form lacks.
import { call, latest } from "./api.js";
import { attempt } from "./forms.js";

const REQUIRED = ["model", "objective", "family", "benchmarks"];
const [TYPING_MS, RETRY_MS] = [400, 1000];
const part = (id) => document.getElementById(id);
const [form, yaml] = [part("spec"), part("yaml")];
const HINT = part("preview").innerHTML;
const convert = latest((given) => call("POST /api/v1/specs", given));
const askPreview = latest(async () =>
  REQUIRED.every((key) => spec[key]) ? call("POST /new/preview", spec) : { html: HINT },
);
const visit = crypto.getRandomValues(new Uint32Array(2)).join("-");
let [spec, edits, timer, isYamlNewer] = [{}, 0, 0, false];

const benchmarks = () => [spec.benchmarks ?? []].flat();
const nameOf = (benchmark) => benchmark?.name ?? benchmark;

function put(owner, [key, ...rest], value) {
  const inner = rest.length
    ? put(typeof owner[key] === "object" ? { ...owner[key] } : {}, rest, value)
    : value;
  if (inner === "" || (typeof inner === "object" && !Object.keys(inner).length)) delete owner[key];
  else owner[key] = inner;
  return owner;
}

function readField({ name, type, value }) {
  if (name === "benchmarks") {
    const names = value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
    put(
      spec,
      [name],
      names.map((wanted) => benchmarks().find((each) => nameOf(each) === wanted) ?? wanted),
    );
  } else put(spec, name.split("."), type === "number" && value ? Number(value) : value.trim());
  if (name === "objective" && value !== "custom") {
    delete spec.cost;
    for (const field of form.querySelectorAll("#weights input")) field.value = "";
  }
}

function fillForm() {
  for (const field of form.querySelectorAll("[name]")) {
    const value = field.name.split(".").reduce((owner, key) => owner?.[key], spec) ?? "";
    const isIt = (each) => each.value.toLowerCase() === String(value).toLowerCase();
    if (field.type === "radio") field.checked = isIt(field);
    else if (field.options) field.value = [...field.options].find(isIt)?.value ?? "";
    else field.value = field.name === "benchmarks" ? benchmarks().map(nameOf).join("\n") : value;
  }
}

async function preview() {
  clearTimeout(timer);
  part("preview").ariaBusy = "true";
  try {
    const { html, pending } = await askPreview();
    part("preview").innerHTML = html;
    if (pending) timer = setTimeout(preview, RETRY_MS);
  } catch (error) {
    part("preview").textContent = error.message;
  }
  part("preview").ariaBusy = null;
}

async function synchronise(fromYaml) {
  edits += 1;
  isYamlNewer = fromYaml;
  part("refusal").textContent = "";
  try {
    const both = await convert(fromYaml ? { yaml: yaml.value } : { spec });
    part("yaml-problem").textContent = "";
    if (fromYaml) {
      spec = both.spec;
      fillForm();
    } else yaml.value = both.yaml;
    clearTimeout(timer);
    timer = setTimeout(preview, TYPING_MS);
  } catch (error) {
    part("yaml-problem").textContent = error.message;
  }
}

form.addEventListener("input", ({ target }) => {
  if (!target.name) return;
  readField(target);
  synchronise(false);
});
yaml.addEventListener("input", () => synchronise(true));

part("upload").addEventListener("change", ({ target }) =>
  attempt(target, part("upload-problem"), async () => {
    const body = new FormData();
    body.append("file", target.files[0]);
    spec.benchmarks = [...benchmarks(), (await call("POST /api/v1/uploads", body)).path];
    target.value = "";
    fillForm();
    await synchronise(false);
  }),
);

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(document.querySelector("[form=spec]"), part("refusal"), async () => {
    // YAML that cannot be read must not start the last spec that could.
    const body = isYamlNewer ? (await call("POST /api/v1/specs", { yaml: yaml.value })).spec : spec;
    const { id } = await call("POST /api/v1/searches", body, {
      "Idempotency-Key": `${visit}-${edits}`,
    });
    location.assign(`/searches/${id}`);
  });
});

// A browser refills the fields on Back, and the YAML holds all that they do.
window.addEventListener("pageshow", () => yaml.value && synchronise(true));
