// The dialog that promotes, reruns or rejects a candidate, and its keys.
import { getText, latest } from "./api.js";
import { onKeys, selectedRow } from "./keys.js";
import { notify } from "./notice.js";

const dialog = document.getElementById("decision");
const read = latest(getText);
let about = "";

/** Fetch the dialog's form, with the current evidence, and keep any reason already typed. */
async function load(address, seen = "", target = "") {
  const html = await read(`${address}?${new URLSearchParams({ seen, target })}`);
  const typed = about === address ? dialog.querySelector("textarea")?.value : "";
  [about, dialog.innerHTML] = [address, html];
  const reason = dialog.querySelector("textarea");
  if (reason) reason.value = typed ?? "";
  if (!dialog.open) dialog.showModal();
  reason?.focus();
}

/** Show what a promotion for the typed target replaces. Until then, the form cannot be sent. */
async function showEffect(field) {
  field.setCustomValidity("Wait to see what a promotion for this target replaces.");
  const html = await read(`${about}?${new URLSearchParams({ target: field.value })}`);
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const effect = fresh.getElementById("effect");
  const hasOverride = (where) => Boolean(where.querySelector("[name=override]"));
  if (!effect || hasOverride(fresh) !== hasOverride(dialog)) {
    // This target needs another form, in which the typing goes on.
    const typed = field.value;
    await load(about, field.form.elements.evidence.value, typed);
    const next = dialog.querySelector("[name=target]");
    next?.focus();
    if (next) next.value = field.value;
    return next && next.value !== typed && showEffect(next);
  }
  dialog.querySelector("#effect").replaceWith(effect);
  dialog.querySelector(".primary").textContent = fresh.querySelector(".primary").textContent;
  field.form.dataset.done = fresh.querySelector("form").dataset.done;
  field.setCustomValidity(effect.dataset.obstacle);
}

function open(button) {
  const { candidate, decide, seen, target } = button.dataset;
  load(`/candidates/${candidate}/decide/${decide}`, seen, target).catch((error) =>
    notify(error.message, true),
  );
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.decide) open(target);
});

dialog.addEventListener("input", ({ target }) => {
  if (target.name === "target") showEffect(target).catch((error) => notify(error.message, true));
});

dialog.addEventListener("refused", async ({ detail }) => {
  if (detail.status !== 409) return;
  const { evidence, target } = dialog.querySelector("form").elements;
  await load(about, evidence.value, target?.value);
  const problem = dialog.querySelector(".problem");
  if (problem) problem.textContent = `Nothing was recorded. ${detail.message}`;
});

const decide = (action) => () => {
  const row = selectedRow();
  const fallback = action === "promote" ? document.querySelector("tr.recommended") : null;
  const button = (row ?? fallback)?.querySelector(`[data-decide=${action}]`);
  if (button) open(button);
};
onKeys({ p: decide("promote"), r: decide("rerun"), x: decide("reject") });
