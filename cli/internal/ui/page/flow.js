// An object's trace as a sequence diagram. No part calls another: each learns of a write by watching
// the apiserver, and answers with a write of its own.
import {h, svg, timeOfDay} from "./dom.js";

/** @typedef {{revision: number, time: string, writer: string, user: string, kind: string, name: string, summary: string}} Write */

const lanes = ["You", "API server + etcd", "Controllers", "Scheduler", "Kubelet"];
const [you, api, controllers, scheduler, kubelet] = lanes.keys();
const width = 640, rowHeight = 44;
/** @param {number} lane */
const x = lane => 64 + lane * (width - 128) / (lanes.length - 1);

/** @param {Write} write */
function laneOf({user}) {
  if (!user.startsWith("system:miniplane:")) return you;
  if (user.endsWith(":apiserver")) return api;
  if (user.endsWith(":scheduler")) return scheduler;
  return user.endsWith(":controllers") ? controllers : kubelet;
}

/** @param {Write} write */
function narrate(write) {
  const object = `${write.kind} ${write.name}`;
  return [
    `${write.writer} sent a request about ${object}. The API server checked it and stored it in etcd. It starts nothing itself: the other parts watch for changes.`,
    `The API server changed ${object} on its own account.`,
    `The ${write.writer} saw that what exists differs from what is wanted, and wrote to ${object} to close the gap or to report on it.`,
    `The scheduler saw ${object} without a node, filtered and scored the nodes, and wrote down the outcome.`,
    `The kubelet, which runs the pods of a node, acted on ${object} and reported back.`,
  ][laneOf(write)];
}

/** @param {number} from @param {number} to @param {number} y @param {string} kind */
function arrow(from, to, y, kind) {
  const tip = x(to), back = tip + (from < to ? -7 : 7);
  return svg("g", {class: kind}, svg("line", {x1: x(from), x2: back, y1: y, y2: y}), svg("path", {d: `M${tip} ${y}L${back} ${y - 3.5}v7z`}));
}

/** @param {Write} write @param {number} i @param {boolean} current */
function row(write, i, current) {
  const lane = laneOf(write), y = (i + 1) * rowHeight - 8, label = `${write.kind} ${write.name}`, summary = write.summary;
  const room = Math.max(92 - label.length, 12);
  return svg("g", {class: `write lane${lane}${current ? " current" : ""}`},
    svg("title", {}, `${timeOfDay(write.time)} ${write.writer}: ${label}: ${summary}`),
    svg("rect", {x: 0, y: y - rowHeight + 8, width, height: rowHeight, rx: 6}),
    svg("text", {x: 8, y: y - 18}, svg("tspan", {class: "what"}, label), " " + (summary.length > room ? summary.slice(0, room) + "…" : summary)),
    lane > api && arrow(api, lane, y - 9, "watch"),
    lane !== api && arrow(lane, api, y, "send"),
    svg("circle", {cx: x(lane), cy: y, r: 3.5}));
}

/**
 * @param {Write[] | null} writes
 * @param {number | null} step the revision of the last write to show, or null to follow them live
 * @param {(step: number | null) => void} setStep
 */
export function drawFlow(writes, step, setStep) {
  if (!writes?.length) return h("p", {class: "muted"}, "No recent writes. The trace holds the latest ones since the API server started.");
  const count = Math.max(writes.findLastIndex(write => write.revision <= (step ?? Infinity)) + 1, 1), last = writes[count - 1], height = count * rowHeight + 4;
  /** @param {string} id @param {string} label @param {number | null} to a write's number, from 1 @param {boolean} pressed */
  const button = (id, label, to, pressed) => h("button", {id, click: () => setStep(to && writes[to - 1].revision), "aria-pressed": pressed}, label);
  return [
    h("div", {class: "steps"},
      h("div", {class: "row"},
        h("span", {}, button("first", "From the start", 1, false), button("back", "Back", Math.max(count - 1, 1), false),
          button("next", "Next", Math.min(count + 1, writes.length), false), button("live", "Live", null, step === null)),
        h("span", {class: "muted"}, `Write ${count} of ${writes.length} · dashed: watch · solid: write`)),
      h("p", {id: "story"}, narrate(last)),
      svg("svg", {viewBox: `0 0 ${width} 26`, "aria-hidden": true}, lanes.map((name, lane) => svg("text", {x: x(lane), y: 17, class: `lane lane${lane}`}, name)))),
    svg("svg", {viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The writes, in order"},
      lanes.map((_, lane) => svg("line", {x1: x(lane), x2: x(lane), y1: 0, y2: height, class: "life"})),
      writes.slice(0, count).map((write, i) => row(write, i, i === count - 1))),
  ];
}
