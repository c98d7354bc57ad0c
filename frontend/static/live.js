import { request } from "./api.js";

const POLL_MS = 1500;

export function notify(message) {
  const notice = document.getElementById("notice");
  notice.textContent = message;
  notice.hidden = !message;
}

/** Keep the page's regions current, replacing only those that changed. Returns a refresher. */
export function keepLive(url, onUpdate = () => {}) {
  const shown = new Map();
  let latest = 0;
  let unreachable = false;

  async function refresh() {
    const ticket = ++latest;
    try {
      const update = await request(url);
      if (ticket !== latest) return;
      for (const [id, html] of Object.entries(update.regions)) {
        const region = document.getElementById(id);
        const fresh = Object.assign(document.createElement("div"), { innerHTML: html }).innerHTML;
        if ((shown.get(id) ?? region.innerHTML) !== fresh) region.innerHTML = fresh;
        shown.set(id, fresh);
      }
      if (unreachable) notify("");
      unreachable = false;
      onUpdate(update);
    } catch (error) {
      unreachable = true;
      notify(error.message);
    }
  }

  async function poll() {
    if (!document.hidden) await refresh();
    setTimeout(poll, POLL_MS);
  }

  poll();
  return refresh;
}
