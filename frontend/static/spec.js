// The form and the YAML are two views of one spec, which may hold keys that the form lacks.
import { attempt, leave, write } from "./actions.js";
import { call, latest } from "./api.js";
import { drawSettings, nameOf, withSettings } from "./benchmarks.js";
import { element, part } from "./dom.js";
import { lines, upload } from "./forms.js";
import { describeProblems, unmark } from "./problems.js";

const REQUIRED = ["model", "objective", "family", "benchmarks"];
const [TYPING_MS, RETRY_MS] = [400, 1000];
const [form, yaml, start] = [part("spec"), part("yaml"), part("start")];
const HINT = part("preview").innerHTML;
const convert = (given) => call("POST /api/v1/specs", given);
const askPreview = latest(async () =>
  REQUIRED.every((key) => spec[key]) ? call("POST /new/preview", spec) : { html: HINT },
);
// Form edits, by field, that are held back until the edited YAML parses, so as not to overwrite it.
const waiting = new Map();
let [spec, edits, timer] = [{}, 0, 0];
let newer = null; // "yaml" or "form": the side with changes that the other lacks
let customCost; // kept while another objective is chosen
let gpuFigures; // kept while a listed GPU is chosen
// The benchmarks as they were before this edit of their names, and all seen since the last YAML edit.
let [untouched, remembered] = [[], []];

const benchmarks = () => [spec.benchmarks ?? []].flat();

/** Set a nested key of `owner`. An empty value removes the key, and any parent left empty. */
function put(owner, [key, ...rest], value) {
  const inner = rest.length
    ? put(typeof owner[key] === "object" ? { ...owner[key] } : {}, rest, value)
    : value;
  if (inner === "" || (typeof inner === "object" && !Object.keys(inner).length)) delete owner[key];
  else owner[key] = inner;
  return owner;
}

function setBenchmarks(names, shown) {
  const unseen = untouched.filter((each) => ![...shown, ...names].includes(nameOf(each)));
  const seen = untouched.filter((each) => !unseen.includes(each));
  put(spec, ["benchmarks"], [...unseen, ...withSettings(names, seen, remembered)]);
  fillSettings();
}

/** Change one setting of the benchmark called `name`. With no setting left, it is a bare name. */
function setSetting(name, path, value) {
  spec.benchmarks = benchmarks().map((each) => {
    if (String(nameOf(each)) !== name) return each;
    const edited = typeof each === "object" ? { ...each } : { name: each };
    const keepsArguments = path[0] === "harness" && value && typeof edited.harness === "object";
    put(edited, keepsArguments ? ["harness", "name"] : path, value);
    return Object.keys(edited).length > 1 ? edited : edited.name;
  });
  rememberBenchmarks();
}

function setObjective(objective) {
  customCost = spec.cost ?? customCost;
  put(spec, ["objective"], objective);
  put(spec, ["cost"], objective === "custom" ? customCost || "" : "");
  fillForm();
}

const isDescribed = (gpu) => Boolean(gpu) && (typeof gpu === "object" || `${gpu}`.includes("="));

function setGpu(gpu) {
  if (isDescribed(spec.gpu)) gpuFigures = spec.gpu;
  if (gpu === "other") spec.gpu = gpuFigures ?? {};
  else put(spec, ["gpu"], gpu);
  fillForm();
}

/** Set one figure of a described GPU. With no figure left, the GPU is still a described one. */
function setGpuFigure(key, value) {
  spec.gpu = put(typeof spec.gpu === "object" ? { ...spec.gpu } : {}, [key], value);
}

/** A field's value as the spec holds it, or "" if it is not set. */
function typedIn({ type, value, checked, dataset }) {
  if (type === "checkbox") return checked || "";
  if (value && "boolean" in dataset) return value === "true";
  return type === "number" && value ? +value : value.trim();
}

/** Return a function that applies a field's current value to the spec. */
function editOf(field) {
  const { name, value } = field;
  const shown = untouched.map(nameOf); // YAML that is not read yet may name others, which stay
  if (name === "benchmarks") return () => setBenchmarks(lines(value), shown);
  if (name === "objective") return () => setObjective(value);
  if (name === "gpu") return () => setGpu(value);
  const [path, typed] = [name.split("."), typedIn(field)];
  const benchmark = field.closest("[data-of]")?.dataset.of;
  if (benchmark) return () => setSetting(benchmark, path.slice(2), typed);
  if (path[0] === "gpu") return () => setGpuFigure(path[1], typed);
  return () => put(spec, path, typed);
}

function rememberBenchmarks() {
  untouched = benchmarks();
  remembered = [...untouched, ...remembered];
}

function fill(fields) {
  const whole = { ...spec, benchmarks: benchmarks() };
  for (const field of fields) {
    const value = field.name.split(".").reduce((owner, key) => owner?.[key], whole) ?? "";
    const isIt = (each) => each.value.toLowerCase() === String(nameOf(value)).toLowerCase();
    if (field.type === "radio" || field.type === "checkbox") field.checked = isIt(field);
    else if (field.name === "gpu" && isDescribed(value)) field.value = "other";
    else if (field.options) field.value = [...field.options].find(isIt)?.value ?? "";
    else field.value = field.name === "benchmarks" ? benchmarks().map(nameOf).join("\n") : value;
  }
}

function fillSettings() {
  drawSettings(benchmarks().map(nameOf));
  fill(part("settings").querySelectorAll("[name]"));
}

function fillForm() {
  drawSettings(benchmarks().map(nameOf));
  fill(form.querySelectorAll("[name]"));
}

async function preview() {
  clearTimeout(timer);
  part("preview").ariaBusy = "true";
  try {
    const { html, pending, problems } = await askPreview();
    unmark(form);
    const faults = describeProblems(form, problems ?? []).map((line) =>
      element("li", "error", line),
    );
    if (faults.length) part("preview").replaceChildren(element("ul", "findings", ...faults));
    else part("preview").innerHTML = html;
    if (pending) timer = setTimeout(preview, RETRY_MS);
  } catch (error) {
    part("preview").textContent = error.message;
  }
  part("preview").ariaBusy = null;
}

/** Parse the YAML into the spec and the form. Throws if it is invalid, and yields to later edits. */
async function readYaml() {
  const asked = edits;
  const read = await convert({ yaml: yaml.value });
  if (asked !== edits || newer !== "yaml") return;
  [spec, remembered, newer] = [read.spec, [], waiting.size ? "form" : null];
  rememberBenchmarks();
  for (const change of waiting.values()) change();
  if (waiting.size) rememberBenchmarks();
  waiting.clear();
  fillForm();
}

async function writeYaml() {
  const asked = edits;
  const written = await convert({ spec });
  if (asked !== edits) return;
  const caret = yaml.selectionStart;
  [yaml.value, newer] = [written.yaml, null];
  yaml.setSelectionRange(caret, caret);
}

async function synchronise() {
  const asked = ++edits;
  part("refusal").textContent = "";
  let problem = "";
  try {
    if (newer === "yaml") await readYaml();
    if (newer === "form" && asked === edits) await writeYaml();
  } catch (error) {
    const kept = "\nYour changes to the form are kept, and are added once this can be read.";
    problem = error.message + (waiting.size ? kept : "");
  }
  if (asked !== edits) return;
  part("yaml-problem").textContent = problem;
  clearTimeout(timer);
  if (!problem) timer = setTimeout(preview, TYPING_MS);
}

function editForm(field, change) {
  if (newer === "yaml") waiting.set(field, change);
  else {
    change();
    newer = "form";
  }
  return synchronise();
}

function editYaml() {
  newer = "yaml";
  return synchronise();
}

form.addEventListener("input", ({ target }) => {
  if (target.name) editForm(target.name, editOf(target));
});
form.elements.benchmarks.addEventListener("change", rememberBenchmarks);
form.addEventListener("submit", (event) => event.preventDefault()); // only the button starts one
yaml.addEventListener("input", editYaml);

part("upload").addEventListener("change", ({ target }) =>
  attempt(target, part("upload-problem"), async () => {
    const path = await upload(target.files[0]);
    target.value = "";
    await editForm(path, () => {
      spec.benchmarks = [...benchmarks(), path];
      rememberBenchmarks();
      fillForm();
    });
  }),
);

async function startSearch() {
  // YAML that cannot be read must not start the last spec that could.
  while (newer === "yaml") await readYaml();
  if (!form.reportValidity()) return;
  const { id } = await write("POST /api/v1/searches", spec);
  leave(`/searches/${id}`, `Search ${id} has started.`);
}

start.addEventListener("click", () => attempt(start, part("refusal"), startSearch, form));

// A browser refills the fields on Back, and the YAML holds all that they do.
window.addEventListener("pageshow", () => yaml.value && editYaml());

// What was typed or chosen before this script loaded sent no event that it heard.
for (const field of yaml.value ? [] : form.querySelectorAll("input[name], textarea[name]")) {
  const isEdited =
    field.type === "radio"
      ? field.checked && !field.defaultChecked
      : field.value !== field.defaultValue;
  if (isEdited) editForm(field.name, editOf(field));
}
