// Sends every write to the API exactly once, and reports its outcome.
// A button or form names its route in `data-api`, the notice to show afterwards in `data-done`, and
// the page to go to next in `data-then`. intent.js has already dropped unintended clicks and keys.
import { call } from "./api.js";
import { bodyOf } from "./forms.js";
import { identity } from "./intent.js";
import { acting, refresh } from "./live.js";
import { notify } from "./notice.js";
import { nothingAdded, report, reportOnNextPage } from "./outcomes.js";
import { showRefusal, unmark } from "./problems.js";

const underWay = new Set();
const unanswered = new Map(); // the Idempotency-Key of each request that may have been carried out
let isLeaving = false;

/** Run `work` unless the same action is under way, or the page is being left. */
async function once(control, action, work) {
  if (isLeaving || underWay.has(action)) return;
  underWay.add(action);
  control.toggleAttribute("data-busy", true);
  try {
    await acting(work);
  } finally {
    underWay.delete(action);
    control.toggleAttribute("data-busy", isLeaving);
  }
}

/** Send a write. A retry after a lost response reuses its Idempotency-Key, so it acts only once. */
export async function write(route, body) {
  const request = `${route} ${JSON.stringify(body)}`;
  const key = unanswered.get(request) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered.set(request, key);
  const answer = await call(route, body, { "Idempotency-Key": key });
  unanswered.delete(request);
  return answer;
}

/** Go to another page. Until it has loaded, this one takes no further action. */
export function leave(address, done = "", answer = {}) {
  isLeaving = true;
  reportOnNextPage(done, answer);
  location.assign(address);
}

/** Run a script's own action once, and write a refusal of `form` into the element `problem`. */
export function attempt(control, problem, work, form = problem.closest("form")) {
  return once(control, control, async () => {
    problem.textContent = "";
    unmark(form);
    try {
      await work();
    } catch (error) {
      showRefusal(form, problem, error);
      problem.dispatchEvent(new CustomEvent("refused", { bubbles: true, detail: error }));
    }
  });
}

/** Report success, then refresh or go to `then`, in which `{id}` stands for that response field. */
async function conclude({ done = "Done.", then }, answer) {
  const address = then?.replace(/\{(\w+)\}/, (_, key) => answer[key]);
  if (address && !address.endsWith("/null")) return leave(address, done, answer);
  report(done, answer);
  await refresh().catch((error) => notify(`${done} ${error.message}`, true));
}

/** Carry out the action that a button's `data-api` and `data-body` describe. */
export function press(button) {
  const { api, body } = button.dataset;
  return once(button, identity(button), async () => {
    try {
      await conclude(button.dataset, await write(api, body && JSON.parse(body)));
    } catch (error) {
      notify(error.message, true);
      // The page was out of date. If it cannot be read now, the next live update tries again.
      if (error.status === 409) await refresh().catch(() => {});
    }
  });
}

/** Send a form to its `data-api` route, and show any refusal inside the form. */
export function submit(form) {
  const problem = form.querySelector(".problem");
  return attempt(form.querySelector("button:not([type])"), problem, async () => {
    const typed = () => String(new URLSearchParams(new FormData(form)));
    const sent = typed();
    const answer = await write(form.dataset.api, await bodyOf(form));
    const reasons = nothingAdded(answer);
    if (reasons) return problem.replaceChildren(...reasons);
    const secret = form.querySelector("[data-secret]");
    if (secret) {
      secret.querySelector("code").textContent = answer.secret;
      secret.hidden = false;
    }
    if (typed() === sent) form.reset(); // what was typed meanwhile has not been saved
    form.closest("dialog")?.close();
    await conclude(form.dataset, answer);
  });
}

// The Back button may bring this page back as it was left.
window.addEventListener("pageshow", () => {
  isLeaving = false;
  for (const control of document.querySelectorAll("[data-busy]")) delete control.dataset.busy;
});
