// Turns a form's fields into the body of a request.
import { call } from "./api.js";

const listed = (text) =>
  text
    .split(",")
    .map((each) => each.trim())
    .filter(Boolean);
const filled = (form) => [...form.elements].filter((field) => field.name && !field.disabled);

function isEdited(field) {
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  if (field.options) return !field.selectedOptions[0].defaultSelected;
  return field.value !== field.defaultValue;
}

/** Diff a comma-separated field against its first entries in `data-was`, which may hold commas. */
function addedAndRemoved({ value, dataset }) {
  const [was, now] = [JSON.parse(dataset.was), listed(value.toLowerCase())];
  return {
    add: now.filter((entry) => !was.flatMap(listed).includes(entry)),
    remove: was.filter((entry) => !listed(entry).every((part) => now.includes(part))),
  };
}

/** Parse a field's YAML on the server. A syntax error is reported as a problem with that field. */
async function parsed({ name, value }) {
  try {
    return (await call("POST /api/v1/specs", { yaml: value })).spec;
  } catch (error) {
    const reasons = error.problems?.length ? error.problems : [error];
    if (error.status === 422)
      error.problems = reasons.map(({ message }) => ({ field: name, message }));
    throw error;
  }
}

/** Build a JSON body. A PATCH gets only edited fields, so a stale page undoes nobody's changes. */
async function asJson(form) {
  const body = {};
  const isPatch = form.dataset.api.startsWith("PATCH ");
  for (const field of isPatch ? filled(form).filter(isEdited) : filled(form)) {
    const { name, type, value, checked, dataset } = field;
    if (type === "checkbox" && "list" in dataset)
      body[name] = [...(body[name] ?? []), ...(checked ? [value] : [])];
    else if (type === "checkbox") body[name] = checked;
    else if ("was" in dataset) Object.assign(body, addedAndRemoved(field));
    else if ("list" in dataset) body[name] = listed(value);
    else if ("yaml" in dataset) body[name] = await parsed(field);
    else if (dataset.key) body[name] = { ...body[name], [dataset.key]: value ? +value : null };
    else if (value && (type !== "radio" || checked)) body[name] = value;
  }
  return body;
}

export function asMultipart(form) {
  const body = new FormData();
  for (const { name, files, value, dataset } of filled(form)) {
    for (const each of files ?? ("list" in dataset ? listed(value) : [value]))
      if (each) body.append(name, each);
  }
  return body;
}

export const bodyOf = (form) =>
  form.enctype === "multipart/form-data" ? asMultipart(form) : asJson(form);
