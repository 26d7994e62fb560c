// The chosen object: its heading, its tabs, and the view that is open.
import {byId, h} from "./dom.js";
import {firstRows} from "./lists.js";
import {go, onMove, place} from "./place.js";
import {show} from "./redraw.js";
import {Failure, call, poll} from "./server.js";
import {drawTitle} from "./title.js";
import {views} from "./views.js";
import {withCommands} from "./words.js";

/** What is known of the chosen object, which is kept while the cluster is away. */
const blank = () => ({
  uid: "",
  /** @type {import("./title.js").Subject | null} */ subject: null,
  /** @type {Map<string, unknown>} */ answers: new Map(),
});
let known = blank(), limit = firstRows, opened = "";

const chosen = () => ({kind: place.kind, namespace: place.namespace, name: place.name});
const tab = () => known.subject?.views.find(name => name === place.tab) ?? known.subject?.views[0] ?? "flow";
const question = () => ({...chosen(), at: place.at, step: place.step, from: place.from, port: place.port, limit});

const welcome = () => h("div", {class: "welcome"}, h("h2", {}, "What happens after apply?"),
  h("p", {}, "Choose an object, a node or a pod to see every write that made it, who made each, and what it waits for."),
  h("p", {}, "Nothing there yet? Try:"), h("pre", {}, "minictl create deployment web --image=nginx --replicas=3"),
  h("p", {}, "Then fail a node, press +1h, and drag the slider below back to the outage."));

function drawHeading() {
  const object = chosen(), {subject} = known;
  document.body.classList.toggle("chosen", object.kind !== "");
  show(byId("title"), [object, place.at, known.uid], subject, () => object.kind && drawTitle(object, subject, known.uid, () => {
    known.uid = known.subject?.uid ?? "";
    drawHeading();
  }));
  show(byId("tabs"), [object, tab(), subject?.views], null, () => subject?.views.map(name =>
    h("button", {id: `tab-${name}`, "aria-pressed": name === tab(), onclick: () => go({tab: name})}, views[name].label)));
}

function more() {
  limit *= 4;
  refreshView();
}

/** @param {string} name @param {unknown} answer */
function drawView(name, answer) {
  const view = byId("view"), asked = question(), before = opened, atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
  opened = JSON.stringify([chosen(), name]);
  const drawn = show(view, [name, asked], answer instanceof Failure ? answer.message : answer, () => h("div", {"data-key": opened},
    answer instanceof Failure ? h("p", {class: "muted"}, withCommands(answer.message)) : views[name].draw(answer, more)));
  if (before !== opened) view.scrollTop = 0;
  // Flow keeps its last write in sight, unless the reader has scrolled back and not stepped since.
  const stepped = view.dataset.step !== asked.step + asked.at;
  view.dataset.step = asked.step + asked.at;
  if (name === "flow" && drawn && (before !== opened || stepped || atEnd && limit === firstRows)) view.scrollTop = view.scrollHeight;
}

/** @param {string} text */
function wait(text) {
  opened = "";
  show(byId("view"), text, null, () => text ? h("p", {class: "muted"}, withCommands(text)) : welcome());
}

const refreshSubject = poll(async () => {
  const of = known, at = place.at;
  if (!place.kind) return;
  const subject = /** @type {import("./title.js").Subject | Failure} */ (await call("subject", {...chosen(), at}));
  if (of !== known) return;
  if (subject instanceof Failure) {
    if (!subject.passing) known = {...blank(), uid: known.uid};
    drawHeading();
    if (!known.subject) wait(subject.message);
    return;
  }
  const first = !known.subject;
  known.subject = subject;
  if (!at) known.uid ||= subject.uid;
  drawHeading();
  if (first) refreshView();
});

const refreshView = poll(async () => {
  if (!known.subject) return;
  const of = known, name = tab(), asked = question(), answer = await call(name, asked);
  if (of !== known || name !== tab()) return;
  // What was seen of the present stands in for the present alone.
  const kept = JSON.stringify([name, asked.at, asked.from, asked.port]);
  if (answer instanceof Failure && answer.passing && known.answers.has(kept)) return drawView(name, known.answers.get(kept));
  if (!(answer instanceof Failure) && !asked.at) known.answers.set(kept, answer);
  drawView(name, answer);
});

export function refreshDetail() {
  refreshSubject();
  refreshView();
}

let shown = "";
/** @param {Partial<import("./place.js").Place>} changes */
function follow(changes) {
  if ("kind" in changes || "tab" in changes) limit = firstRows;
  const another = shown !== JSON.stringify(chosen());
  shown = JSON.stringify(chosen());
  if (another) known = blank();
  drawHeading();
  // What is there must not pass for the answer.
  if (another || "tab" in changes && opened !== JSON.stringify([chosen(), tab()])) wait(place.kind && "Reading…");
  if (another && "kind" in changes) byId(place.kind ? "detail" : "q").focus();
}

onMove(follow);
follow({});
byId("to-detail").onclick = () => byId("detail").focus();
byId("detail").onkeydown = event => {
  if (event.key === "Escape") /** @type {HTMLElement} */ (byId("objects").querySelector("a[aria-current]") ?? byId("q")).focus();
};
