// Keeps an open page up to date, by polling for changes and replacing its `data-live` regions.
import { call, getText } from "./api.js";
import { hasStalePadding, identity, released, steadily } from "./intent.js";
import { notify } from "./notice.js";

const POLL_MS = 1500;
const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
const main = document.querySelector("main");
// What the server last sent for each region, since scripts change what is shown.
const sent = new WeakMap();
const held = new Map(); // the newest content of each region that has a dialog open
let [version, newest, actions] = [main.dataset.version, 0, 0];

for (const region of document.querySelectorAll("[data-live]")) {
  for (const part of region.dataset.live ? region.children : [region])
    sent.set(part, part.outerHTML);
}

/** Replace a part's content, keeping the focus, ticked boxes, open details and scroll position. */
function update(part, fresh) {
  const html = fresh.outerHTML;
  if (sent.get(part) === html) return;
  sent.set(part, html);
  const focused = part.contains(document.activeElement) && document.activeElement;
  const follows = part.scrollHeight - part.scrollTop - part.clientHeight < 20;
  const kept = Object.entries({
    details: "open",
    "[name=ids]": "checked",
    ".scroll": "scrollLeft",
  }).map(([selector, key]) => [
    selector,
    key,
    Array.from(part.querySelectorAll(selector), (each) => each[key]),
  ]);
  part.className = fresh.className;
  part.replaceChildren(...fresh.childNodes);
  for (const [selector, key, values] of kept) {
    for (const [index, each] of part.querySelectorAll(selector).entries())
      each[key] = values[index] ?? each[key];
  }
  // Another button in its place must not get the next key press.
  const isSame = (each) => each.tagName === focused.tagName && identity(each) === identity(focused);
  if (focused) [...part.querySelectorAll(FOCUSABLE)].find(isSame)?.focus({ preventScroll: true });
  if (follows && "follow" in part.dataset) part.scrollTop = part.scrollHeight;
}

function updateChildren(region, fresh) {
  const wanted = new Map(Array.from(fresh.children, (child) => [child.id, child]));
  for (const child of [...region.children]) {
    if (wanted.has(child.id)) update(child, wanted.get(child.id));
    else child.remove();
    wanted.delete(child.id);
  }
  for (const child of wanted.values()) {
    sent.set(child, child.outerHTML);
    region.append(child);
  }
}

function redraw(region, fresh) {
  // A region with an open dialog is not replaced until the dialog closes.
  if (region.matches("dialog[open], :has(dialog[open])")) held.set(region, fresh);
  else {
    held.delete(region);
    (region.dataset.live ? updateChildren : update)(region, fresh);
  }
}

/** Read the page again, and replace those of its live regions that changed. */
export async function refresh(isLive = false) {
  const ticket = ++newest;
  const fresh = new DOMParser().parseFromString(await getText(location.href), "text/html");
  await released();
  if (ticket !== newest) return;
  version = fresh.querySelector("main").dataset.version;
  steadily(() => {
    for (const region of document.querySelectorAll("[data-live]")) {
      const other = fresh.getElementById(region.id);
      if (other) redraw(region, other);
    }
    document.dispatchEvent(new Event("refreshed"));
  }, isLive);
}

/** Live updates wait while `work` runs, since an action draws the page itself when it ends. */
export async function acting(work) {
  actions += 1;
  try {
    await work();
  } finally {
    actions -= 1;
  }
}

/** Ask the cheap route in `data-watch` for the page's version, and refresh if it has changed. */
async function checkForChanges() {
  const pulse = await call(`GET ${main.dataset.watch}`);
  const progress = document.getElementById("progress");
  await released();
  if (actions) return;
  if (pulse.version !== version || document.querySelector("#own-progress .card, [data-moving]"))
    return refresh(true);
  const fresh = progress && Object.assign(progress.cloneNode(), { innerHTML: pulse.progress });
  const hasMoved = fresh && fresh.outerHTML !== sent.get(progress);
  if (hasMoved || hasStalePadding()) steadily(() => hasMoved && update(progress, fresh), true);
}

async function poll(wasDown = false) {
  let isDown = false;
  try {
    if (!document.hidden) await checkForChanges();
    if (wasDown) notify("");
  } catch (error) {
    isDown = true;
    notify(error.message, true);
  }
  setTimeout(poll, POLL_MS, isDown);
}

function catchUp() {
  if (!held.size) return;
  steadily(() => {
    for (const [region, fresh] of held) redraw(region, fresh);
  });
}

if (main.dataset.watch) setTimeout(poll, POLL_MS);
document.addEventListener("close", catchUp, true);
for (const log of document.querySelectorAll("[data-follow]")) log.scrollTop = log.scrollHeight;

/** Keep a part of the view in the address, so that it can be shared. An empty value removes one. */
export function setQuery(values) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(values)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history.replaceState(null, "", url);
}
