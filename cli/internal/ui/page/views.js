// The views of the chosen object. Each draws what the server's path of its name answers.
import {drawConnections} from "./connections.js";
import {h} from "./dom.js";
import {drawFlow} from "./flow.js";
import {rest} from "./lists.js";
import {drawRelated} from "./related.js";
import {number, when, withCommands} from "./words.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{text: string, details?: string[], causes?: Finding[], fix?: string, healthy?: boolean, unjudged?: boolean}} Finding
 * @typedef {Record<"time" | "since" | "type" | "reason" | "message", string> & {count: number, earlier: boolean}} KubeEvent
 * @typedef {{container: string, text: string, cut: boolean, problem?: string}} Log
 * @typedef {{label: string, draw(data: unknown, more: () => void): Child}} View
 */

/** @param {Finding} f @returns {Child} */
const finding = f => h("li", {class: f.unjudged ? "unjudged" : f.healthy ? "healthy" : ""}, withCommands(f.text),
  f.details && h("pre", {}, f.details.join("\n")), f.causes && h("ul", {}, f.causes.map(finding)), f.fix && h("p", {class: "fix"}, h("strong", {}, "Fix: "), withCommands(f.fix)));

/** @param {{figures: (Chart & Required<Pick<Chart, "from" | "to">>)[], notes: string[]}} charts */
function drawCharts({figures, notes}) {
  return [figures.map(figure => {
    // Seconds, minutes or days, whichever tells the ticks apart.
    const span = figure.to - figure.from, [from, to] = span <= 120 ? [11, 19] : span <= 2 * 86400 ? [11, 16] : [5, 10];
    const holder = h("div", {"data-key": JSON.stringify(figure)});
    drawChart(holder, {...figure, clock: seconds => new Date(seconds * 1000).toISOString().slice(from, to)});
    return holder;
  }), notes.map(note => h("p", {class: "muted note"}, note))];
}

/** @param {import("./lists.js").List<KubeEvent>} events @param {() => void} more */
function drawEvents(events, more) {
  if (events.total === 0) return h("p", {class: "muted"}, "No events. They are kept for an hour.");
  return [events.items.map(e => h("p", {class: `event ${e.type}`}, h("time", {class: "muted"}, when(e.time)), " ",
    h("span", {}, h("strong", {}, e.reason), " ", e.message,
      e.count > 1 && h("span", {class: "muted"}, ` ×${number(e.count)} since ${when(e.since)}`),
      e.earlier && h("span", {class: "muted"}, " (an earlier object of this name)")))), rest(events, "the latest first", more)];
}

/** @param {Log[]} logs @param {() => void} more */
const drawLogs = (logs, more) => logs.map(log => [h("h3", {}, log.container),
  log.cut && h("p", {class: "rest muted"}, "Earlier lines are not shown. ", h("button", {class: "plain more", onclick: more}, "Show more")),
  log.text ? h("pre", {}, log.text) : h("p", {class: "muted"}, log.problem ?? "It has logged nothing.")]);

/** @type {Record<string, View>} */
export const views = {
  flow: {label: "Flow", draw: drawFlow},
  why: {label: "Why", draw: (/** @type {Finding} */ f) => h("ul", {class: "why"}, finding(f))},
  related: {label: "Owns & uses", draw: drawRelated},
  connections: {label: "Connections", draw: drawConnections},
  chart: {label: "Chart", draw: drawCharts},
  events: {label: "Events", draw: drawEvents},
  logs: {label: "Logs", draw: drawLogs},
  yaml: {label: "YAML", draw: (/** @type {string} */ text) => h("pre", {}, text)},
};
