import { call } from "./api.js";
import { notify, refresh } from "./live.js";

const listed = (text) =>
  text
    .split(",")
    .map((each) => each.trim())
    .filter(Boolean);
const filled = (form) => [...form.elements].filter((field) => field.name && !field.disabled);

async function asJson(form) {
  const body = {};
  for (const field of filled(form)) {
    const { name, type, value, checked, dataset } = field;
    if (type === "checkbox" && "list" in dataset)
      body[name] = [...(body[name] ?? []), ...(checked ? [value] : [])];
    else if (type === "checkbox") body[name] = checked;
    else if ("list" in dataset) body[name] = listed(value);
    else if ("yaml" in dataset)
      body[name] = (await call("POST /api/v1/specs", { yaml: value })).spec;
    else if (dataset.key)
      body[name] = { ...body[name], ...(value && { [dataset.key]: Number(value) }) };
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

/** Runs `work` with the button disabled, and writes a refusal into `problem`. */
export async function attempt(button, problem, work) {
  button.disabled = true;
  problem.textContent = "";
  try {
    await work();
  } catch (error) {
    problem.textContent = error.message;
    problem.dispatchEvent(new CustomEvent("refused", { bubbles: true, detail: error }));
  } finally {
    button.disabled = false;
  }
}

/** `then` is an address, which may name a field of the answer in braces. */
async function follow(then, answer) {
  const address = then?.replace(/\{(\w+)\}/, (_, key) => answer[key]);
  if (address && !address.endsWith("/null")) return location.assign(address);
  if ("repeat" in answer) notify(answer.message);
  await refresh();
}

export async function press(button) {
  const { api, body, then } = button.dataset;
  button.disabled = true;
  try {
    await follow(then, await call(api, body && JSON.parse(body)));
  } catch (error) {
    notify(error.message, true);
  } finally {
    button.disabled = false;
  }
}

export function submit(form) {
  return attempt(
    form.querySelector("button:not([type])"),
    form.querySelector(".problem"),
    async () => {
      const isUpload = form.enctype === "multipart/form-data";
      const answer = await call(
        form.dataset.api,
        isUpload ? asMultipart(form) : await asJson(form),
      );
      const secret = form.querySelector("[data-secret]");
      if (secret) {
        secret.querySelector("code").textContent = answer.secret;
        secret.hidden = false;
      }
      form.reset();
      form.closest("dialog")?.close();
      await follow(form.dataset.then, answer).catch((error) => notify(error.message, true));
    },
  );
}
