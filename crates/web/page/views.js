// Loading a view that the host writes, and the parts of it that have routes of their own.

import { fill, steadily } from "./dom.js";
import { fillInDefaults, restoreDrafts } from "./forms.js";
import { explain, get, isFinal, repeat } from "./host.js";
import { showNotes } from "./review.js";

const LINE_HEIGHT = 20;
const NEAR_THE_END = 40;
/** @type {WeakSet<Element>} */
const claimed = new WeakSet();

/**
 * Asks until the view arrives, and again and again if it has `data-live`.
 * @param {HTMLElement} place @param {string} path @param {AbortSignal} signal @param {() => void} [whenShown]
 */
export function load(place, path, signal, whenShown) {
  let last = "";
  void repeat(signal, 1500, async () => {
    if (!place.isConnected) return false;
    if (last && document.hidden) return true;
    let html;
    try {
      html = await get(path, signal);
    } catch (error) {
      if (!signal.aborted && (isFinal(error) || !last)) {
        place.replaceChildren(Object.assign(document.createElement("p"), { className: "empty", textContent: explain(error) }));
      }
      return !isFinal(error);
    }
    if (html !== last) show(place, html, signal);
    if (!last) settleIn(place, whenShown);
    last = html;
    return place.querySelector(":scope > [data-live]") !== null;
  });
}

/** @param {HTMLElement} place @param {string} html @param {AbortSignal} signal */
function show(place, html, signal) {
  const isReadingAbove = [...place.querySelectorAll("[data-tail]")].some((box) => box.scrollHeight - box.scrollTop - box.clientHeight > NEAR_THE_END && box.scrollTop > 0);
  steadily(() => {
    fill(place, html);
    place.style.minHeight = "";
  });
  if (!isReadingAbove) for (const box of place.querySelectorAll("[data-tail]")) box.scrollTop = box.scrollHeight;
  for (const inner of place.querySelectorAll("div")) {
    if (inner.dataset.load && !claimed.has(inner)) loadWhenNear(inner, inner.dataset.load, signal);
  }
}

/** @param {HTMLElement} place @param {() => void} [whenShown] */
function settleIn(place, whenShown) {
  restoreDrafts(place);
  place.querySelectorAll("form").forEach(fillInDefaults);
  showNotes(place);
  const first = place.querySelector("[autofocus]");
  if (first instanceof HTMLElement) first.focus();
  whenShown?.();
}

/** A file's lines wait until they are nearly in sight, and never load in a closed fold. @param {HTMLElement} place @param {string} path @param {AbortSignal} signal */
function loadWhenNear(place, path, signal) {
  claimed.add(place);
  if (!place.closest(".file")) return load(place, path, signal);
  place.style.minHeight = `${(Math.min(Number(place.dataset.lines ?? 0), 500) + 4) * LINE_HEIGHT}px`;
  const watcher = new IntersectionObserver((sightings) => {
    if (!sightings.some(({ isIntersecting }) => isIntersecting) || place.closest("details:not([open])")) return;
    watcher.disconnect();
    load(place, path, signal);
  }, { root: document.querySelector("main"), rootMargin: "800px" });
  watcher.observe(place);
  place.closest("details")?.addEventListener("toggle", () => {
    if (place.hasChildNodes()) return;
    watcher.unobserve(place);
    watcher.observe(place);
  });
}

addEventListener("click", ({ target }) => {
  const wanted = target instanceof Element && document.getElementById(target.closest("[data-jump]")?.getAttribute("data-jump") ?? "");
  if (!wanted) return;
  if (wanted.matches(".file")) wanted.querySelector("details")?.setAttribute("open", "");
  wanted.focus({ preventScroll: true });
  wanted.scrollIntoView();
});
