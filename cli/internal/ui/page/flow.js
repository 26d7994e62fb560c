// An object's trace as a sequence diagram. No part calls another: each learns of a write by watching
// the apiserver, and answers with a write of its own.
import {h} from "./dom.js";
import {glide, link, place} from "./place.js";
import {breakable, count, number, when} from "./words.js";

/**
 * @typedef {{revision: number, time: string, writer: string, user: string, apiVersion: string, kind: string, namespace?: string, name: string, summary: string}} Write
 * @typedef {import("./lists.js").List<Write> & {later: number, first: number, whole: boolean}} Flow
 */

const lanes = ["You", "API server + etcd", "Controllers", "Scheduler", "Kubelet"];
const [you, api, controllers, scheduler, kubelet] = lanes.keys();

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

/** @param {number} from @param {number} to @param {string} sort */
const arrow = (from, to, sort) => h("i", {class: `${sort} ${from < to ? "right" : "left"}`, style: {"--from": String(Math.min(from, to)), "--lanes": String(Math.abs(to - from))}});

/** @param {Write} write @param {number} step @param {boolean} current */
function row(write, step, current) {
  const lane = laneOf(write), [group, version] = write.apiVersion.split("/");
  const object = {kind: version ? `${write.kind}.${group}` : write.kind, namespace: write.namespace ?? "", name: write.name};
  return h("li", {class: `write lane${lane}${current ? " current" : ""}`, "data-key": step, title: `by ${write.writer}`},
    h("p", {}, h("span", {}, link(object, {}, write.kind, " ", breakable(write.name)), " ", write.summary), h("time", {}, when(write.time))),
    h("div", {class: "arrows"}, lane > api && arrow(api, lane, "watch"), lane === api ? h("i", {class: "own"}) : arrow(lane, api, "send")));
}

/** @param {Flow} flow @param {() => void} more */
export function drawFlow({items, total, later, first, whole}, more) {
  const beginning = "Its earlier writes are from before the journal begins.";
  if (total === 0) return h("p", {class: "muted"}, whole ? "No write to it yet." : `No write since history begins. ${beginning}`);
  const last = first + total - 1, earlier = total - items.length;
  /** @param {string} id @param {string} label @param {() => number | string} to */
  const button = (id, label, to) => h("button", {id, onclick: () => glide({step: String(to())}), "aria-pressed": id === "live" ? place.step === "" : undefined}, label);
  /** A step counts from the one that is asked for, which may not be drawn yet. @param {number} by */
  const from = by => () => Math.min(Math.max(Math.max(Number(place.step || last), first) + by, first), last + later);
  return [
    h("div", {class: "steps"},
      h("div", {class: "row"},
        h("span", {class: "joined"}, button("first", "From the start", () => first), button("back", "Back", from(-1)), button("next", "Next", from(1)), button("live", "Latest", () => "")),
        h("span", {class: "muted"}, `Write ${number(total)} of ${number(total + later)}${whole ? "" : " that the journal holds"} · dashed: watch · solid: write`)),
      h("p", {id: "story"}, narrate(items[items.length - 1])),
      h("div", {class: "lanes", "aria-hidden": true}, lanes.map((name, lane) => h("span", {class: `lane${lane}`}, name)))),
    earlier > 0
      ? h("p", {class: "rest muted"}, `${count(earlier, "earlier write")} not shown. `, h("button", {class: "plain more", onclick: more}, "Show more"))
      : !whole && h("p", {class: "rest muted"}, beginning),
    h("ol", {class: "writes", "data-list": ""}, items.map((write, i) => row(write, first + earlier + i, i === items.length - 1))),
  ];
}
