// Signing in, the list of sessions, and which view the address stands for.

import { Refusal, SESSIONS, announce, ask, explain, fill, key, onSubmit, part, repeat } from "./host.js";
import { showSession } from "./session.js";

const main = part("main", HTMLElement);
const search = part("search", HTMLInputElement);
let leaving = new AbortController();

/** @param {string} name @param {string} [template] */
function enter(name, template) {
  document.body.dataset.view = name;
  main.replaceChildren(...(template ? [part(template, HTMLTemplateElement).content.cloneNode(true)] : []));
  part("to-requests", HTMLElement).ariaCurrent = name === "requests" ? "page" : null;
  part("to-sessions", HTMLElement).ariaCurrent = name === "requests" ? null : "page";
}

async function route() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  announce("trouble", "");
  announce("offline", "");
  const code = location.hash.match(/^#code=([\w-]+)/)?.[1];
  if (code) await redeem(code);
  if (signal.aborted) return;
  if (!key.get()) return showSignIn();
  ask("ui/caller").then(async (caller) => (document.body.dataset.scope = (await caller.json()).scope), () => {});
  void repeat(signal, 1500, () => listSessions(signal));
  const [, view, rest = ""] = location.hash.match(/^#\/(\w+)[/?]?([\w=-]*)$/) ?? [];
  if (view === "sessions" && rest) {
    enter("session", "session-view");
    showSession(rest, signal);
    if (!matchMedia("(pointer: coarse)").matches) part("text", HTMLElement).focus();
  } else if (view === "requests") {
    enter("requests");
    const page = main.appendChild(document.createElement("div"));
    void repeat(signal, 3000, async () => fill(page, await (await ask(`ui/requests?${rest}`, { signal })).text()));
  } else if (view === "new") {
    enter("new");
    await showNew(signal).catch((error) => signal.aborted || announce("trouble", explain(error)));
  } else {
    enter("home", "home-view");
  }
}

/** @param {string} code */
async function redeem(code) {
  history.replaceState(null, "", "#/");
  try {
    const earlier = key.get();
    key.set((await (await ask("ui/sign-in", { body: {}, token: code })).json()).key);
    if (earlier) await ask("ui/sign-out", { body: {}, token: earlier });
  } catch (error) {
    if (!key.get()) announce("trouble", explain(error));
  }
}

function showSignIn() {
  enter("sign-in", "sign-in-view");
  fill(part("sessions", HTMLElement), "");
  onSubmit(part("sign-in", HTMLFormElement), async (fields) => {
    const token = String(fields.get("token")).trim();
    const code = token.match(/#code=[\w-]+$/)?.[0];
    if (code) return void (location.hash = code);
    const invalid = new Refusal(401, "That token is not valid.");
    if (!/^[ -~]+$/.test(token)) throw invalid;
    await ask("ui/caller", { token }).catch((error) => Promise.reject(error.status === 401 ? invalid : error));
    key.set(token);
    await route();
  });
}

/** @param {AbortSignal} signal */
async function listSessions(signal) {
  const [list, wanted] = [part("sessions", HTMLElement), search.value];
  const html = await (await ask(`ui/sessions?search=${encodeURIComponent(wanted)}`, { signal })).text();
  if (wanted !== search.value) return;
  fill(list, html);
  list.querySelectorAll("a").forEach((link) => (link.ariaCurrent = link.hash === location.hash ? "page" : null));
  const waiting = list.querySelectorAll(".waiting").length;
  announce("waiting", waiting ? String(waiting) : "");
  document.title = waiting ? `(${waiting}) crossdex` : "crossdex";
}

/** @param {AbortSignal} signal */
async function showNew(signal) {
  main.innerHTML = await (await ask("ui/new", { signal })).text();
  main.querySelector("textarea")?.focus();
  onSubmit(part("start", HTMLFormElement), async (fields) => {
    const names = ["text", "workspace", "agent", "model", "name", "sandbox"];
    const [text, workspace, agent, model, name, type] = names.map((field) => String(fields.get(field)).trim() || null);
    const settings = { model, sandbox: type && { type } };
    const made = await ask(SESSIONS, { body: { workspace, agent, name, settings } });
    const id = (await made.json()).session.session_id;
    // If it cannot be sent, it waits in the session's own box.
    sessionStorage.setItem(id, text ?? "");
    addEventListener("hashchange", () => part("composer", HTMLFormElement).requestSubmit(), { once: true });
    location.hash = `#/sessions/${id}`;
  });
}

search.addEventListener("input", () => void listSessions(leaving.signal).catch(() => {}));
part("sign-out", HTMLElement).addEventListener("click", async () => {
  await ask("ui/sign-out", { body: {} }).catch(() => {});
  key.forget();
  await route();
});
addEventListener("hashchange", route);
addEventListener("signed-out", route);
await route();
