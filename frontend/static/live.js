import { call, getText } from "./api.js";

const POLL_MS = 1500;
const NOTICE_MS = 8000;
const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
const main = document.querySelector("main");
const notice = document.getElementById("notice");
// What the server last sent for each region, since scripts change what is shown.
const sent = new WeakMap();
let [version, newest, fading] = [main.dataset.version, 0, 0];

for (const region of document.querySelectorAll("[data-live]")) {
  for (const part of region.dataset.live ? region.children : [region])
    sent.set(part, part.outerHTML);
}

export function notify(message, isError = false) {
  Object.assign(notice, {
    textContent: message,
    hidden: !message,
    className: isError ? "error" : "",
  });
  clearTimeout(fading);
  fading = setTimeout(notify, NOTICE_MS, "");
}

/** Takes on the new content, and keeps the focus, ticks, open parts and scrolling. */
function update(part, fresh) {
  const html = fresh.outerHTML;
  if (sent.get(part) === html) return;
  sent.set(part, html);
  const focused = part.contains(document.activeElement) && document.activeElement;
  const place = [...part.querySelectorAll(FOCUSABLE)].indexOf(focused);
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
  const successor = part.querySelectorAll(FOCUSABLE)[place];
  if (successor?.textContent === focused.textContent) successor?.focus({ preventScroll: true });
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

/** Read the page again, and replace those of its live regions that changed. */
export async function refresh() {
  const ticket = ++newest;
  const fresh = new DOMParser().parseFromString(await getText(location.href), "text/html");
  if (ticket !== newest) return;
  for (const region of document.querySelectorAll("[data-live]")) {
    const other = fresh.getElementById(region.id);
    if (other && !region.open) (region.dataset.live ? updateChildren : update)(region, other);
  }
  document.dispatchEvent(new Event("refreshed"));
}

/** A page that is costly to draw names a cheap address, which says whether it has changed. */
async function look() {
  if (!main.dataset.watch) return refresh();
  const pulse = await call(`GET ${main.dataset.watch}`);
  const progress = document.getElementById("progress");
  if (pulse.version !== version || document.querySelector("#own-progress .card")) await refresh();
  else if (progress)
    update(progress, Object.assign(progress.cloneNode(), { innerHTML: pulse.progress }));
  version = pulse.version;
}

async function poll(wasDown = false) {
  let isDown = false;
  try {
    if (!document.hidden) await look();
    if (wasDown) notify("");
  } catch (error) {
    isDown = true;
    notify(error.message, true);
  }
  setTimeout(poll, POLL_MS, isDown);
}

if ("watch" in main.dataset) setTimeout(poll, POLL_MS);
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
