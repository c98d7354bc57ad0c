import { post } from "./api.js";
import { openDecision } from "./decide.js";
import { drawFrontier } from "./frontier.js";
import { keepLive, notify } from "./live.js";

let figure = { data: [] };

// The selection lives in the address, so that it survives an update and can be shared.
function selectedId() {
  const match = location.hash.match(/^#candidate-(\d+)$/);
  return match ? Number(match[1]) : null;
}

function select(id) {
  history.replaceState(null, "", `#candidate-${id}`);
  showSelection();
}

function showSelection() {
  for (const row of document.querySelectorAll("[data-row]")) {
    row.classList.toggle("selected", Number(row.dataset.row) === selectedId());
  }
  return drawFrontier(figure, selectedId(), select);
}

const refresh = keepLive(`${location.pathname}/live`, (update) => {
  figure = update.figure;
  return showSelection();
});

async function press(button) {
  if (button.dataset.action) {
    openDecision(button, refresh);
  } else if (button.dataset.post) {
    notify("");
    await post(button.dataset.post);
    await refresh();
  } else if (button.dataset.copy) {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.textContent = "Copied";
  }
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const row = target.closest("[data-row]");
  if (button) press(button).catch((error) => notify(error.message));
  else if (row) select(row.dataset.row);
});
window.addEventListener("hashchange", showSelection);
