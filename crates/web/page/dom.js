// Changing the page without disturbing its reader.

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function part(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no ${id}`);
  return found;
}

/** @param {string} id @param {string} text Empty to hide it. */
export function announce(id, text) {
  const place = part(id, HTMLElement);
  if (place.textContent === text && place.hidden === !text) return;
  steadily(() => {
    place.textContent = text;
    place.hidden = !text;
  });
}

const TIME_TO_NOTICE = 500;
const CONTROLS = "main button:not(.number, #composer *), #sessions :is(a, button, label)";

/** @returns {Map<Element, string>} Where each control that is in sight stands, and what a button says. */
function controls() {
  const places = new Map();
  for (const control of document.querySelectorAll(CONTROLS)) {
    const { x, y, height } = control.getBoundingClientRect();
    if (height && y > -height && y < innerHeight) places.set(control, [x >> 3, y >> 3, control.matches("button") && control.textContent].join());
  }
  return places;
}

/**
 * Changes the page. A control that has appeared, moved or changed takes no tap for a moment, since that was meant for another.
 * @param {() => void} change
 */
export function steadily(change) {
  const before = controls();
  change();
  for (const [control, place] of controls()) {
    if (before.get(control) !== place) control.animate({ pointerEvents: ["none", "none"] }, TIME_TO_NOTICE);
  }
}

/** The folds that the user has used, and that only the user opens or closes from then on. @type {WeakSet<Element>} */
const used = new WeakSet();
for (const kind of ["pointerdown", "click", "keydown", "wheel"]) {
  addEventListener(kind, (event) => {
    const fold = event.target instanceof Element && event.target.closest("details");
    const isPassing = event instanceof KeyboardEvent && ["Tab", "Shift"].includes(event.key);
    if (fold && !isPassing) used.add(fold);
  }, { passive: true });
}

/**
 * Makes `place` hold the host's HTML. The nodes that it has are kept, and with them the focus,
 * the selection, what was scrolled to and what was typed.
 * @param {Element} place @param {string} html
 */
export function fill(place, html) {
  const parsed = document.createElement("template");
  parsed.innerHTML = html;
  matchChildren(place, parsed.content);
}

/** @param {Node} node @returns {string} Nodes with the same name can become each other. */
function nameOf(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

/** @param {Node} parent @param {Node} model */
function matchChildren(parent, model) {
  const wanted = [...model.childNodes];
  const names = new Set(wanted.map(nameOf));
  for (const node of [...parent.childNodes]) if (!names.has(nameOf(node))) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    let old = next;
    // One with an id may have moved.
    while (node instanceof Element && node.id && old && nameOf(old) !== nameOf(node)) old = old.nextSibling;
    if (!old || nameOf(old) !== nameOf(node)) {
      parent.insertBefore(node, next);
      continue;
    }
    if (old === next) next = old.nextSibling;
    else parent.insertBefore(old, next);
    if (!old.isEqualNode(node)) match(old, node);
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

/** @param {Node} old @param {Node} model */
function match(old, model) {
  if (old instanceof Text && model instanceof Text) {
    if (model.data.startsWith(old.data)) old.appendData(model.data.slice(old.length));
    else old.data = model.data;
  } else if (old instanceof Element && model instanceof Element) {
    if (used.has(old)) model.toggleAttribute("open", old.hasAttribute("open"));
    for (const { name } of [...old.attributes]) if (!model.hasAttribute(name) && name !== "aria-busy" && name !== "style") old.removeAttribute(name);
    for (const { name, value } of model.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    // Its content has a route of its own.
    if (!model.hasAttribute("data-load")) matchChildren(old, model);
  }
}
