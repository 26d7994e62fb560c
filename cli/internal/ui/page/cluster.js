// The nodes by zone: cards with their pods or, in a large cluster, a heat map.
import {h, link} from "./dom.js";

/**
 * @typedef {import("./dom.js").Ref & {state: string}} Pod
 * @typedef {{name: string, zone: string, state: string, cpu: number, memory: number, pods?: Pod[]}} Machine
 * @typedef {{nodes: Machine[] | null, heatMap: boolean, waiting: Pod[] | null, states: Record<string, number> | null}} Topology
 */

/** @param {Pod} p */
const pod = p => link(p, {class: `pod ${p.state}`, title: `${p.name}: ${p.state}`, "aria-label": `${p.name}, ${p.state}`});
/** @param {Machine} node */
const asNode = node => ({kind: "Node", name: node.name});

/** @param {string} label @param {number} percent */
const meter = (label, percent) => h("div", {class: "meter"},
  h("span", {}, label), h("i", {}, h("b", {style: {width: `${Math.min(percent, 100)}%`}})), h("span", {}, `${percent}%`));

/** @param {Machine} node */
const card = node => h("article", {class: node.state === "Ready" ? "node" : "node unwell"},
  h("div", {class: "row"}, link(asNode(node), {}, node.name), h("span", {class: "muted"}, node.state)),
  meter("CPU", node.cpu), meter("Memory", node.memory), h("div", {class: "pods"}, (node.pods ?? []).map(pod)));

// Only the nodes that are not well are stops for the Tab key: there may be thousands of the others.
/** @param {Machine} node */
const cell = node => link(asNode(node), {
  class: node.state === "Ready" ? "cell" : "cell unwell", tabindex: node.state === "Ready" ? -1 : 0,
  title: `${node.name}: ${node.state}, CPU ${node.cpu}%, memory ${node.memory}%`,
  style: {"--full": `${Math.min(Math.max(node.cpu, node.memory), 100)}%`},
});

/** @param {Topology} topology */
export function drawCluster({nodes, heatMap, waiting, states}) {
  const zones = Map.groupBy(nodes ?? [], node => node.zone || "no zone");
  const side = `${Math.min(Math.floor(470 / Math.sqrt(nodes?.length ?? 1)), 24)}px`;
  return [
    h("p", {class: "legend"}, heatMap && Object.keys(states ?? {}).length > 0 && h("span", {}, "Pods:"),
      Object.entries(states ?? {}).map(([state, count]) => h("span", {}, h("i", {class: `pod ${state}`}), `${count} ${state}`)),
      h("span", {class: "muted"}, heatMap ? "A square is a node: the stronger its colour, the more is requested. A red one is failing or cordoned." : "A square is a pod. Bars show what is requested.")),
    waiting && h("article", {class: "node waiting"}, h("div", {class: "row"}, "Waiting for a node"), h("div", {class: "pods"}, waiting.map(pod))),
    [...zones].sort(([a], [b]) => Number(a === "no zone") - Number(b === "no zone") || a.localeCompare(b)).map(([zone, inZone]) =>
      [h("h2", {}, zone), h("div", {class: heatMap ? "heat" : "cards", style: {"--side": side}}, inZone.map(heatMap ? cell : card))]),
  ];
}
