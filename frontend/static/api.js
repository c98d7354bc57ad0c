// Requests to the server, with failures turned into errors that can be shown to the user.
import { describeProblems } from "./problems.js";

const UNREACHABLE = "The server does not answer. Once it does, this page will catch up.";

async function send(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Error("You are logged out. Reload the page to log in.");
  const { error } = await response.json().catch(() => ({}));
  const problems = error?.problems ?? [];
  const lines = describeProblems(null, problems).join("\n");
  const text = lines || error?.message || `The server answered ${response.status}.`;
  throw Object.assign(new Error(text), { status: response.status, problems });
}

export async function getText(url) {
  return (await send(url)).text();
}

/** Call a route such as "POST /api/v1/specs". Throws an Error with the reasons if it is refused. */
export async function call(route, body, more = {}) {
  const [method, url] = route.split(" ");
  const csrf = document.querySelector("meta[name=csrf-token]")?.content ?? "";
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = { "X-CSRF-Token": csrf, ...more };
  if (isJson) headers["Content-Type"] = "application/json";
  const response = await send(url, { method, headers, body: isJson ? JSON.stringify(body) : body });
  return response.status === 204 ? {} : response.json();
}

/** Wraps an async function so that only its latest call resolves. */
export function latest(work) {
  let newest = 0;
  return (...given) => {
    const ticket = ++newest;
    return new Promise((resolve, reject) => {
      work(...given).then(
        (result) => ticket === newest && resolve(result),
        (error) => ticket === newest && reject(error),
      );
    });
  };
}
