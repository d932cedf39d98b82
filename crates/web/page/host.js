// Talking to the host, and telling the user when that fails.

const KEY = "crossdex-key";
export const SESSIONS = "v2/harness-runtime/sessions";
export const UNREACHABLE = "The host cannot be reached.";

/** An answer that was not a success. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const key = {
  get: () => localStorage.getItem(KEY),
  /** @param {string} value */
  set: (value) => localStorage.setItem(KEY, value),
  forget: () => localStorage.removeItem(KEY),
};

/**
 * A request with a body is a POST.
 * @param {string} path
 * @param {{body?: object, signal?: AbortSignal, token?: string, once?: string}} [options]
 * `once` is a key with which a repeated request does nothing.
 * @returns {Promise<Response>}
 */
export async function ask(path, { body, signal, token, once } = {}) {
  const headers = new Headers({ authorization: `Bearer ${token ?? key.get()}`, "content-type": "application/json" });
  if (once) headers.set("idempotency-key", once);
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, signal, body: JSON.stringify(body) });
  if (response.ok) return response;
  if (response.status === 401 && token === undefined) {
    key.forget();
    dispatchEvent(new Event("signed-out"));
  }
  const said = await response.json().catch(() => null);
  throw new Refusal(response.status, said?.error?.message ?? `The host answered ${response.status}.`);
}

/** @returns {string} */
export function randomKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function part(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no ${id}`);
  return found;
}

/** @param {string} id @param {string} text Empty to hide it. */
export function announce(id, text) {
  Object.assign(part(id, HTMLElement), { textContent: text, hidden: !text });
}

/** @param {unknown} error @returns {string} */
export function explain(error) {
  return error instanceof Refusal ? error.message : UNREACHABLE;
}

/**
 * Does what the user asked for, once at a time, and shows why if it fails.
 * @param {HTMLElement} control @param {() => Promise<unknown>} work
 */
export async function attempt(control, work) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  announce("trouble", "");
  await work().catch((error) => announce("trouble", explain(error)));
  control.ariaBusy = null;
}

/** @param {HTMLFormElement} form @param {(fields: FormData, event: SubmitEvent) => Promise<unknown>} work */
export function onSubmit(form, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void attempt(form, () => work(new FormData(form), event));
  });
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Puts the host's HTML in place, and keeps the focus and what the user has folded or unfolded.
 * @param {Element} place @param {string} html
 * @returns {boolean} Whether anything changed.
 */
export function fill(place, html) {
  if (shown.get(place) === html) return false;
  shown.set(place, html);
  const controls = () => [...place.querySelectorAll("a, button, summary, pre")];
  const focused = document.activeElement;
  const focusedAt = controls().findIndex((control) => control === focused);
  const chosen = [...place.querySelectorAll("details")].map((fold) => ("chosen" in fold.dataset ? fold.open : null));
  place.innerHTML = html;
  place.querySelectorAll("details").forEach((fold, index) => {
    const isOpen = chosen[index];
    if (typeof isOpen === "boolean") Object.assign(fold, { open: isOpen }).dataset.chosen = "";
  });
  // Never onto a button: it could approve something that the user has not seen.
  const next = focusedAt < 0 ? null : document.getElementById(focused?.id ?? "") ?? controls()[focusedAt];
  if (next instanceof HTMLElement && !(next instanceof HTMLButtonElement)) next.focus({ preventScroll: true });
  return true;
}

/**
 * Runs `work` again and again until `signal` ends it.
 * @param {AbortSignal} signal @param {number} milliseconds @param {() => Promise<unknown>} work
 */
export async function repeat(signal, milliseconds, work) {
  while (!signal.aborted) {
    try {
      await work();
      announce("offline", "");
    } catch (error) {
      if (!signal.aborted) announce("offline", `Reconnecting. ${explain(error)}`);
    }
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}
