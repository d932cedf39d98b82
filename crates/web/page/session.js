// One session: its live transcript, its approvals and the box to type in.

import { Refusal, SESSIONS, UNREACHABLE, announce, ask, attempt, fill, onSubmit, part, randomKey, repeat } from "./host.js";

/**
 * @typedef {object} Update
 * @property {number | null} earlier If set, the update is the whole transcript but for that many items.
 * @property {[number, string][]} items Each with its place.
 * @property {string} heading
 * @property {string} waiting
 * @property {[string, string][]} approvals Each with its id.
 * @property {boolean} isBusy
 * @property {boolean} hasCommands Some run on after their turn.
 */

/** The host says something every ten seconds. */
const LONGEST_SILENCE = 25_000;
const NEAR_THE_END = 80;

/** @param {string} id @param {AbortSignal} leaving */
export function showSession(id, leaving) {
  const path = `${SESSIONS}/${id}`;
  let isWhole = false;
  let link = new AbortController();
  part("earlier", HTMLElement).addEventListener("click", () => {
    isWhole = true;
    part("scroller", HTMLElement).focus();
    link.abort();
  });
  const apply = transcript(path);
  const gone = new AbortController();
  void repeat(AbortSignal.any([leaving, gone.signal]), 300, async () => {
    link = new AbortController();
    try {
      await follow(`ui/sessions/${id}?whole=${isWhole}`, link, leaving, apply);
    } catch (error) {
      if (error instanceof Refusal && [400, 404].includes(error.status)) {
        gone.abort();
        announce("trouble", "There is no such session.");
      } else if (!link.signal.aborted) throw error;
    }
  });
  compose(id, path);
}

/** @param {string} path @param {AbortController} link @param {AbortSignal} leaving @param {(update: Update) => void} apply */
async function follow(path, link, leaving, apply) {
  const response = await ask(path, { signal: AbortSignal.any([link.signal, leaving]) });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  announce("offline", "");
  for (let rest = ""; reader; ) {
    const silence = setTimeout(() => link.abort(), LONGEST_SILENCE);
    const { value } = await reader.read().finally(() => clearTimeout(silence));
    if (value === undefined || leaving.aborted) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter(Boolean)) apply(JSON.parse(line));
  }
}

/** @param {string} path @returns {(update: Update) => void} */
function transcript(path) {
  const [scroller, items, approvals] = [part("scroller", HTMLElement), part("items", HTMLElement), part("approvals", HTMLElement)];
  /** @type {Map<number, HTMLElement>} */
  const places = new Map();
  items.addEventListener("click", ({ target }) => {
    const fold = target instanceof Element ? target.closest("summary")?.parentElement : null;
    if (fold) fold.dataset.chosen = "";
  });
  return (update) => {
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;
    const [first, firstTop] = [items.firstElementChild, items.firstElementChild?.getBoundingClientRect().top ?? 0];
    if (update.earlier !== null) {
      // The link is back.
      if (part("trouble", HTMLElement).textContent === UNREACHABLE) announce("trouble", "");
      const kept = new Set(update.items.map(([place]) => place));
      for (const [place, item] of places) if (!kept.has(place) && places.delete(place)) item.remove();
      announce("earlier", update.earlier ? `Show ${update.earlier} earlier items` : "");
    }
    for (const [place, html] of update.items) {
      const item = places.get(place) ?? insert(items, place);
      places.set(place, item);
      fill(item, html);
    }
    fill(part("heading", HTMLElement), update.heading);
    fill(part("steering", HTMLElement), update.waiting);
    const isNewlyAsked = showApprovals(approvals, path, update.approvals);
    part("interrupt", HTMLElement).hidden = !update.isBusy && !update.hasCommands;
    part("send", HTMLElement).textContent = update.isBusy ? "Steer" : "Send";
    if (first?.isConnected && first !== items.firstElementChild) {
      scroller.scrollTop += first.getBoundingClientRect().top - firstTop;
    } else if (isAtEnd) {
      scroller.scrollTop = scroller.scrollHeight;
    }
    if (isNewlyAsked) items.querySelector(".proposed")?.scrollIntoView({ block: "start" });
  };
}

/** @param {HTMLElement} items @param {number} place @returns {HTMLElement} */
function insert(items, place) {
  const item = document.createElement("div");
  item.dataset.place = String(place);
  let before = items.lastElementChild;
  while (before && Number(before.getAttribute("data-place")) > place) before = before.previousElementSibling;
  items.insertBefore(item, before ? before.nextSibling : items.firstChild);
  return item;
}

/**
 * One that is there already is left alone, with what the user has typed in it.
 * @param {HTMLElement} place @param {string} path @param {[string, string][]} approvals
 * @returns {boolean} Whether any is new.
 */
function showApprovals(place, path, approvals) {
  const missing = new Map(approvals);
  for (const form of place.querySelectorAll("form")) if (!missing.delete(form.dataset.approval ?? "")) form.remove();
  for (const html of missing.values()) {
    place.insertAdjacentHTML("beforeend", html);
    if (place.lastElementChild instanceof HTMLFormElement) offer(place.lastElementChild, path);
  }
  return missing.size > 0;
}

/** @param {HTMLFormElement} form @param {string} path */
function offer(form, path) {
  // A question takes one answer: a choice, or the user's own.
  for (const question of form.querySelectorAll("fieldset")) {
    const inputs = [...question.querySelectorAll("input")];
    const own = inputs[inputs.length - 1];
    own.required = true;
    question.addEventListener("input", ({ target }) => {
      own.required = target === own;
      if (own.required) inputs.forEach((input) => (input.checked = false));
      else own.value = "";
    });
  }
  onSubmit(form, async (fields, { submitter }) => {
    const answers = [...new Set(fields.keys())].map((name) => [
      name.slice("answer:".length),
      { answers: fields.getAll(name).filter(Boolean) },
    ]);
    const outcome = `HITL_OUTCOME_${submitter?.getAttribute("value")}`;
    const body = { outcome, content: Object.fromEntries(answers) };
    await ask(`${path}/hitl/${encodeURIComponent(form.dataset.approval ?? "")}`, { body });
    part("scroller", HTMLElement).focus();
  });
}

/** @param {string} id @param {string} path */
function compose(id, path) {
  const [form, text] = [part("composer", HTMLFormElement), part("text", HTMLTextAreaElement)];
  const [interrupt, scroller] = [part("interrupt", HTMLElement), part("scroller", HTMLElement)];
  // The same until the text changes, so that a message whose answer was lost is not sent twice.
  let once = randomKey();
  const changed = () => {
    once = randomKey();
    sessionStorage.setItem(id, text.value);
    text.rows = Math.min(8, text.value.split("\n").length);
  };
  text.value = sessionStorage.getItem(id) ?? "";
  changed();
  text.addEventListener("input", changed);
  text.addEventListener("keydown", (event) => {
    // A phone's keyboard has no Shift to make a new line with.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    form.requestSubmit();
  });
  onSubmit(form, async () => {
    const sent = text.value;
    await ask(`${path}/input`, { body: { text: sent }, once });
    text.value = text.value.startsWith(sent) ? text.value.slice(sent.length) : text.value;
    changed();
    scroller.scrollTop = scroller.scrollHeight;
  });
  interrupt.addEventListener("click", () => void attempt(interrupt, () => ask(`${path}/cancel`, { body: {} })));
}
