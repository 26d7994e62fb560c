// The nodes by zone: cards with their pods or, in a large cluster, a heat map.
import {h} from "./dom.js";
import {link, linkTo, search} from "./place.js";
import {breakable, count, fullName, number} from "./words.js";

/**
 * @typedef {import("./lists.js").Row & {phase: string}} Pod
 * @typedef {import("./lists.js").List<Pod>} Pods
 * @typedef {import("./lists.js").Status & {name: string, zone: string, requested?: {cpu: number, memory: number}, failing?: number, pods?: Pods}} Machine
 * @typedef {{nodes: Machine[], heatMap: boolean, waiting: Pods, well: Record<string, number>, failing: Record<string, number>}} Topology
 */

/** @param {Machine} node */
const asNode = node => ({kind: "Node", namespace: "", name: node.name});

/** @param {Pods} pods @param {Partial<import("./place.js").Place>} all where the rest are listed */
const squares = ({items, total}, all) => h("div", {class: "pods"},
  items.map(pod => link(pod, {class: `pod ${pod.phase} ${pod.health}`, title: `${fullName(pod)}: ${pod.state}`, "aria-label": `${fullName(pod)}, ${pod.state}`})),
  total > items.length && linkTo(all, {class: "others"}, `and ${number(total - items.length)} more`));

/** @param {string} label @param {number} percent */
const meter = (label, percent) => h("div", {class: "meter"},
  h("span", {}, label), h("i", {}, h("b", {style: {width: `${Math.min(percent, 100)}%`}})), h("span", {}, `${percent}%`));

/** @param {Machine} node */
const card = node => h("article", {class: `node ${node.health}`, "data-key": node.name},
  h("div", {class: "row"}, link(asNode(node), {}, breakable(node.name)), h("span", {class: "condition"}, node.state)),
  node.requested && [meter("CPU", node.requested.cpu), meter("Memory", node.requested.memory)],
  node.pods && squares(node.pods, {...asNode(node), tab: "related"}));

/** @param {Machine} node */
function cell(node) {
  const {cpu, memory} = node.requested ?? {cpu: 0, memory: 0};
  return link(asNode(node), {
    class: `cell ${node.health}${node.failing ? " ailing" : ""}`, style: {"--full": `${Math.min(Math.max(cpu, memory), 100)}%`},
    title: [`${node.name}: ${node.state}`, node.requested && `CPU ${cpu}%, memory ${memory}%`, node.failing && count(node.failing, "failing pod")].filter(Boolean).join(", "),
  });
}

/** @param {Topology} topology */
function legend({heatMap, well, failing}) {
  /** @param {string} look @param {string} text */
  const key = (look, text) => h("span", {}, h("i", {class: look}), text);
  return [
    h("p", {class: "legend"}, h("span", {class: "muted"}, "Pods"), Object.entries(well).map(([phase, n]) => key(`pod ${phase}`, `${number(n)} ${phase}`)),
      Object.keys(failing).length > 0 && h("span", {class: "muted"}, "and failing:"),
      Object.entries(failing).map(([phase, n]) => key(`pod ${phase} unwell`, `${number(n)} ${{Ready: "Ready on a lost node", Failing: "in error"}[phase] ?? phase}`))),
    heatMap && h("p", {class: "legend"}, h("span", {class: "muted"}, "Nodes"), key("cell scale", "0 to 100% requested"),
      key("cell unwell", "failing"), key("cell ailing", "with failing pods"), key("cell busy", "cordoned or gone")),
  ];
}

/** @param {Topology} topology */
export function drawCluster(topology) {
  const {nodes, heatMap, waiting} = topology, zones = Map.groupBy(nodes, node => node.zone);
  const side = `${Math.max(Math.min(Math.floor(420 / Math.sqrt(nodes.length)), 24), 5)}px`;
  return h("div", {"data-list": ""}, legend(topology),
    // It is always there, so that the nodes below stay where they are.
    h("article", {class: waiting.total ? "waiting busy" : "waiting"},
      h("span", {}, waiting.total ? `${count(waiting.total, "pod")} without a node` : "No pod waits for a node"), squares(waiting, search({of: "Pod", q: "pending"}))),
    [...zones].sort(([a], [b]) => Number(!a) - Number(!b) || a.localeCompare(b)).map(([zone, inZone]) => h("section", {"data-key": zone},
      h("h2", {}, zone || (zones.size > 1 ? "No zone" : "Nodes"), heatMap && ` · ${count(inZone.length, "node")}`),
      h("div", {class: heatMap ? "heat" : "cards", style: {"--side": side}}, inZone.map(heatMap ? cell : card)))));
}
