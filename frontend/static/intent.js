// Lets a click or a key reach a button only if the person meant that button, and meant it once.
// Its listeners capture, so they run before those of every other script, on every page and dialog.
import { notify } from "./notice.js";

const ACTIONS = "button:is([data-api], [data-decide], [data-open])";
const REPEATABLE = "[data-turn], [data-sort] button, #theme";
const REACTION_MS = 600; // the time that a person needs to notice a change
const JITTER_PX = 2;
const main = document.querySelector("main");
// Buttons that have just appeared where another was, with the time at which each accepts clicks.
const settling = new Map();
let pointer = null;
let swapped = null; // where the pointer rested when a live update put another action under it
let wasButton = false; // whether the first click of a double click was on a button
let lastKey = { key: "", time: 0 };
let pressed = Promise.resolve();

/** A key made of a control's action and its object, which stays the same across redraws. */
export function identity(control) {
  const { api, body, decide, candidate, target, open, load } = control.dataset;
  const action = [api, body, decide, candidate, target, open, load].filter(Boolean).join(" ");
  if (control.matches(".scroll")) return control.ariaLabel;
  return action || control.getAttribute("href") || control.value || control.textContent;
}

function stop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

function actionsOnScreen() {
  return [...document.querySelectorAll(ACTIONS)]
    .filter((button) => button.checkVisibility())
    .map((button) => ({ button, id: identity(button), box: button.getBoundingClientRect() }))
    .filter(({ box }) => box.bottom > 0 && box.top < innerHeight);
}

const overlap = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const pointedAt = () => pointer && document.elementFromPoint(...pointer)?.closest(ACTIONS);

/** Scroll so that `button` is at `top` again. Where the page cannot scroll so far, pad it. */
function holdInPlace(button, top) {
  const drift = () => button.getBoundingClientRect().top - top;
  if (drift() >= 1) main.style.minHeight = `${scrollY + innerHeight + drift()}px`;
  scrollBy(0, drift());
  if (drift() <= -1) main.style.marginTop = `${-drift()}px`;
}

function markSettling() {
  for (const [id, until] of settling) if (until <= performance.now()) settling.delete(id);
  for (const button of document.querySelectorAll(ACTIONS)) {
    const isSettling = settling.has(identity(button));
    // A button that is disabled for another reason stays disabled.
    if (button.ariaDisabled && !("settling" in button.dataset)) continue;
    button.toggleAttribute("data-settling", isSettling);
    button.ariaDisabled = isSettling ? "true" : null;
  }
  if (settling.size) setTimeout(markSettling, Math.min(...settling.values()) - performance.now());
}

/**
 * Make a change to the page without letting a click land on something that the person did not see.
 * `isLive` is true for a change that this person did not ask for.
 */
export function steadily(change, isLive) {
  const before = actionsOnScreen();
  const target = pointedAt();
  const aimed = isLive && before.find(({ button }) => button === target);
  const region = target?.closest("[data-live]") ?? document;
  main.style.minHeight = main.style.marginTop = "";
  change();
  if (aimed) {
    const same = [...region.querySelectorAll(ACTIONS)].find((each) => identity(each) === aimed.id);
    if (same?.checkVisibility()) holdInPlace(same, aimed.box.top);
    if (pointedAt() && identity(pointedAt()) !== aimed.id) swapped = pointer;
  }
  for (const { id, box } of actionsOnScreen()) {
    if (before.some((was) => was.id !== id && overlap(was.box, box)))
      settling.set(id, performance.now() + REACTION_MS);
  }
  markSettling();
}

/** Whether the page is padded for a button that the pointer has since left. */
export const hasStalePadding = () => Boolean(main.style.marginTop) && !pointedAt();

/** Resolves once no button is held down. Replacing a pressed button would lose its click. */
export const released = () => pressed;

function onPointerDown(event) {
  if (event.button || !event.target.closest("button")) return;
  pressed = new Promise((resolve) => {
    const done = new AbortController();
    const release = () => {
      done.abort();
      setTimeout(resolve); // after the click
    };
    for (const type of ["pointerup", "pointercancel", "blur"])
      window.addEventListener(type, release, { signal: done.signal });
  });
}

function onPointerMove({ clientX, clientY, pointerType }) {
  pointer = pointerType === "touch" ? null : [clientX, clientY];
  if (swapped && Math.hypot(clientX - swapped[0], clientY - swapped[1]) > JITTER_PX) swapped = null;
}

function onClick(event) {
  const button = event.target.closest("button");
  const isAction = Boolean(button) && !button.matches(REPEATABLE);
  const isByPointer = event.detail > 0;
  if (event.detail > 1 && (isAction || wasButton)) return stop(event);
  if (isByPointer) wasButton = isAction;
  if (!button?.matches(ACTIONS) || !isByPointer) return;
  if ("settling" in button.dataset || swapped) {
    swapped = null;
    stop(event);
    notify("The page changed under the pointer, so that click did nothing. Look, and click again.");
  }
}

/** A held key, or one that is struck twice in a row, acts once. Typing is left alone. */
function onKeyDown(event) {
  const { key, target, timeStamp } = event;
  if (key === "Control" || key === "Meta") return;
  const isRepeat = event.repeat || (key === lastKey.key && timeStamp - lastKey.time < REACTION_MS);
  const isTyping = target.matches("textarea") && !(event.ctrlKey || event.metaKey);
  const acts = key === "Enter" ? !isTyping : key === " " && target.matches("button");
  const isGuarded = acts && !target.matches(`${REPEATABLE}, a, summary`);
  lastKey = { key: isGuarded ? key : "", time: timeStamp };
  if (isGuarded && isRepeat) stop(event);
}

window.addEventListener("pointerdown", onPointerDown, true);
window.addEventListener("pointermove", onPointerMove, true);
window.addEventListener("click", onClick, true);
window.addEventListener("keydown", onKeyDown, true);
window.addEventListener("input", () => (lastKey.key = ""), true);
document.documentElement.addEventListener("pointerleave", () => (pointer = null));
