// Getting a key: from a link that works once, or as a pasted token.

import { announce, part } from "./dom.js";
import { attempt } from "./forms.js";
import { Refusal, ask, explain, isFinal, key, post } from "./host.js";

/** The view that was asked for while signed out. A link may open in another tab. */
const WANTED = "crossdex-wanted";
/** A link's code that has not reached the host. */
let untried = "";

/** @param {string} code */
export async function redeem(code) {
  history.replaceState(null, "", localStorage.getItem(WANTED) ?? "#/");
  const earlier = key.get();
  untried = "";
  try {
    key.set((await post("ui/sign-in", {}, code)).key);
    localStorage.removeItem(WANTED);
    if (earlier) await ask("ui/sign-out", { body: {}, token: earlier }).catch(() => {});
  } catch (error) {
    if (!isFinal(error)) untried = code;
    const scope = earlier && (await ask("ui/caller", { token: earlier }).then(async (reply) => (await reply.json()).scope, (refusal) => (isFinal(refusal) ? key.forget() : "unknown")));
    if (scope !== "full") announce("trouble", explain(error));
  }
}

/** @param {() => Promise<void>} goOn */
export function handleSignIn(goOn) {
  if (/^#\/\w/.test(location.hash)) localStorage.setItem(WANTED, location.hash);
  const form = part("sign-in", HTMLFormElement);
  const again = part("link-again", HTMLElement);
  again.hidden = !untried;
  again.addEventListener("click", () => (location.hash = `code=${untried}`));
  form.addEventListener("submit", () => attempt(form, async () => {
    const token = String(new FormData(form).get("token")).trim();
    const code = token.match(/#code=[\w-]+$/)?.[0];
    if (code) return void (location.hash = code);
    const invalid = new Refusal(401, "That token is not valid.");
    if (!/^[ -~]+$/.test(token)) throw invalid;
    await ask("ui/caller", { token, signal: AbortSignal.timeout(15_000) }).catch((error) => Promise.reject(error.status === 401 ? invalid : error));
    key.set(token);
    localStorage.removeItem(WANTED);
    await goOn();
  }));
}
