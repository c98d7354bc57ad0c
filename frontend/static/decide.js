import { post } from "./api.js";

const dialog = document.getElementById("decision");
const form = dialog.querySelector("form");
const part = (name) => document.getElementById(`decision-${name}`);

/** Ask for a reason, send the button's decision, and call `onSent`. A refused one says why. */
export function openDecision(button, onSent) {
  const { action, candidate, evidence, title, confirm, detail } = button.dataset;
  const refused = button.getAttribute("aria-disabled") === "true";
  if (form.dataset.about !== `${action} ${candidate}`) form.reset();
  form.dataset.about = `${action} ${candidate}`;
  part("title").textContent = title;
  part("detail").textContent = detail;
  part("error").textContent = "";
  part("submit").textContent = confirm;
  part("submit").hidden = refused;
  part("reason").hidden = refused;

  form.onsubmit = async (event) => {
    event.preventDefault();
    part("submit").disabled = true;
    try {
      const reason = form.elements.reason.value;
      const acknowledge = "acknowledge" in button.dataset;
      const decision = { action, evidence, reason, acknowledge };
      await post(`/api/v1/candidates/${candidate}/decisions`, decision);
      await onSent();
      form.reset();
      dialog.close();
    } catch (error) {
      part("error").textContent = error.message;
    } finally {
      part("submit").disabled = false;
    }
  };
  dialog.showModal();
}

part("close").addEventListener("click", () => dialog.close());
