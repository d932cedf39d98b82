// One session: its live transcript, its approvals and the box to type in.

import { announce, fill, part } from "./dom.js";
import { noteChange, restoreDrafts } from "./forms.js";
import { UNREACHABLE, follow, isFinal, repeat } from "./host.js";

/**
 * Each item or part comes with its place, how much of its HTML stays, and what follows that.
 * @typedef {object} Update
 * @property {number | null} from If set, the update is the whole transcript from that position on.
 * @property {[number, number, string][]} items
 * @property {[string, number, string][]} parts
 * @property {boolean} isBusy
 * @property {boolean} canInterrupt
 */

const NEAR_THE_END = 80;
/** A second tap that was meant for one approval must not land on the next. */
const TIME_TO_NOTICE = 1000;

/** @param {string} id @param {string | null} words To look for. @param {AbortSignal} leaving */
export function showSession(id, words, leaving) {
  const path = `ui/sessions/${id}`;
  const transcript = new Transcript();
  let [wanted, link] = [new URLSearchParams(words ? { whole: "true" } : {}), new AbortController()];
  part("earlier", HTMLElement).addEventListener("click", () => {
    wanted.set("earlier", "true");
    transcript.scroller.focus();
    link.abort();
  });
  void repeat(leaving, 300, async () => {
    link = new AbortController();
    try {
      await follow(`${path}?${wanted}`, AbortSignal.any([leaving, link.signal]), (text) => {
        /** @type {Update} */
        const update = JSON.parse(text);
        if (update.from !== null) wanted = new URLSearchParams({ from: String(update.from) });
        transcript.apply(update);
        if (words) transcript.find(words);
        words = null;
      });
    } catch (error) {
      if (leaving.aborted || !isFinal(error)) throw error;
      fill(part("main", HTMLElement), '<p class="empty">There is no such session. It may have been deleted.</p>');
      return false;
    }
  });
  part("stop", HTMLElement).dataset.post = `${path}/interrupt`;
  part("composer", HTMLElement).dataset.post = `${path}/send`;
  compose(transcript);
}

class Transcript {
  scroller = part("scroller", HTMLElement);
  items = part("items", HTMLElement);
  approvals = part("approvals", HTMLElement);
  /** @type {Map<number, HTMLElement>} */
  places = new Map();
  /** @type {WeakMap<Element, string>} */
  html = new WeakMap();
  noticing = 0;

  constructor() {
    this.scroller.addEventListener("scroll", () => this.offerJump());
    // An image has no height until it has loaded.
    this.scroller.addEventListener("load", () => part("jump", HTMLElement).hidden && !this.waiting() && this.jump(), { capture: true });
    part("jump", HTMLElement).addEventListener("click", () => this.jump());
    this.approvals.addEventListener("posted", () => this.scroller.focus());
  }

  /** @returns {boolean} */
  isAtEnd() {
    return this.scroller.scrollHeight - this.scroller.scrollTop - this.scroller.clientHeight < NEAR_THE_END;
  }

  jump() {
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  offerJump() {
    part("jump", HTMLElement).hidden = this.isAtEnd() || this.waiting() !== "";
  }

  /** Marks the words in the first message that has them all, and goes there. @param {string} words */
  find(words) {
    const wanted = words.split(/[^\p{L}\p{N}]+/u).filter(Boolean).map((word) => new RegExp(word, "giu"));
    const found = [...this.items.querySelectorAll(".user, .message")].find(({ textContent }) => wanted.every((word) => textContent?.match(word)));
    if (!found) return;
    const marks = new Highlight();
    const texts = document.createTreeWalker(found, NodeFilter.SHOW_TEXT);
    let first = null;
    for (let text = texts.nextNode(); text; text = texts.nextNode()) {
      for (const match of wanted.flatMap((word) => [...(text?.textContent ?? "").matchAll(word)])) {
        marks.add(new StaticRange({ startContainer: text, startOffset: match.index, endContainer: text, endOffset: match.index + match[0].length }));
        first ??= text.parentElement;
      }
    }
    CSS.highlights.set("found", marks);
    (first ?? found).scrollIntoView({ block: "center" });
    this.offerJump();
  }

  /** @param {Update} update */
  apply(update) {
    const { items, scroller } = this;
    const selection = getSelection();
    const follows = this.isAtEnd() && !(selection?.type === "Range" && items.contains(selection.anchorNode));
    const [first, firstTop] = [items.firstElementChild, items.firstElementChild?.getBoundingClientRect().top ?? 0];
    const waited = this.waiting();
    if (update.from !== null) {
      const kept = new Set(update.items.map(([place]) => place));
      for (const [place, item] of this.places) if (!kept.has(place) && this.places.delete(place)) item.remove();
      part("earlier", HTMLElement).hidden = update.from === 0;
    }
    for (const [place, kept, rest] of update.items) this.splice(this.places.get(place) ?? this.insert(place), kept, rest);
    for (const [id, kept, rest] of update.parts) this.splice(part(id, HTMLElement), kept, rest);
    // It keeps its place, so that Send never stands where it was.
    part("interrupt", HTMLElement).classList.toggle("absent", !update.canInterrupt);
    announce("send", update.isBusy ? "Steer" : "Send");

    if (first?.isConnected && first !== items.firstElementChild) scroller.scrollTop += first.getBoundingClientRect().top - firstTop;
    else if (follows && !this.waiting() && update.items.length + update.parts.length > 0) this.jump();
    if (this.waiting() !== waited) this.showApprovals();
    this.offerJump();
  }

  /** @returns {string} */
  waiting() {
    return [...this.approvals.children].map(({ id }) => id).join();
  }

  showApprovals() {
    const { classList } = this.approvals;
    // The answer did arrive, and trying again would approve something else.
    if (part("trouble", HTMLElement).textContent === UNREACHABLE) announce("trouble", "");
    classList.add("fresh");
    clearTimeout(this.noticing);
    this.noticing = setTimeout(() => classList.remove("fresh"), TIME_TO_NOTICE);
    restoreDrafts(this.approvals);
    // Its buttons are at its end, so whoever reaches them has passed all that it grants.
    if (this.waiting()) this.approvals.scrollIntoView({ block: "start" });
    else this.jump();
  }

  /** @param {Element} place @param {number} kept @param {string} rest */
  splice(place, kept, rest) {
    const old = this.html.get(place) ?? "";
    const html = old.slice(0, kept) + rest;
    this.html.set(place, html);
    if (html !== old) fill(place, html);
  }

  /** @param {number} place @returns {HTMLElement} */
  insert(place) {
    const item = document.createElement("div");
    item.dataset.place = String(place);
    let before = this.items.lastElementChild;
    while (before && Number(before.getAttribute("data-place")) > place) before = before.previousElementSibling;
    this.items.insertBefore(item, before ? before.nextSibling : this.items.firstChild);
    this.places.set(place, item);
    return item;
  }
}

/** @param {Transcript} transcript */
function compose(transcript) {
  const [form, text, images] = [part("composer", HTMLFormElement), part("text", HTMLTextAreaElement), part("images", HTMLInputElement)];
  const isPhone = matchMedia("(pointer: coarse)").matches;
  /** @type {File[]} */
  let attached = [];
  const showDraft = () => {
    const names = attached.map(({ name }) => name);
    announce("attached", names.length ? `Remove ${names.join(", ")}` : "");
    text.rows = Math.min(8, text.value.split("\n").length);
  };
  /** @param {File[]} files */
  const attach = (files) => {
    const all = new DataTransfer();
    files.forEach((file) => all.items.add(file));
    [attached, images.files] = [files, all.files];
    noteChange(form);
    showDraft();
  };
  restoreDrafts(part("main", HTMLElement));
  showDraft();
  form.addEventListener("input", showDraft);
  images.addEventListener("change", () => attach([...attached, ...(images.files ?? [])]));
  images.addEventListener("cancel", () => attach(attached));
  part("attach", HTMLElement).addEventListener("click", () => images.click());
  part("attached", HTMLElement).addEventListener("click", () => attach([]));
  text.addEventListener("paste", ({ clipboardData }) => {
    if (clipboardData?.files.length) attach([...attached, ...clipboardData.files]);
  });
  text.addEventListener("keydown", (event) => {
    // A phone's keyboard has no Shift to make a new line with.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || isPhone) return;
    event.preventDefault();
    form.requestSubmit();
  });
  // As after a double tap on Send.
  form.addEventListener("submit", (event) => {
    if (text.value.trim() || attached.length) return;
    event.preventDefault();
    event.stopPropagation();
  });
  form.addEventListener("posted", (event) => {
    if (!(event instanceof CustomEvent)) return;
    const [sent, sentImages] = [String(event.detail.get("text")), event.detail.getAll("image")];
    // The user may have typed on meanwhile.
    if (text.value.startsWith(sent)) text.value = text.value.slice(sent.length);
    attach(attached.filter((file) => !sentImages.includes(file)));
    transcript.jump();
  });
  // The box is not there until the host has said that this token may write.
  const focus = new ResizeObserver(() => {
    if (!text.offsetHeight) return;
    if (!isPhone && document.activeElement?.id === "main") text.focus();
    focus.disconnect();
  });
  focus.observe(text);
}
