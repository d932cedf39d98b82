// Talking to the host.

const KEY = "crossdex-key";
export const UNREACHABLE = "The host cannot be reached.";
const STALLED = "The host has not answered. What you typed is kept, so you can try again.";
/** The host says something every few seconds, also while it works on a post. */
const LONGEST_SILENCE = 15_000;

/** A failure that has words for the user. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @returns {error is Refusal} Whether nothing was done, and asking again is of no use. */
export function isFinal(error) {
  return error instanceof Refusal && error.status < 500;
}

/** @param {unknown} error @returns {string} */
export function explain(error) {
  return error instanceof Refusal ? error.message : UNREACHABLE;
}

export const key = {
  get: () => localStorage.getItem(KEY),
  /** @param {string} value */
  set: (value) => localStorage.setItem(KEY, value),
  forget: () => localStorage.removeItem(KEY),
  /** @param {StorageEvent} event */
  isChangedBy: (event) => event.key === KEY,
};

/**
 * A request with a body is a POST.
 * @param {string} path
 * @param {{body?: object, signal?: AbortSignal, token?: string}} [options]
 * @returns {Promise<Response>}
 */
export async function ask(path, { body, signal, token } = {}) {
  const own = key.get();
  const headers = { authorization: `Bearer ${token ?? own}`, "content-type": "application/json" };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, signal, body: JSON.stringify(body) });
  if (response.ok) return response;
  if (response.status === 401 && token === undefined && own === key.get()) dispatchEvent(new Event("key-refused"));
  const said = await response.json().catch(() => null);
  throw new Refusal(response.status, said?.error?.message ?? `The host answered ${response.status}.`);
}

/** @param {string} path @param {AbortSignal} leaving @returns {Promise<string>} */
export async function get(path, leaving) {
  return (await ask(path, { signal: AbortSignal.any([leaving, AbortSignal.timeout(LONGEST_SILENCE * 4)]) })).text();
}

/**
 * It waits as long as the host shows that it is at work, and gives the answer's JSON.
 * @param {string} path @param {object} body @param {string} [token]
 * @returns {Promise<any>}
 */
export async function post(path, body, token) {
  const silent = new AbortController();
  const giveUp = () => silent.abort(new Refusal(504, STALLED));
  // Images take their time on a slow line.
  let timer = setTimeout(giveUp, LONGEST_SILENCE + JSON.stringify(body).length / 50);
  let text = "";
  try {
    const reader = (await ask(path, { body, token, signal: silent.signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece = ""; piece !== undefined; piece = /** @type {string} */ ((await reader?.read())?.value)) {
      text += piece;
      clearTimeout(timer);
      timer = setTimeout(giveUp, LONGEST_SILENCE);
    }
  } catch (error) {
    throw silent.signal.reason ?? error;
  } finally {
    clearTimeout(timer);
  }
  const answer = JSON.parse(text);
  if (answer.error) throw new Refusal(answer.error.code, answer.error.message);
  return answer;
}

/**
 * Passes on each update until the stream ends, falls silent or is left.
 * @param {string} path @param {AbortSignal} leaving @param {(update: string) => void} hear
 */
export async function follow(path, leaving, hear) {
  const silent = new AbortController();
  const signal = AbortSignal.any([leaving, silent.signal]);
  let timer = setTimeout(() => silent.abort(), LONGEST_SILENCE * 4);
  /** @param {string} update */
  const heard = (update) => {
    clearTimeout(timer);
    timer = setTimeout(() => silent.abort(), LONGEST_SILENCE);
    if (!signal.aborted) hear(update);
  };
  // A socket that does not open gives no reason, and a proxy may not pass it on. A plain request does both.
  if (!(await followSocket(path, signal, heard))) await followLines(path, signal, heard);
}

/** @param {string} path @param {AbortSignal} signal @param {(update: string) => void} hear @returns {Promise<boolean>} Whether it opened. */
function followSocket(path, signal, hear) {
  const token = btoa(key.get() ?? "").replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const socket = new WebSocket(new URL(path, location.href).href.replace("http", "ws"), ["crossdex", token]);
  socket.addEventListener("message", ({ data }) => hear(data));
  return new Promise((resolve) => {
    socket.addEventListener("close", () => resolve(socket.protocol !== ""));
    signal.addEventListener("abort", () => {
      socket.close();
      resolve(true);
    });
  });
}

/** @param {string} path @param {AbortSignal} signal @param {(update: string) => void} hear */
async function followLines(path, signal, hear) {
  const reader = (await ask(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; reader; ) {
    const { value } = await reader.read();
    if (value === undefined) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    lines.forEach(hear);
  }
}

/**
 * Runs `work` again and again, until it returns false or `signal` ends it.
 * @param {AbortSignal} signal @param {number} milliseconds @param {() => Promise<boolean | void>} work
 */
export async function repeat(signal, milliseconds, work) {
  while (!signal.aborted) {
    // The list of sessions tells the user when the host is away.
    if ((await work().catch(() => true)) === false) return;
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}
