// The dialog that amends a search. Its button previews the changes first, and then applies them.
import { attempt } from "./actions.js";
import { call } from "./api.js";
import { part } from "./dom.js";
import { bodyOf, lines, upload } from "./forms.js";

const dialog = part("loaded");
const amendment = (target) => target.closest("#amend");
let edits = 0;

/** Show a preview, and let the button apply it. Without one, the button makes a preview. */
function show(form, html = "") {
  part("amend-preview").innerHTML = html;
  const button = form.querySelector(".primary");
  button.textContent = html ? "Amend the search" : "Preview the changes";
  if (html) button.scrollIntoView({ block: "nearest" });
}

async function preview(form) {
  const asked = edits;
  const { html } = await call(`POST ${form.dataset.preview}`, await bodyOf(form));
  if (asked === edits) show(form, html);
}

async function addFile(form, field) {
  const path = await upload(field.files[0]);
  field.value = "";
  form.elements.add.value = [...lines(form.elements.add.value), path].join("\n");
  edits += 1;
  show(form);
}

dialog.addEventListener("input", ({ target }) => {
  const form = amendment(target);
  if (!form || target.name === "reason") return;
  edits += 1;
  show(form);
  if (target.files?.length)
    attempt(target, form.querySelector(".problem"), () => addFile(form, target));
});

dialog.addEventListener("submit", (event) => {
  const form = amendment(event.target);
  if (!form || part("amend-preview").innerHTML) return; // page.js sends what was previewed
  event.preventDefault();
  event.stopPropagation();
  attempt(form.querySelector(".primary"), form.querySelector(".problem"), () => preview(form));
});
