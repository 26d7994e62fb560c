// Which pods can connect to a pod or a Service, and what stops the rest.
import {h, inputById} from "./dom.js";
import {heading, rest} from "./lists.js";
import {go, link, linkTo, place} from "./place.js";
import {breakable, count, fullName, kindName} from "./words.js";

/**
 * @typedef {import("./place.js").Ref} Ref
 * @typedef {Ref & {pods: number, example: Ref, reasons: {text: string, objects: Ref[] | null}[]}} Clients
 * @typedef {import("./lists.js").List<Clients>} Group
 * @typedef {{port: string, ports: string[], notes: string[], can: Group, partly: Group, cannot: Group}} Connections
 */

/** @param {Ref[]} objects */
function causes(objects) {
  const most = 5;
  return [objects.slice(0, most).map((object, i) => [i ? ", " : " ", link(object, {class: "cause"}, fullName(object))]),
    objects.length > most && h("span", {title: objects.slice(most).map(fullName).join(", ")}, ` and ${objects.length - most} more`)];
}

/** @param {Clients} clients @param {string} port */
const entry = (clients, port) => h("li", {},
  h("div", {class: "row"},
    link(clients, {}, h("strong", {}, breakable(clients.name)), " ", h("span", {class: "muted"}, `${kindName(clients.kind)} · ${clients.namespace} · ${count(clients.pods, "pod")}`)),
    !place.at && linkTo({tab: "why", from: `${clients.example.namespace}/${clients.example.name}`, port}, {class: "walk"}, "Each hop")),
  clients.reasons.map(({text, objects}) => h("p", {}, text, causes(objects ?? []))));

/** @param {Connections} connections @param {() => void} more */
export function drawConnections({port, ports, notes, can, partly, cannot}, more) {
  /** @param {string} id @param {string} title @param {Group} group */
  const section = (id, title, group) => (group.total > 0 || id !== "partly") && h("section", {id, class: "clients"}, heading(title, group),
    h("ul", {"data-list": ""}, group.items.map(clients => entry(clients, port))), rest(group, "by namespace", more));
  return [
    h("form", {class: "ports", onsubmit: event => { event.preventDefault(); go({port: inputById("port").value}); }},
      "Port ", [...new Set([...ports, port])].map(each => h("button", {type: "button", "data-key": each, "aria-pressed": each === port, onclick: () => go({port: each})}, each)),
      h("input", {id: "port", placeholder: "another", "aria-label": "Another port, such as 8080 or 53/UDP", pattern: "\\d{1,5}(/[A-Za-z]{3,4})?"})),
    section("can", "Can connect", can), section("partly", "Can partly connect", partly), section("cannot", "Can't connect", cannot),
    ["Each pod that has an address is tried as a client. Clients outside the cluster are not.", ...notes].map(note => h("p", {class: "muted note"}, note)),
  ];
}
