// What the user is looking at. It is kept in the address, so that a reload and the Back button find it.
import {h} from "./dom.js";

const nowhere = {
  // The chosen object, and its view. step is Flow's; from and port are of a connection.
  kind: "", namespace: "", name: "", tab: "", step: "", from: "", port: "",
  // The search, its namespace and its kind.
  q: "", in: "", of: "", unwell: "",
  // The revision that is shown in place of the present.
  at: "",
};

/**
 * @typedef {typeof nowhere} Place
 * @typedef {{kind: string, namespace: string, name: string}} Ref kind has the group, as in Deployment.apps
 */

/** @param {string} hash @returns {Partial<Place>} */
const read = hash => Object.fromEntries([...new URLSearchParams(hash.slice(1))].filter(([key]) => key in nowhere));
/** @param {Partial<Place>} parts */
const write = parts => "#" + new URLSearchParams(parts);

/** @type {Readonly<Place>} */
export let place = {...nowhere, ...read(location.hash)};

/** @type {((changes: Partial<Place>) => void)[]} */
const listeners = [];
/** @param {(changes: Partial<Place>) => void} listener */
export const onMove = listener => listeners.push(listener);

const address = () => write(Object.fromEntries(Object.entries(place).filter(([, value]) => value)));
let gliding = 0;

/** @param {Partial<Place>} changes */
function move(changes) {
  clearTimeout(gliding);
  const anew = "kind" in changes || "tab" in changes;
  place = {...place, ...anew && {step: "", from: "", port: ""}, ...changes};
  for (const listener of listeners) listener(changes);
}

/** @param {Partial<Place>} changes */
export function go(changes) {
  move(changes);
  if (address() !== location.hash) history.pushState(null, "", address());
}

/** Is go for the many small moves that the Back button should not retrace. @param {Partial<Place>} changes */
export function glide(changes) {
  move(changes);
  gliding = setTimeout(() => history.replaceState(null, "", address()), 100); // browsers limit how often
}

/** @type {(changes: Partial<Place>, attributes: import("./dom.js").Attributes, ...children: import("./dom.js").Children) => HTMLElement} */
export const linkTo = (changes, attributes, ...children) => h("a", {href: write(changes), ...attributes}, ...children);

/** @param {Ref} object */
export const isChosen = ({kind, namespace, name}) => kind === place.kind && namespace === place.namespace && name === place.name;

/** @type {(object: Ref, attributes: import("./dom.js").Attributes, ...children: import("./dom.js").Children) => HTMLElement} */
export const link = ({kind, namespace, name}, attributes, ...children) =>
  linkTo({kind, namespace, name}, {"aria-current": isChosen({kind, namespace, name}) || undefined, ...attributes}, ...children);

/** The search for just these. @param {Partial<Place>} filters */
export const search = filters => ({q: "", in: "", of: "", unwell: "", ...filters});

// A link changes only the parts that it names.
addEventListener("click", event => {
  const target = event.target instanceof Element && event.target.closest("a");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(read(target.hash));
});
addEventListener("popstate", () => move({...nowhere, ...read(location.hash)}));
