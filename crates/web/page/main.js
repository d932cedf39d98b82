// Which view the address stands for, and signing out.

import { announce, part } from "./dom.js";
import { handleForms } from "./forms.js";
import { ask, key, repeat } from "./host.js";
import { clearList, showList } from "./list.js";
import { renewNotices, stopNotices } from "./notices.js";
import { forgetReviews } from "./review.js";
import { showSession } from "./session.js";
import { handleSignIn, redeem } from "./sign-in.js";
import { load } from "./views.js";

const OF_THE_HOST = /^(new|discarded|requests|triggers(\/[\w-]+)?|(races|batch|batches)\/[\w-]+|sessions\/[\w-]+\/(review|manage))$/;
const main = part("main", HTMLElement);
let leaving = new AbortController();
/** The key for which notices were last asked. @type {string | null} */
let renewedFor = null;

/** @param {string} name @param {string} [template] */
function enter(name, template) {
  // Its own links only change what it shows, and must keep the focus.
  if (name === "requests" && document.body.dataset.view === name) return;
  document.body.dataset.view = name;
  main.replaceChildren(...(template ? [part(template, HTMLTemplateElement).content.cloneNode(true)] : []));
  main.focus();
  const tab = ["requests", "triggers"].includes(name) ? name : "sessions";
  for (const link of part("pages", HTMLElement).children) link.ariaCurrent = link.id === `to-${tab}` ? "page" : null;
}

async function route() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  for (const id of ["trouble", "offline", "notes"]) announce(id, "");
  const code = location.hash.match(/^#code=([\w-]+)/)?.[1];
  if (code) await redeem(code);
  if (signal.aborted) return;
  if (!key.get()) {
    enter("sign-in", "sign-in-view");
    clearList();
    return handleSignIn(route);
  }
  if (renewedFor !== key.get()) void renewNotices();
  renewedFor = key.get();
  void repeat(signal, 1500, () => showList(signal));
  const [path, query = ""] = location.hash.slice("#/".length).split("?");
  const options = new URLSearchParams(query);
  const session = path.match(/^sessions\/([\w-]+)$/)?.[1];
  if (session) {
    enter("session", "session-view");
    showSession(session, options.get("find"), signal);
  } else if (OF_THE_HOST.test(path)) {
    const scrolled = path === "requests" ? history.state : null;
    enter(path.replace(/\W.*/, ""));
    load(main, `ui/${path}?${options}`, signal, () => {
      if (scrolled) main.scrollTop = scrolled;
      else document.getElementById(options.get("at") ?? "")?.scrollIntoView();
    });
  } else {
    enter("home", "home-view");
  }
}

/** @param {string} warning */
async function forgetKey(warning) {
  key.forget();
  await route();
  announce("trouble", warning);
}

handleForms(async ({ go, notes }) => {
  if (go && go !== location.hash) history.pushState(null, "", go);
  if (go !== null) await route();
  announce("notes", notes.join("\n"));
});
addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  // So that Back returns to this place.
  if (target.closest("a")) history.replaceState(main.scrollTop, "");
  if (target.closest("[data-again]")) void route();
});
part("filter", HTMLElement).addEventListener("input", () => showList(leaving.signal));
part("sessions", HTMLElement).addEventListener("more", () => showList(leaving.signal));
part("sign-out", HTMLElement).addEventListener("click", async () => {
  await stopNotices().catch(() => {});
  const told = ask("ui/sign-out", { body: {}, token: key.get() ?? "", signal: AbortSignal.timeout(5000) });
  sessionStorage.clear();
  forgetReviews(0);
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
