// Numbers, times and names as the page writes them.
import {h} from "./dom.js";

/** @param {number} n */
export const number = n => n.toLocaleString("en");
/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {string | number} time */
export const dateAndTime = time => new Date(time).toISOString().slice(0, 19).replace("T", " ");

let today = "";
/** @param {string} now */
export const setToday = now => today = dateAndTime(now).slice(0, 11);
/** Leaves the date out if it is the cluster's today. @param {string | number} time */
export const when = time => dateAndTime(time).replace(today, "");

/** @param {string} kind one with its group */
export const kindName = kind => kind.split(".")[0];

/** Lets a name break after its dots and slashes, as it does after its dashes. @param {string} name */
export const breakable = name => name.split(/(?<=[./:_])/).map((part, i) => [i > 0 && h("wbr", {}), part]);

/** @param {import("./place.js").Ref} object */
export const fullName = ({kind, namespace, name}) => `${kindName(kind)} ${namespace && namespace + "/"}${name}`;

/** @param {string} text what is between backticks is a command */
export const withCommands = text => text.split("`").map((part, i) => i % 2 ? h("code", {}, part) : part);
