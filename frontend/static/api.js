const UNREACHABLE = "The server does not answer. Start it again, and this page will catch up.";

/** Call the server. A refusal is thrown as an Error that holds the server's reasons. */
export async function request(url, options = {}) {
  const response = await fetch(url, options).catch(() => {
    throw new Error(UNREACHABLE);
  });
  const body = await response.json().catch(() => null);
  if (!response.ok) {
    throw new Error(body?.error?.message ?? `The server answered with status ${response.status}.`);
  }
  return body;
}

export function post(url, body) {
  const headers = { "Content-Type": "application/json" };
  return request(url, { method: "POST", headers, body: JSON.stringify(body) });
}
