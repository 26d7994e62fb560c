// The heading of the chosen object, and what can be done to it.
import {h, inputById} from "./dom.js";
import {badge} from "./lists.js";
import {act} from "./notice.js";
import {linkTo, place} from "./place.js";
import {breakable, fullName, kindName, number} from "./words.js";

/** @typedef {import("./lists.js").Status & {uid: string, views: string[], replicas?: number, faults?: string[]}} Subject */

/** @param {import("./place.js").Ref} object @param {Subject} subject @param {string} uid that of the object which the user chose */
function actions(object, {replicas, faults}, uid) {
  /** @param {string} path @param {string} value */
  const send = (path, value) => act(path, {...object, uid, value});
  const name = fullName(object);
  if (object.kind === "Pod") return h("button", {id: "delete", title: `Delete ${name}`, onclick: () => send("delete", "")}, "Delete");
  if (faults) {
    return [h("span", {class: "joined"},
      h("button", {id: "fail", title: `Fail ${name}`, onclick: () => send("fault", inputById("fault").value)}, "Fail"),
      h("select", {id: "fault", "aria-label": "The fault"}, faults.map(fault => h("option", {}, fault)))),
    h("button", {id: "recover", title: `Recover ${name}`, onclick: () => send("fault", "")}, "Recover")];
  }
  if (replicas === undefined) return null;
  /** @param {Event} event */
  async function scale(event) {
    event.preventDefault();
    const field = inputById("replicas"), wanted = field.value;
    await send("scale", wanted);
    if (field.value === wanted) field.form?.reset(); // so that it follows the count again
  }
  return h("form", {onsubmit: scale}, h("label", {for: "replicas", class: "muted"}, `${number(replicas)} wanted `),
    h("span", {class: "joined"}, h("input", {id: "replicas", type: "number", min: 0, required: "", value: replicas}), h("button", {id: "scale", title: `Scale ${name}`}, "Scale")));
}

/**
 * @param {import("./place.js").Ref} object @param {Subject | null} subject
 * @param {string} uid that of the object which the user chose @param {() => void} adopt turns to its successor
 */
export function drawTitle(object, subject, uid, adopt) {
  const live = subject !== null && subject.uid !== "" && !place.at, group = object.kind.slice(kindName(object.kind).length + 1);
  return h("div", {"data-key": JSON.stringify(object)},
    h("div", {class: "row top"},
      h("span", {class: "muted"}, h("span", {title: group}, kindName(object.kind)), object.namespace && [" in namespace ", h("strong", {}, object.namespace)]),
      linkTo({kind: "", namespace: "", name: ""}, {id: "close", "aria-label": "Close", title: "Close"}, "×")),
    h("div", {class: "row"}, h("h2", {}, breakable(object.name), " ", subject && badge(subject)), h("span", {class: "actions"}, live && actions(object, subject, uid))),
    live && subject.uid !== uid && h("p", {id: "replaced"}, "The one that you chose has gone, and this is a new one of its name. ",
      h("button", {id: "adopt", class: "plain", onclick: adopt}, "Act on this one")));
}
