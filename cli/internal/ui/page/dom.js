// Helpers that build the page. Whatever comes from the cluster goes in as text, never as markup.

/**
 * @typedef {{kind: string, namespace?: string, name: string}} Ref
 * @typedef {Record<string, string | number | boolean | EventListener | Record<string, string>>} Attributes a function listens, and an object is the style
 * @typedef {Node | string | false | null | undefined | Children} Child what is not there is left out
 * @typedef {Child[]} Children
 */

/** @param {Child} child @returns {(Node | string)[]} */
const flatten = child => Array.isArray(child) ? child.flatMap(flatten) : child ? [child] : [];

/** @template {HTMLElement | SVGElement} E @param {E} element @param {Attributes} attributes @param {Children} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (typeof value === "object") for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    else element.setAttribute(name, String(value));
  }
  element.append(...flatten(children));
  return element;
}

/** @type {<K extends keyof HTMLElementTagNameMap>(tag: K, attributes: Attributes, ...children: Children) => HTMLElementTagNameMap[K]} */
export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
/** @type {(tag: string, attributes: Attributes, ...children: Children) => SVGElement} */
export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
/** @param {string} id */
export const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Ref} object */
export const address = ({kind, namespace = "", name}) => "#" + new URLSearchParams({kind, namespace, name});
/** @type {(object: Ref, attributes: Attributes, ...children: Children) => HTMLElement} */
export const link = (object, attributes, ...children) => h("a", {href: address(object), ...attributes}, ...children);
/** @param {string | number} time */
export const timeOfDay = time => new Date(time).toISOString().slice(11, 19);

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Redraws an element if its data has changed, and leaves the keyboard's focus where it was.
 * @param {Element} element @param {unknown} data @param {() => Child} draw
 */
export function show(element, data, draw) {
  const version = JSON.stringify(data);
  if (shown.get(element) === version) return;
  shown.set(element, version);
  /** @param {Element} control */
  const identity = control => control.getAttribute("href") ?? control.id;
  const active = document.activeElement, focused = active && element.contains(active) && identity(active);
  element.replaceChildren(h("div", {}, draw()));
  if (focused) [.../** @type {NodeListOf<HTMLElement>} */ (element.querySelectorAll("a, button"))].find(control => identity(control) === focused)?.focus({preventScroll: true});
}
