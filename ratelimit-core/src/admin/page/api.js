// Talks to the admin scope that served this page.

const BASE = location.origin + location.pathname.replace(/\/*$/, "/");
const PATIENCE_SECONDS = 10;

/** The `Authorization` value. It lasts as long as the tab, or as the page where the browser denies it storage. */
const authorization = {
  key: `authorization for ${BASE}`,
  unsaved: null,
  get() {
    try {
      return sessionStorage.getItem(this.key);
    } catch {
      return this.unsaved;
    }
  },
  set(value) {
    try {
      if (value) sessionStorage.setItem(this.key, value);
      else sessionStorage.removeItem(this.key);
    } catch {
      this.unsaved = value;
    }
  },
};

/** The app's hook did not pass the request. */
class Forbidden extends Error {}

/** Gets `route`, or posts `body` to it. What it throws has a message for the operator. */
async function ask(route, body) {
  const headers = { ...(body && { "Content-Type": "application/json" }) };
  if (authorization.get()) headers.Authorization = authorization.get();
  const request = {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
    redirect: "manual",
    signal: AbortSignal.timeout(PATIENCE_SECONDS * 1000),
  };
  const response = await fetch(BASE + route, request).catch(() => {
    throw new Error(body ? "The server did not answer, so it is not known whether this was done." : "The server did not answer.");
  });
  if (response.type === "opaqueredirect") throw new Error("The server redirected the request. Sign in to the app again.");
  if (response.status === 401 || response.status === 403) throw new Forbidden("The server does not accept your authorization.");

  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new Error(`The server answered ${response.status}${answer?.error ? `: ${answer.error}` : ", with no data"}.`);
}

