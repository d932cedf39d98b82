// The list of sessions, and telling the user when one of them needs a look.

import { announce, fill, part } from "./dom.js";
import { UNREACHABLE, ask, explain } from "./host.js";

const [list, search, archived] = [part("sessions", HTMLElement), part("search", HTMLInputElement), part("archived", HTMLInputElement)];
const notify = part("notify", HTMLElement);
/** The needs of the last listing. @type {Set<string> | null} */
let known = null;

/** @returns {string} */
function filter() {
  return new URLSearchParams({ search: search.value, archived: String(archived.checked), shown: location.hash }).toString();
}

/** @param {AbortSignal} signal */
export async function showList(signal) {
  const wanted = filter();
  try {
    const html = await (await ask(`ui/sessions?${wanted}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(20_000)]) })).text();
    if (wanted !== filter() || signal.aborted) return;
    fill(list, html);
  } catch (error) {
    if (!signal.aborted) announce("offline", `Reconnecting. ${explain(error)}`);
    return;
  }
  if (!part("offline", HTMLElement).hidden && part("trouble", HTMLElement).textContent === UNREACHABLE) announce("trouble", "");
  announce("offline", "");
  const needs = part("needs", HTMLElement);
  document.body.dataset.scope = needs.dataset.scope;
  showCount(needs.querySelectorAll(".asks").length);
  const all = [...needs.querySelectorAll("span")];
  all.filter(({ id }) => known && !known.has(id)).forEach(tell);
  known = new Set(all.map(({ id }) => id));
}

export function clearList() {
  list.replaceChildren();
  search.value = "";
  known = null;
  delete document.body.dataset.scope;
  showCount(0);
}

/** @param {number} waiting */
function showCount(waiting) {
  announce("waiting", waiting ? String(waiting) : "");
  document.title = waiting ? `(${waiting}) crossdex` : "crossdex";
}

/** @param {HTMLElement} need */
function tell({ id, textContent, dataset: { view = "" } }) {
  const isInSight = document.hasFocus() && location.hash === view;
  if (isInSight || window.Notification?.permission !== "granted") return;
  // With one tag, all tabs together show one.
  new Notification(textContent ?? "", { tag: id }).addEventListener("click", () => {
    location.hash = view;
    focus();
  });
}

notify.hidden = window.Notification?.permission !== "default";
notify.addEventListener("click", async () => (notify.hidden = (await Notification.requestPermission()) !== "default"));
