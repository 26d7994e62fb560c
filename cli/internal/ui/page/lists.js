// Lists of objects, each of which says what it leaves out.
import {h} from "./dom.js";
import {link} from "./place.js";
import {breakable, kindName, number} from "./words.js";

/**
 * @typedef {{state: string, health: "well" | "busy" | "unwell"}} Status
 * @typedef {import("./place.js").Ref & Status} Row
 */
/** @template T @typedef {{items: T[], total: number}} List */

/** How many rows a list has until the user asks for more. */
export const firstRows = 100;

/** @param {Status} status */
export const badge = ({state, health}) => state && h("span", {class: `state ${health}`}, state);

/** @param {Row} object @param {import("./dom.js").Attributes} [attributes] */
export const row = (object, attributes) => link(object, {class: `object ${object.health}`, title: object.kind, ...attributes},
  h("span", {class: "name"}, breakable(object.name)),
  h("span", {class: "where"}, kindName(object.kind), object.namespace && " · " + object.namespace), badge(object));

/** @param {List<unknown>} list @param {string} which those that are shown @param {() => void} more */
export const rest = (list, which, more) => list.total > list.items.length && h("p", {class: "rest muted"},
  `${number(list.items.length)} of ${number(list.total)} shown, ${which}. `, h("button", {class: "plain more", onclick: more}, "Show more"));

/** @param {string} title @param {List<unknown>} list */
export const heading = (title, list) => h("h3", {}, title, " ", h("span", {class: "muted"}, number(list.total)));
