// Turns a form's fields into the body of a request.
import { call } from "./api.js";

const listed = (text) =>
  text
    .split(",")
    .map((each) => each.trim())
    .filter(Boolean);
export const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
const filled = (form) => [...form.elements].filter((field) => field.name && !field.disabled);

function isEdited(field) {
  if (field.type === "hidden") return true;
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  if (field.options) {
    const first = [...field.options].find((each) => each.defaultSelected) ?? field.options[0];
    return !first.selected;
  }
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
async function parsed(name, yaml) {
  try {
    return (await call("POST /api/v1/specs", { yaml })).spec;
  } catch (error) {
    const reasons = error.problems?.length ? error.problems : [error];
    if (error.status === 422)
      error.problems = reasons.map(({ message }) => ({ field: name, message }));
    throw error;
  }
}

/** A list with an entry on each line: a name, or settings as a YAML mapping in braces. */
const entries = ({ name, value }) =>
  Promise.all(lines(value).map((line) => (line.startsWith("{") ? parsed(name, line) : line)));

/** Store a file on the server, and return the path by which a request can name it. */
export async function upload(file) {
  const body = new FormData();
  body.append("file", file);
  return (await call("POST /api/v1/uploads", body)).path;
}

/**
 * Build a JSON body. A PATCH, and a form marked `data-changes`, get only edited fields, so that a
 * stale page undoes nobody's changes.
 */
async function asJson(form) {
  const body = {};
  const isPatch = form.dataset.api.startsWith("PATCH ") || "changes" in form.dataset;
  for (const field of isPatch ? filled(form).filter(isEdited) : filled(form)) {
    const { name, type, value, checked, dataset } = field;
    if (type === "checkbox" && "list" in dataset)
      body[name] = [...(body[name] ?? []), ...(checked ? [value] : [])];
    else if (type === "checkbox") body[name] = checked;
    else if ("was" in dataset) Object.assign(body, addedAndRemoved(field));
    else if ("list" in dataset) body[name] = listed(value);
    else if ("yaml" in dataset) body[name] = await parsed(name, value);
    else if ("lines" in dataset) body[name] = await entries(field);
    else if (dataset.key) {
      const typed = type === "number" ? +value : value;
      body[name] = { ...body[name], [dataset.key]: value ? typed : null };
    } else if ("clearable" in dataset) body[name] = value;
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
