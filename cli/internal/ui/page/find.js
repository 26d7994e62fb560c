// The search, its filters, and the objects that they find.
import {byId, h, inputById} from "./dom.js";
import {firstRows, rest, row} from "./lists.js";
import {glide, go, onMove, place, search} from "./place.js";
import {show} from "./redraw.js";
import {Failure, call, poll} from "./server.js";
import {count, kindName, number} from "./words.js";

/** @typedef {import("./lists.js").List<import("./lists.js").Row> & {others: number, hidden: number, namespaces: string[], kinds: {id: string, custom: boolean, count?: number}[]}} Findings */

let limit = firstRows;
const filters = () => ({q: place.q, in: place.in, of: place.of, unwell: place.unwell});

/** @param {string} id @param {string} all @param {[value: string, label: string][]} options @param {string} chosen */
function fillMenu(id, all, options, chosen) {
  if (chosen && !options.some(([value]) => value === chosen)) options.push([chosen, chosen]);
  show(byId(id), chosen, options, () => [["", all], ...options].map(([value, label]) => h("option", {value, "data-key": value}, label)));
  inputById(id).value = chosen;
}

/** @param {Findings} found */
function footnotes({total, others, hidden, kinds}) {
  const unread = kinds.filter(kind => kind.count === undefined).map(kind => kindName(kind.id) + "s");
  return [
    total === 0 && (place.unwell ? "Nothing here is unwell." : "Nothing found."),
    others > 0 && `Not listed: ${number(others)} more, such as pods and roles. Search, or choose a kind.`,
    place.q && !place.of && unread.length > 0 && `To search ${unread.join(" or ")}, choose that kind.`,
    hidden > 0 && !place.of && `You may not list ${count(hidden, "other kind")}.`,
  ].map(text => text && h("p", {class: "muted note"}, text));
}

function more() {
  limit *= 4;
  refreshFind();
}

export const refreshFind = poll(async () => {
  const asked = {...filters(), at: place.at, limit}, found = /** @type {Findings | Failure} */ (await call("find", asked));
  const question = [asked, place.kind, place.namespace, place.name];
  if (found instanceof Failure) {
    if (found.passing) return;
    fillMenu("in", "All namespaces", [], place.in);
    fillMenu("of", "All kinds", [], place.of);
    show(byId("objects"), question, found.message, () => h("p", {class: "muted note"}, found.message));
    return;
  }
  fillMenu("in", "All namespaces", found.namespaces.map(name => [name, name]), place.in);
  fillMenu("of", "All kinds", found.kinds.map(({id, custom, count}) => [id, (custom ? id : kindName(id)) + (count === undefined ? "" : ` (${number(count)})`)]), place.of);
  show(byId("objects"), question, found, () => [h("div", {"data-list": ""}, found.items.map(object => row(object))), rest(found, "the unwell first", more), footnotes(found)]);
});

function showFilters() {
  inputById("q").value = place.q;
  inputById("unwell").checked = place.unwell !== "";
  byId("clear").hidden = !Object.values(filters()).some(Boolean);
}

byId("q").oninput = () => glide({q: inputById("q").value});
byId("in").onchange = () => go({in: inputById("in").value});
byId("of").onchange = () => go({of: inputById("of").value});
byId("unwell").onchange = () => go({unwell: inputById("unwell").checked ? "1" : ""});
byId("clear").onclick = () => {
  go(search({}));
  byId("q").focus();
};
byId("q").onkeydown = event => {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  byId("objects").querySelector("a")?.focus();
};
onMove(changes => {
  if (!Object.keys(filters()).some(name => name in changes)) return;
  limit = firstRows;
  byId("objects").scrollTop = 0;
  showFilters();
});
showFilters();
