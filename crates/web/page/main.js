// Signing in and out, and which view the address stands for.

import { announce, fill, part } from "./dom.js";
import { attempt, handleForms, restoreDrafts } from "./forms.js";
import { Refusal, ask, explain, isFinal, key, repeat } from "./host.js";
import { clearList, showList } from "./list.js";
import { showSession } from "./session.js";

/** The view that was asked for while signed out. A link may open in another tab. */
const WANTED = "crossdex-wanted";
const main = part("main", HTMLElement);
let leaving = new AbortController();

/** @param {string} name @param {string} [template] */
function enter(name, template) {
  // Its own links only change what it shows, and must keep the focus.
  if (name === "requests" && document.body.dataset.view === name) return;
  document.body.dataset.view = name;
  main.replaceChildren(...(template ? [part(template, HTMLTemplateElement).content.cloneNode(true)] : []));
  main.focus();
  part("to-requests", HTMLElement).ariaCurrent = name === "requests" ? "page" : null;
  part("to-sessions", HTMLElement).ariaCurrent = name === "requests" ? null : "page";
}

async function route() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  for (const id of ["trouble", "offline", "notes"]) announce(id, "");
  const code = location.hash.match(/^#code=([\w-]+)/)?.[1];
  if (code) await redeem(code);
  if (signal.aborted) return;
  if (!key.get()) return showSignIn();
  void repeat(signal, 1500, () => showList(signal));
  const path = location.hash.slice("#/".length);
  const session = path.match(/^sessions\/([\w-]+)$/)?.[1];
  if (session) {
    enter("session", "session-view");
    showSession(session, signal);
  } else if (/^(new|requests(\?[\w=&]*)?|races\/[\w-]+|sessions\/[\w-]+\/(review|manage))$/.test(path)) {
    enter(path.replace(/\W.*/, ""));
    load(main, `ui/${path}`, signal);
  } else {
    enter("home", "home-view");
  }
}

/**
 * Asks until the view arrives, and again and again if it has `data-live`. Each `data-load` in it is loaded likewise.
 * @param {HTMLElement} place @param {string} path @param {AbortSignal} signal
 */
function load(place, path, signal) {
  /** @type {WeakSet<Element>} */
  const loading = new WeakSet();
  void repeat(signal, 2500, async () => {
    try {
      fill(place, await (await ask(path, { signal })).text());
    } catch (error) {
      if (!signal.aborted && (isFinal(error) || !place.hasChildNodes())) {
        place.replaceChildren(Object.assign(document.createElement("p"), { className: "empty", textContent: explain(error) }));
      }
      return !isFinal(error);
    }
    for (const inner of place.querySelectorAll("div")) {
      const innerPath = inner.dataset.load;
      if (!innerPath || loading.has(inner)) continue;
      loading.add(inner);
      load(inner, innerPath, signal);
    }
    if (place.querySelector("[data-live]")) return true;
    restoreDrafts(place);
    place.querySelector("textarea")?.focus();
    return false;
  });
}

/** @param {string} code */
async function redeem(code) {
  history.replaceState(null, "", localStorage.getItem(WANTED) ?? "#/");
  const earlier = key.get();
  try {
    key.set((await (await ask("ui/sign-in", { body: {}, token: code })).json()).key);
    localStorage.removeItem(WANTED);
    if (earlier) await ask("ui/sign-out", { body: {}, token: earlier }).catch(() => {});
  } catch (error) {
    if (earlier && (await ask("ui/caller", { token: earlier }).then(() => false, isFinal))) key.forget();
    if (!key.get()) announce("trouble", explain(error));
  }
}

function showSignIn() {
  enter("sign-in", "sign-in-view");
  clearList();
  if (/^#\/\w/.test(location.hash)) localStorage.setItem(WANTED, location.hash);
  const form = part("sign-in", HTMLFormElement);
  form.addEventListener("submit", () => attempt(form, async () => {
    const token = String(new FormData(form).get("token")).trim();
    const code = token.match(/#code=[\w-]+$/)?.[0];
    if (code) return void (location.hash = code);
    const invalid = new Refusal(401, "That token is not valid.");
    if (!/^[ -~]+$/.test(token)) throw invalid;
    await ask("ui/caller", { token }).catch((error) => Promise.reject(error.status === 401 ? invalid : error));
    key.set(token);
    localStorage.removeItem(WANTED);
    await route();
  }));
}

/** @param {string} warning */
async function forgetKey(warning) {
  key.forget();
  await route();
  announce("trouble", warning);
}

handleForms(async ({ go, notes }) => {
  if (go) history.pushState(null, "", go);
  if (go !== null) await route();
  announce("notes", notes.join("\n"));
});
addEventListener("click", ({ target }) => target instanceof Element && target.closest("[data-again]") && route());
part("filter", HTMLElement).addEventListener("input", () => showList(leaving.signal));
part("sign-out", HTMLElement).addEventListener("click", async () => {
  const told = ask("ui/sign-out", { body: {}, token: key.get() ?? "", signal: AbortSignal.timeout(5000) });
  sessionStorage.clear();
  history.replaceState(null, "", "#/");
  await forgetKey("");
  await told.catch(() => announce("trouble", "The host could not be told, so the key that this browser had still works. Run `crossdex token revoke browser` to end it."));
});
addEventListener("key-refused", () => forgetKey("This browser's key has expired or was revoked. Sign in again."));
addEventListener("storage", (event) => {
  if (!key.isChangedBy(event)) return;
  if (!key.get()) sessionStorage.clear();
  void route();
});
addEventListener("hashchange", route);
await route();
