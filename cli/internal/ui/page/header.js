// The counts of nodes and pods, the clock, and the buttons that skip it.
import {byId, flag, h} from "./dom.js";
import {act} from "./notice.js";
import {linkTo, place, search} from "./place.js";
import {show} from "./redraw.js";
import {count, dateAndTime, number} from "./words.js";

/** @typedef {{total: number, failing: number, seen: "all" | "some" | "none"}} Tally */

/** @param {Tally} tally @param {string} kind */
function counts({total, failing, seen}, kind) {
  const noun = kind.toLowerCase();
  if (seen === "none") return h("span", {class: "muted"}, `You may not list ${noun}s`);
  return h("span", {class: "tally"}, linkTo(search({of: kind}), {id: `all-${noun}s`}, count(total, noun), seen === "some" && " that you may list"), " ",
    linkTo(search({of: kind, unwell: "1"}), {id: `failing-${noun}s`, class: failing ? "state unwell" : "state muted"}, `${number(failing)} failing`));
}

/** @param {import("./main.js").Overview} overview */
export function drawHeader({now, nodes, pods, timeline}) {
  show(byId("summary"), place.at, [nodes, pods], () => [counts(nodes, "Node"), " ", counts(pods, "Pod")]);
  byId("clock-label").textContent = timeline.shown ? "As it was at" : "Cluster time";
  byId("clock").textContent = dateAndTime(timeline.shown?.time ?? now);
  show(byId("skips"), place.at, null, () => ["10s", "1m", "10m", "1h"].map(by =>
    h("button", {id: `skip-${by}`, "aria-label": `Skip ${by}`, disabled: flag(place.at !== ""), onclick: () => act("skip", {value: by})}, `+${by}`)));
}
