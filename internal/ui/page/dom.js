// Helpers that build the page. Whatever comes from the cluster goes in as text, never as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(child => child));
  return element;
}

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const byId = id => document.getElementById(id);

export const address = ({kind, namespace = "", name}) => "#" + new URLSearchParams({kind, namespace, name});
export const link = (object, attributes, ...children) => h("a", {href: address(object), ...attributes}, ...children);
export const timeOfDay = time => new Date(time).toISOString().slice(11, 19);

// show redraws an element if its data has changed, and leaves the keyboard's focus where it was.
export function show(element, data, draw) {
  const version = JSON.stringify(data);
  if (element.shown === version) return;
  element.shown = version;
  const identity = control => control.getAttribute("href") ?? control.id;
  const focused = element.contains(document.activeElement) && identity(document.activeElement);
  element.replaceChildren(h("div", {}, draw()));
  if (focused) [...element.querySelectorAll("a, button")].find(control => identity(control) === focused)?.focus({preventScroll: true});
}
