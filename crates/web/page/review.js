// What a reader adds to a diff: marks on the files that are viewed, and comments on lines. The browser keeps both.

import { noteChange } from "./forms.js";

/**
 * @typedef {object} Comment
 * @property {string} path
 * @property {string} version Of the file's change that it was written on.
 * @property {number} line
 * @property {boolean} isRemoved
 * @property {string} code
 * @property {string} text
 */

/** @typedef {{viewed: Record<string, string>, comments: Comment[], time: number}} Notes The version of each file that is viewed. */

const KEPT = "crossdex-review-";
const DAYS_KEPT = 30;

/** @param {Element} inner @returns {HTMLElement} */
function reviewOf(inner) {
  return /** @type {HTMLElement} */ (inner.closest(".review"));
}

/** @param {HTMLElement} review @returns {Notes} */
function notesOn(review) {
  return JSON.parse(localStorage.getItem(KEPT + review.dataset.session) ?? '{"viewed": {}, "comments": []}');
}

/** @param {HTMLElement} review @param {(notes: Notes) => void} change */
function changeNotes(review, change) {
  const notes = notesOn(review);
  change(notes);
  localStorage.setItem(KEPT + review.dataset.session, JSON.stringify({ ...notes, time: Date.now() }));
}

/** @param {number} days Those that have not changed for so long go. */
export function forgetReviews(days) {
  for (const name of Object.keys(localStorage).filter((name) => name.startsWith(KEPT))) {
    if (JSON.parse(localStorage.getItem(name) ?? "{}").time <= Date.now() - days * 86_400_000) localStorage.removeItem(name);
  }
}

/** @param {HTMLElement} row @returns {Comment} An empty one on this line. */
function commentOn(row) {
  const { path = "", version = "" } = /** @type {HTMLElement} */ (row.closest(".file")).dataset;
  const code = row.querySelector("code")?.textContent?.slice(1, 301) ?? "";
  return { path, version, line: Number(row.dataset.line), isRemoved: row.classList.contains("removed"), code, text: "" };
}

/** @param {Comment} comment @returns {string} The same for two on one line. */
function placeOf({ path, version, line, isRemoved }) {
  return JSON.stringify([path, version, line, isRemoved]);
}

/** @param {HTMLElement} row @param {string} text @returns {HTMLTextAreaElement} */
function boxUnder(row, text) {
  const { path, line } = commentOn(row);
  const box = row.querySelector("textarea") ?? row.appendChild(Object.assign(document.createElement("textarea"), { value: text, rows: 2 }));
  box.ariaLabel = `Your comment on line ${line} of ${path}`;
  box.dataset.place = placeOf(commentOn(row));
  return box;
}

/** Lists them all in the form that sends them, those on files that have changed since too. @param {HTMLElement} review */
function listComments(review) {
  const entries = notesOn(review).comments.map((comment) => {
    const entry = Object.assign(document.createElement("li"), { className: "line" });
    const remove = Object.assign(document.createElement("button"), { type: "button", className: "plain", textContent: "Remove" });
    remove.addEventListener("click", () => {
      entry.closest("form")?.querySelector("textarea")?.focus();
      for (const box of review.querySelectorAll("textarea")) if (box.dataset.place === placeOf(comment)) box.remove();
      keep(review, { ...comment, text: "" });
    });
    entry.append(
      Object.assign(document.createElement("span"), { textContent: `${comment.path}:${comment.line} ${comment.text}` }),
      Object.assign(document.createElement("input"), { type: "hidden", name: "comment", value: JSON.stringify(comment) }),
      remove,
    );
    return entry;
  });
  review.querySelector(".comments ul")?.replaceChildren(...entries);
}

/** A blank one is dropped. @param {HTMLElement} review @param {Comment} comment */
function keep(review, comment) {
  changeNotes(review, (notes) => {
    notes.comments = notes.comments.filter((other) => placeOf(other) !== placeOf(comment));
    if (comment.text.trim()) notes.comments.push(comment);
  });
  listComments(review);
  const form = review.querySelector(".comments");
  if (form instanceof HTMLFormElement) noteChange(form);
}

/** @param {HTMLElement} file @param {boolean} isViewed */
function showViewed(file, isViewed) {
  Object.assign(file.querySelector(".viewed input") ?? {}, { checked: isViewed });
  file.querySelector("details")?.toggleAttribute("open", !isViewed);
  reviewOf(file).querySelector(`[data-jump="${file.id}"]`)?.classList.toggle("seen", isViewed);
}

/** Puts the notes into a part of a review that has just been loaded. @param {HTMLElement} place */
export function showNotes(place) {
  const review = reviewOf(place);
  if (!review) return;
  const notes = notesOn(review);
  if (place === review) {
    listComments(review);
    for (const file of review.querySelectorAll("div")) {
      const { path, version } = file.dataset;
      if (path !== undefined && notes.viewed[path] === version) showViewed(file, true);
    }
  }
  const file = place.closest(".file");
  for (const comment of notes.comments.filter(({ path }) => path === file?.getAttribute("data-path"))) {
    for (const row of place.querySelectorAll(`[data-line="${comment.line}"]`)) {
      if (row instanceof HTMLElement && placeOf(commentOn(row)) === placeOf(comment)) boxUnder(row, comment.text);
    }
  }
}

addEventListener("click", ({ target }) => {
  const row = target instanceof Element && target.closest(".number")?.parentElement;
  if (row) boxUnder(row, "").focus();
});

addEventListener("input", ({ target }) => {
  const file = target instanceof Element && target.closest(".file");
  if (!(file instanceof HTMLElement)) return;
  if (target instanceof HTMLTextAreaElement && target.parentElement) {
    keep(reviewOf(file), { ...commentOn(target.parentElement), text: target.value });
  } else if (target instanceof HTMLInputElement) {
    const { path = "", version = "" } = file.dataset;
    changeNotes(reviewOf(file), ({ viewed }) => (viewed[path] = target.checked ? version : ""));
    showViewed(file, target.checked);
    target.scrollIntoView({ block: "nearest" });
  }
});

// Each file is one stop for Tab, and the arrow keys go from line to line.
addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (!(target instanceof HTMLElement && target.matches(".number")) || !["ArrowUp", "ArrowDown"].includes(key)) return;
  event.preventDefault();
  const numbers = [...(target.closest(".patch")?.querySelectorAll("button") ?? [])];
  const next = numbers[numbers.findIndex((number) => number === target) + (key === "ArrowUp" ? -1 : 1)];
  if (!next) return;
  target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
});

addEventListener("posted", (event) => {
  if (!(event instanceof CustomEvent && event.target instanceof Element && event.target.matches(".comments"))) return;
  const sent = event.detail.getAll("comment");
  changeNotes(reviewOf(event.target), (notes) => (notes.comments = notes.comments.filter((comment) => !sent.includes(JSON.stringify(comment)))));
});

forgetReviews(DAYS_KEPT);
