// Helpers that build the page. Whatever comes from the cluster goes in as text, never as markup.

/**
 * @typedef {Record<string, string | number | boolean | undefined | EventListener | Record<string, string>>} Attributes
 *   a function is a handler such as onclick, an object is the style, and what is undefined is left out
 * @typedef {Node | string | false | null | undefined | Children} Child what is not there is left out
 * @typedef {Child[]} Children
 */

/** @param {Child} child @returns {(Node | string)[]} */
const flatten = child => Array.isArray(child) ? child.flatMap(flatten) : child ? [child] : [];

/** @type {<K extends keyof HTMLElementTagNameMap>(tag: K, attributes: Attributes, ...children: Children) => HTMLElementTagNameMap[K]} */
export const h = (tag, attributes, ...children) => {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, {[name]: value});
    else if (typeof value === "object") for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    else if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of flatten(children)) element.append(child);
  return element;
};

/** @param {string} id */
export const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const inputById = id => /** @type {HTMLInputElement} */ (byId(id));

/** The value of an attribute that counts by being there. @param {boolean} holds */
export const flag = holds => holds ? "" : undefined;
