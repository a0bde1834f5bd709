// Calling the console's API. The session that is stored here is useless without the cookie, and the reverse.

const SESSION = "modelyard.session";

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Gives the Response, if it is a success. */
export async function send(method, path, { body, headers, signal } = {}) {
  headers = { "X-Modelyard-Session": localStorage.getItem(SESSION) ?? "", ...headers };
  const response = await fetch(`/api${path}`, { method, body, headers, signal }).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, "the console does not answer; is it still running?");
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== "/session") dispatchEvent(new Event("signedout"));
  const isOurs = response.headers.get("Content-Type") === "application/json";
  throw new ApiError(response.status, isOurs ? (await response.json()).error : (await response.text()).slice(0, 300));
}

export const get = async (path, signal) => (await send("GET", path, { signal })).json();
export const post = async (path, form) => (await send("POST", path, { body: JSON.stringify(form) })).json();
export const remove = async (path) => (await send("DELETE", path)).json();

export const pathOf = ({ kind, namespace, name }) => `/${[kind, namespace, name].map(encodeURIComponent).join("/")}`;

/** `credential` has a token or a link's code. */
export async function signIn(credential) {
  const { session, ...about } = await post("/session", credential);
  localStorage.setItem(SESSION, session);
  return about;
}

export async function signOut() {
  localStorage.removeItem(SESSION);
  await remove("/session").finally(() => location.reload());
}
