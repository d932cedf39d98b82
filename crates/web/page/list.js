// The list of sessions, and which of them have news.

import { announce, fill, part, steadily } from "./dom.js";
import { UNREACHABLE, ask, explain } from "./host.js";
import { tell } from "./notices.js";

const [list, search, archived] = [part("sessions", HTMLElement), part("search", HTMLInputElement), part("archived", HTMLInputElement)];
/** A section's id, for each time that the user has asked for more of it. @type {string[]} */
const more = [];
let last = "";
/** The needs of the last listing. @type {Set<string> | null} */
let known = null;

/** @returns {string} */
function filter() {
  return new URLSearchParams({ search: search.value, archived: String(archived.checked), shown: location.hash, more: more.join(" ") }).toString();
}

/** @param {AbortSignal} signal */
export async function showList(signal) {
  const wanted = filter();
  try {
    const html = await (await ask(`ui/sessions?${wanted}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(20_000)]) })).text();
    if (wanted !== filter() || signal.aborted) return;
    if (html !== last) steadily(() => fill(list, html));
    last = html;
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
  last = "";
  delete document.body.dataset.scope;
  showCount(0);
}

/** @param {number} waiting */
function showCount(waiting) {
  announce("waiting", waiting ? String(waiting) : "");
  document.title = waiting ? `(${waiting}) crossdex` : "crossdex";
}

list.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  if (target.dataset.more) {
    more.push(target.dataset.more);
    list.dispatchEvent(new Event("more"));
  } else if ("all" in target.dataset) {
    const boxes = [...(target.closest("section")?.querySelectorAll("input") ?? [])];
    const isChosen = boxes.some(({ checked }) => !checked);
    for (const box of boxes) box.checked = isChosen;
  }
});
part("chosen", HTMLElement).addEventListener("posted", () => list.querySelectorAll("input").forEach((box) => (box.checked = false)));
