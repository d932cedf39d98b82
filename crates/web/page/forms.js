// Every form of the host's: it is posted to its `data-post`, and with `data-draft` what is typed outlasts the view.

import { announce } from "./dom.js";
import { Refusal, explain, get, isFinal, post } from "./host.js";

/**
 * @typedef {object} Draft
 * @property {string} key The same until the form changes, so that a post whose answer was lost does not happen twice.
 * @property {[string, string][]} fields
 */

/** @typedef {{go: string | null, notes: string[]}} Next The view to show, and what to say there. */

const MOST_MEGABYTES = 20;

/** @param {HTMLFormElement} form @returns {Draft | null} */
function draftOf(form) {
  return JSON.parse(sessionStorage.getItem(form.dataset.post ?? "") ?? "null");
}

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field */

/** @param {HTMLFormElement} form @returns {Field[]} Those that a draft holds: no secret, no file, and nothing that the page has put there. */
function keptFields(form) {
  const fields = /** @type {Field[]} */ ([...form.querySelectorAll("input, select:not([multiple]), textarea")]);
  return fields.filter(({ type, name }) => !["password", "file", "hidden"].includes(type) || name.startsWith("default:"));
}

/** @param {Field} field @returns {field is HTMLInputElement} */
function isABox(field) {
  return ["checkbox", "radio"].includes(field.type);
}

/** @param {Field} field @returns {boolean} */
function hasValue(field) {
  return !isABox(field) || field.checked;
}

/** @param {HTMLFormElement} form @returns {Draft} */
export function noteChange(form) {
  const digits = [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0"));
  /** @type {Draft} */
  const draft = { key: digits.join(""), fields: [] };
  if ("draft" in form.dataset) draft.fields = keptFields(form).filter(hasValue).map(({ name, value }) => [name, value]);
  sessionStorage.setItem(form.dataset.post ?? "", JSON.stringify(draft));
  return draft;
}

/** @param {Element} place */
export function restoreDrafts(place) {
  for (const form of place.querySelectorAll("form")) {
    const draft = "draft" in form.dataset ? draftOf(form) : null;
    // What a link has filled in is newer.
    const given = new URLSearchParams(location.hash.split("?")[1]);
    for (const field of draft ? keptFields(form).filter(({ name }) => !given.has(name)) : []) {
      const values = draft?.fields.filter(([name]) => name === field.name).map(([, value]) => value) ?? [];
      const before = field.value;
      if (isABox(field)) field.checked = values.includes(field.value);
      else if (values.length) /** @type {Field} */ (field).value = values.shift() ?? "";
      if (field.value !== before) field.closest("details")?.setAttribute("open", "");
    }
  }
}

/** Gives each field that the user has not changed the default for the form's folder. @param {HTMLFormElement} form */
export async function fillInDefaults(form) {
  const zone = form.querySelector("[data-zone]");
  if (zone instanceof HTMLInputElement) zone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  const folder = form.querySelector("[data-defaults]");
  if (!(folder instanceof HTMLInputElement)) return;
  const workspace = folder.value;
  const reply = await get(`${folder.dataset.defaults}?${new URLSearchParams({ workspace })}`, new AbortController().signal).catch(() => "{}");
  for (const [name, value] of Object.entries(folder.value === workspace ? JSON.parse(reply) : {})) {
    const [field, usual] = [name, `default:${name}`].map((name) => /** @type {Field} */ (form.elements.namedItem(name)));
    if (field.value === usual.value || field instanceof HTMLOutputElement) field.value = value;
    usual.value = value;
  }
}

/**
 * Does what the user asked for, once at a time, and shows why if it fails.
 * @param {HTMLElement} control @param {() => Promise<unknown>} work
 */
export async function attempt(control, work) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  announce("trouble", "");
  announce("notes", "");
  await work().catch((error) => announce("trouble", explain(error)));
  control.ariaBusy = null;
}

/** @param {FormData} data @returns {Promise<[string, string][]>} With each file as a data URL. */
async function fieldsOf(data) {
  const size = [...data.values()].reduce((sum, value) => sum + (value instanceof File ? value.size : 0), 0);
  if (size > MOST_MEGABYTES << 20) throw new Refusal(413, `Images may be at most ${MOST_MEGABYTES} MB together.`);
  /** @param {File} file @returns {Promise<string>} */
  const read = (file) => new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(String(reader.result)), onerror: reject });
    reader.readAsDataURL(file);
  });
  const given = [...data].filter(([, value]) => typeof value === "string" || value.name);
  return Promise.all(given.map(async ([name, value]) => [name, typeof value === "string" ? value : await read(value)]));
}

/** @param {(next: Next) => Promise<void>} goOn */
export function handleForms(goOn) {
  addEventListener("input", ({ target }) => {
    if (!(target instanceof Element)) return;
    for (const other of target.closest("[data-one-answer]")?.querySelectorAll("input") ?? []) {
      if (other !== target) Object.assign(other, other.type === "radio" ? { checked: false } : { value: "" });
    }
    const form = target.closest("form");
    if (form?.dataset.post) noteChange(form);
  });
  addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.dataset.defaults && target.form) void fillInDefaults(target.form);
  });
  addEventListener("submit", (event) => {
    event.preventDefault();
    const form = event.target;
    if (!(form instanceof HTMLFormElement && form.dataset.post)) return;
    const path = form.dataset.post;
    const data = new FormData(form, event.submitter);
    void attempt(form, async () => {
      const body = { key: (draftOf(form) ?? noteChange(form)).key, fields: await fieldsOf(data) };
      /** @type {Next} */
      const next = await post(event.submitter?.dataset.post ?? path, body).catch((error) => {
        if (isFinal(error)) noteChange(form);
        throw error;
      });
      // Meanwhile the user may have typed on, gone elsewhere, or come back to a new copy of the form.
      if (draftOf(form)?.key === body.key) sessionStorage.removeItem(path);
      const shown = [...document.forms].find(({ dataset }) => dataset.post === path);
      shown?.dispatchEvent(new CustomEvent("posted", { bubbles: true, detail: data }));
      await goOn(shown ? next : { go: null, notes: next.notes });
    });
  });
}
