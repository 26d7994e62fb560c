// Redraws parts of the page without taking anything from under the pointer or the keyboard: an element
// that is drawn again stays the same element, and nothing moves while the user aims or presses.
import {h} from "./dom.js";
import {chooseStops} from "./keyboard.js";

/** @param {Node} node */
const identity = node => node instanceof HTMLElement ? `${node.tagName} ${node.dataset.key ?? (node.id || (node.getAttribute("href") ?? ""))}` : node.nodeName;

/** @param {HTMLElement} old @param {HTMLElement} wanted */
function copyAttributes(old, wanted) {
  for (const name of old.getAttributeNames()) if (name !== "tabindex" && !wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const {name, value} of wanted.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The page's security policy forbids the attribute, but not the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  old.onclick = wanted.onclick;
  old.onsubmit = wanted.onsubmit;
}

/** @param {Node} parent @param {Node} wanted */
function copyChildren(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), identity);
  const children = [...wanted.childNodes].map(child => {
    const old = spare.get(identity(child))?.pop();
    if (old instanceof HTMLElement && child instanceof HTMLElement) {
      copyAttributes(old, child);
      copyChildren(old, child);
    } else if (old && old.nodeValue !== child.nodeValue) {
      old.nodeValue = child.nodeValue;
    }
    return old ?? child;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** @type {{on: Node | null, pressed: boolean, movedAt: number, clientX: number, clientY: number}} */
const pointer = {on: null, pressed: false, movedAt: 0, clientX: 0, clientY: 0};
for (const type of /** @type {const} */ (["pointermove", "pointerdown", "pointerup", "pointercancel"])) {
  addEventListener(type, ({target, buttons, clientX, clientY, isTrusted}) => {
    pointer.on = /** @type {Node} */ (target);
    if (isTrusted) Object.assign(pointer, {pressed: buttons > 0, movedAt: performance.now(), clientX, clientY});
  }, true);
}

/** @type {WeakMap<Element, {question: string, answer: string, at: number}>} */
const drawn = new WeakMap();

/**
 * Redraws an element, and reports whether it did. News waits a little while the pointer is busy there,
 * but not the answer to a new question of the user's.
 * @param {HTMLElement} element @param {unknown} asked @param {unknown} data @param {() => import("./dom.js").Child} draw
 */
export function show(element, asked, data, draw) {
  const last = drawn.get(element), next = {question: JSON.stringify(asked), answer: JSON.stringify(data), at: performance.now()};
  if (last && last.question === next.question) {
    const aiming = next.at - pointer.movedAt < 600 && next.at - last.at < 3000;
    if (last.answer === next.answer || element.contains(pointer.on) && (pointer.pressed || aiming)) return false;
  }
  drawn.set(element, next);
  const focused = document.activeElement;
  copyChildren(element, h("div", {}, draw()));
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({preventScroll: true});
  chooseStops(element);
  // A new chart goes on showing the values under the pointer.
  if (element.querySelector("figure") && element.matches(":hover")) {
    document.elementFromPoint(pointer.clientX, pointer.clientY)?.dispatchEvent(new PointerEvent("pointermove", pointer));
  }
  return true;
}
