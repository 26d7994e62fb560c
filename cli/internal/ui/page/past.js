// The slider over cluster time, with the faults and scaling decisions on it.
import {byId, h, inputById} from "./dom.js";
import {glide, go, link, linkTo, onMove, place} from "./place.js";
import {show} from "./redraw.js";
import {call} from "./server.js";
import {count, dateAndTime, fullName, number, when} from "./words.js";

/**
 * @typedef {{revision: number, time: string, sort: string, text: string, more: number}} Mark
 * @typedef {{number: number, time: string, object?: import("./place.js").Ref, text: string, expired: boolean}} Moment
 * @typedef {{from: string, full: boolean, writes: number, marks: Mark[], shown?: Moment}} Timeline
 */

const slider = inputById("slider");
const span = {from: 0, to: 0};
/** Where the user has put the slider, which may be long after the write that it shows. @type {number | null} */
let held = null;
let playing = 0, moving = Promise.resolve();

/** @param {number} time */
const shareOf = time => span.to > span.from ? Math.min(Math.max((time - span.from) / (span.to - span.from), 0), 1) : 1;

/** Moves, one at a time, as each starts where the last has led. @param {() => {by?: string, at?: string, time?: number} | null} where */
function seek(where) {
  return moving = moving.then(async () => {
    const asked = where(), revision = asked && await call("seek", {at: place.at, ...asked});
    if (typeof revision === "number") glide({at: revision ? String(revision) : ""});
  });
}

function pause() {
  clearTimeout(playing);
  playing = 0;
}

/** @param {string} by */
function step(by) {
  pause();
  held = null;
  seek(() => ({by}));
}

function play() {
  held = null;
  const turn = playing = setTimeout(async () => {
    await seek(() => ({by: place.at ? "next-scene" : "start"}));
    if (playing === turn && place.at) play();
    else if (playing === turn) pause();
  }, playing ? 700 : 0);
}

function drawMoves() {
  /** @param {string} by @param {string} label @param {string} title */
  const button = (by, label, title) => h("button", {id: by, title, "aria-label": title, "aria-disabled": by.startsWith("next") && !place.at, onclick: () => step(by)}, label);
  show(byId("moves"), [place.at === "", playing > 0], null, () => [
    button("last-mark", "«", "The fault or scaling before"), button("last-write", "‹", "The write before"),
    h("button", {id: "play", onclick: () => { (playing ? pause : play)(); drawMoves(); }}, playing ? "Pause" : place.at ? "Play" : "Replay"),
    button("next-write", "›", "The next write"), button("next-mark", "»", "The next fault or scaling"),
  ]);
}

/** @param {Timeline} timeline */
function caption({from, full, writes, shown}) {
  const begins = `History begins at ${when(from)}: ${full ? "the journal had no room for older writes" : "the API server has kept none from before its start"}.`;
  if (!shown) {
    return [h("span", {}, `${begins} It holds ${count(writes, "write")}.`),
      h("span", {class: "legend"}, ["fault", "recovery", "scaling"].map(sort => h("span", {}, h("i", {class: `mark ${sort}`}), sort)))];
  }
  const told = shown.object ? [`Write ${number(shown.number)} of ${number(writes)}: `, link(shown.object, {}, fullName(shown.object)), ` ${shown.text}.`] : begins;
  return [h("span", {}, shown.expired && "That moment is no longer held. ", told), h("strong", {}, "The past is read-only")];
}

/** @param {Timeline} timeline @param {string} now */
export function drawPast(timeline, now) {
  const {shown} = timeline;
  Object.assign(span, {from: Date.parse(timeline.from), to: Date.parse(now)});
  if (!slider.matches(":active")) slider.value = String(shown ? shareOf(held ?? Date.parse(shown.time)) : 1);
  slider.ariaValueText = shown ? dateAndTime(shown.time) : "now";
  document.body.classList.toggle("past", Boolean(shown));
  byId("now").ariaPressed = String(!shown);
  drawMoves();
  const marks = timeline.marks.map(mark => ({...mark, left: `${(100 * shareOf(Date.parse(mark.time))).toFixed(1)}%`}));
  // The buttons beside the slider lead the keyboard to each.
  show(byId("marks"), null, marks, () => marks.map(mark => linkTo({at: String(mark.revision)}, {
    class: `mark ${mark.sort}`, style: {left: mark.left}, tabindex: -1, onclick: () => { pause(); held = null; },
    title: `${when(mark.time)} ${mark.text}${mark.more ? `, and ${number(mark.more)} more of the sort just after` : ""}`,
  })));
  show(byId("moment"), place.at, {...timeline, marks: null}, () => caption(timeline));
}

let dragged = false;
slider.oninput = () => {
  pause();
  held = span.from + slider.valueAsNumber * (span.to - span.from);
  dragged = true;
  seek(() => {
    if (!dragged || held === null) return null; // a later position has been asked for already
    dragged = false;
    if (slider.valueAsNumber === 1) return {by: "next-write", at: ""};
    return slider.valueAsNumber === 0 ? {by: "start"} : {time: Math.floor(held)};
  });
};
slider.addEventListener("keydown", event => {
  const by = {ArrowLeft: "last-write", ArrowDown: "last-write", ArrowRight: "next-write", ArrowUp: "next-write", PageDown: "last-mark", PageUp: "next-mark", Home: "start"}[event.key];
  if (!by && event.key !== "End") return;
  event.preventDefault();
  if (by) step(by);
  else byId("now").click();
});
byId("now").onclick = () => {
  pause();
  moving = moving.then(() => go({at: ""}));
};
onMove(() => {
  if (!place.at) held = null;
});
