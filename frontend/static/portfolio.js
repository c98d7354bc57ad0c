// Sorts, pages and selects a search's candidates in the browser. The HTML holds every row, and the
// URL holds the sort order and the selection.
import { drawFrontier, markPoint } from "./frontier.js";
import { onKeys, selectedRow } from "./keys.js";
import { setQuery } from "./live.js";

const body = document.getElementById("rows");
const table = body.closest("table");
const pager = document.getElementById("pager");
const compare = document.querySelector("#compare button");
const PAGE = Number(body.dataset.page);
const ROOMY_PX = 440;
let [rows, page] = [[], 0]; // without the baseline, which is pinned first

const rankedBy = () => (document.querySelector('[data-sort="measured"]') ? "measured" : "cost");
const sorting = () => new URLSearchParams(location.search).get("sort") ?? rankedBy();

function sort() {
  const [key, sign] = sorting().startsWith("-") ? [sorting().slice(1), -1] : [sorting(), 1];
  const direction = sign > 0 ? "ascending" : "descending";
  let column = -1;
  for (const heading of document.querySelectorAll("[data-sort]")) {
    if (heading.dataset.sort === key) column = heading.cellIndex;
    heading.ariaSort = heading.dataset.sort === key ? direction : null;
  }
  const [, ...others] = body.querySelectorAll("[data-row]");
  const keyed = others.map((row) => ({
    row,
    id: Number(row.dataset.row),
    value: row.cells[column]?.dataset.value,
  }));
  const differ = (a, b) => (Number.isNaN(a - b) ? a.localeCompare(b) : a - b);
  // Rows without a value go last in either direction, and ties are broken by id.
  keyed.sort(
    (a, b) => !a.value - !b.value || (a.value && sign * differ(a.value, b.value)) || a.id - b.id,
  );
  rows = keyed.map((each) => each.row);
}

function showPage(wanted) {
  const last = Math.max(Math.ceil(rows.length / PAGE) - 1, 0);
  page = Math.min(Math.max(wanted, 0), last);
  const shown = rows.slice(page * PAGE, (page + 1) * PAGE);
  for (const row of rows) if (row.hidden === shown.includes(row)) row.hidden = !row.hidden;
  // Moving a row takes the focus from it, so those in place are left alone.
  let before = body.firstElementChild;
  for (const row of shown) {
    if (before.nextElementSibling !== row) before.after(row);
    before = row;
  }
  const [count, previous, next] = pager.children;
  count.textContent = `${page * PAGE + 1} to ${page * PAGE + shown.length} of ${rows.length}`;
  [pager.hidden, previous.disabled, next.disabled] = [!last, !page, page === last];
}

function showSelection() {
  const row = document.getElementById(location.hash.match(/^#(candidate-\d+)$/)?.[1]);
  if (selectedRow()) selectedRow().ariaCurrent = null;
  markPoint(row && Number(row.dataset.row));
  if (!row) return;
  row.ariaCurrent = "true";
  document
    .getElementById("picked")
    .replaceChildren("Open ", row.querySelector("a").cloneNode(true));
  if (row.hidden) showPage(Math.floor(rows.indexOf(row) / PAGE));
}

function select(id) {
  history.replaceState(null, "", `#candidate-${id}`);
  showSelection();
}

function step(by) {
  const all = [body.firstElementChild, ...rows];
  const row = all[selectedRow() ? all.indexOf(selectedRow()) + by : 1];
  if (!row) return;
  select(row.dataset.row);
  row.querySelector("a").focus();
}

/** A point is selected by one click, and opened by a second. */
function onPoint(id) {
  if (selectedRow()?.dataset.row === String(id)) location.assign(`/candidates/${id}`);
  else select(id);
}

function countTicks() {
  const count = body.querySelectorAll(":checked").length;
  compare.disabled = count < 2 || count > 8;
  compare.textContent = compare.disabled ? "Tick 2 to 8 to compare" : `Compare these ${count}`;
}

/** Fit the table's grid to its columns, which an amendment may change, and to its width. */
function layOut() {
  const { cells } = table.rows[0];
  table.style.setProperty("--columns", cells.length);
  table.classList.toggle("roomy", cells[1].offsetWidth >= ROOMY_PX);
}

function show() {
  layOut();
  sort();
  showPage(page);
  countTicks();
  drawFrontier(onPoint);
}

document.addEventListener("click", ({ target }) => {
  const key = target.closest("[data-sort]")?.dataset.sort;
  const row = target.closest("[data-row]");
  if (key) {
    setQuery({ sort: sorting() === key ? `-${key}` : key });
    sort();
    showPage(0);
  } else if (target.dataset.turn) showPage(page + Number(target.dataset.turn));
  else if (row) select(row.dataset.row);
});
body.addEventListener("focusin", ({ target }) => select(target.closest("[data-row]").dataset.row));
body.addEventListener("change", countTicks);
document.addEventListener("refreshed", show);
window.addEventListener("resize", layOut);
window.addEventListener("hashchange", showSelection);
window.addEventListener("pageshow", countTicks);
onKeys({
  j: () => step(1),
  k: () => step(-1),
  o: () => selectedRow()?.querySelector("a").click(),
  c: () => selectedRow()?.querySelector("input").click(),
});
show();
showSelection();
