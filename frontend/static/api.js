const UNREACHABLE = "The server does not answer. Start it again, and this page will catch up.";

/** Call the server. A refusal is thrown as an Error that holds the server's reasons. */
export async function request(url, options = {}) {
  const response = await fetch(url, options).catch(() => {
    throw new Error(UNREACHABLE);
  });
  const body = await response.json().catch(() => null);
  if (response.status === 401) throw new Error("You are logged out. Reload the page to log in.");
  if (!response.ok) {
    throw new Error(body?.error?.message ?? `The server answered with status ${response.status}.`);
  }
  return body;
}

export function post(url, body) {
  const csrf = document.querySelector("meta[name=csrf-token]")?.content ?? "";
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": csrf };
  return request(url, { method: "POST", headers, body: JSON.stringify(body) });
}
