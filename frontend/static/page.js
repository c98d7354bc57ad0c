// The event handlers of every page. Data attributes say what each button or form does.
import { press, submit } from "./actions.js";
import { getText } from "./api.js";
import { refresh, setQuery } from "./live.js";
import { notify } from "./notice.js";
import { unmark } from "./problems.js";

const TYPING_MS = 250;
let typing = 0;

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS
  document.cookie = `quantfront_theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  await navigator.clipboard?.writeText(code.textContent).catch(() => {});
  notify(navigator.clipboard ? "Copied." : "Selected. Press Ctrl+C to copy it.");
}

/** Some dialogs are read from the server as they open, so that they show what is true now. */
async function open({ open: id, load }) {
  const dialog = document.getElementById(id);
  if (load) dialog.innerHTML = await getText(load);
  dialog.querySelector(".problem")?.replaceChildren();
  unmark(dialog);
  dialog.showModal();
}

function filter(form) {
  const values = Array.from(form.elements, (field) => [
    field.name,
    field.type !== "checkbox" || field.checked ? field.value.trim() : "",
  ]);
  setQuery({ ...Object.fromEntries(values), offset: "" });
  refresh().catch((error) => notify(error.message, true));
}

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.firstElementChild.contains(target)) menu.open = false;
  }
  const button = target.closest("button");
  if (!button) return;
  if (button.id === "theme") switchTheme();
  else if (button.dataset.api) press(button);
  else if (button.dataset.open) open(button.dataset).catch((error) => notify(error.message, true));
  else if ("why" in button.dataset) notify(button.title, true);
  else if ("close" in button.dataset) button.closest("dialog").close();
  else if ("copy" in button.dataset) copy(button);
});

document.addEventListener("submit", (event) => {
  const { dataset } = event.target;
  if (dataset.api || "filter" in dataset) event.preventDefault();
  if (dataset.api) submit(event.target);
});

document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-filter]")) return;
  clearTimeout(typing);
  typing = setTimeout(
    filter,
    target.matches("select, [type=checkbox]") ? 0 : TYPING_MS,
    target.form,
  );
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.requestSubmit();
  if (key === "Escape") for (const menu of document.querySelectorAll(".menu")) menu.open = false;
});
