import {address, byId, h, link, show, timeOfDay} from "./dom.js";
import {drawCluster} from "./cluster.js";
import {drawFlow} from "./flow.js";

/**
 * @typedef {import("./dom.js").Ref} Ref
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{text: string, details?: string[], causes?: Finding[], fix?: string, healthy?: boolean}} Finding
 * @typedef {{label: string, kinds?: string[], draw(data: unknown): Child}} View each draws what its path answers
 */

/** @type {Ref | null} */
let chosen = null;
/** @type {number | null} */
let step = null;
let tab = "flow";
// The object and the tab that the view last drew.
let drawn = "";

/** @param {string} path @param {Record<string, string>} parameters @returns {Promise<unknown>} */
async function call(path, parameters, method = "GET") {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, {method});
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @param {string} path @param {string} value */
async function act(path, value) {
  byId("notice").textContent = "Working…";
  byId("notice").textContent = String(await call(path, {...chosen, value}, "POST").catch(error => error.message));
  refresh();
}

/** @param {string} text what is between backticks is a command */
const withCommands = text => text.split("`").map((part, i) => i % 2 ? h("code", {}, part) : part);

/** @param {Finding} f @returns {Child} */
const finding = f => h("li", {class: f.healthy ? "healthy" : ""}, f.text,
  f.details && h("pre", {}, f.details.join("\n")), f.causes && h("ul", {}, f.causes.map(finding)), f.fix && h("p", {class: "fix"}, "Fix: ", withCommands(f.fix)));

/** @param {number | null} revision */
async function goTo(revision) {
  step = revision;
  await refreshView();
  byId("view").querySelector(".current")?.scrollIntoView({block: "end"});
}

/**
 * Labels times with seconds, minutes or days, whichever tells a chart's ticks apart.
 * @param {Chart} figure
 */
function clockFor(figure) {
  const times = figure.series.flatMap(series => series.points.map(([seconds]) => seconds));
  const span = times.reduce((a, b) => Math.max(a, b)) - times[0];
  const [from, to] = span <= 120 ? [11, 19] : span <= 2 * 86400 ? [11, 16] : [5, 10];
  return (/** @type {number} */ seconds) => new Date(seconds * 1000).toISOString().slice(from, to);
}

// Each view is the server's path of that name, with its label and the kinds that have it.
/** @type {Record<string, View>} */
const views = {
  flow: {label: "Flow", draw: (/** @type {import("./flow.js").Write[] | null} */ writes) => drawFlow(writes, step, goTo)},
  why: {label: "Why", draw: (/** @type {Finding} */ f) => h("ul", {class: "why"}, finding(f))},
  owns: {label: "Owns", draw: (/** @type {(Ref & {depth: number, state: string})[] | null} */ family) => (family ?? []).map(m => h("div", {class: "member", style: {"padding-left": `${m.depth * 20}px`}},
    m.state && h("i", {class: `pod ${m.state}`}), h("span", {class: "muted"}, m.kind), link(m, {}, m.name), m.state))},
  chart: {label: "Chart", kinds: ["HorizontalPodAutoscaler", "NodeGroup"],
    draw: (/** @type {Chart[]} */ figures) => figures.map(figure => drawChart(h("div", {}), {...figure, clock: clockFor(figure)}))},
  events: {label: "Events", draw: (/** @type {Record<"time" | "type" | "reason" | "message", string>[] | null} */ events) => events?.map(e => h("p", {class: e.type},
    h("span", {class: "muted"}, timeOfDay(e.time)), " ", h("strong", {}, e.reason), " ", e.message)) ?? "No events."},
  logs: {label: "Logs", kinds: ["Pod"], draw: (/** @type {string} */ text) => h("pre", {}, text)},
  yaml: {label: "YAML", draw: (/** @type {string} */ text) => h("pre", {}, text)},
};
/** @param {string} name */
const offered = name => views[name].kinds?.includes(chosen?.kind ?? "") ?? true;

/** @param {Ref} object */
function actions({kind}) {
  /** @param {string} label @param {string} path */
  const button = (label, path, value = "") => h("button", {id: `${path}-${value}`, click: () => act(path, value)}, label);
  if (kind === "Pod") return button("Delete", "delete");
  if (kind === "Node") return [button("Fail", "fault", "down"), button("Recover", "fault")];
  if (!["Deployment", "StatefulSet", "NodeGroup"].includes(kind)) return null;
  const replicas = h("input", {id: "replicas", type: "number", min: 0, required: "", placeholder: "replicas", "aria-label": "Replicas"});
  return h("form", {submit: event => { event.preventDefault(); act("scale", replicas.value); }}, replicas, h("button", {}, "Scale"));
}

async function refreshView() {
  if (!chosen) {
    return show(byId("view"), null, () => h("div", {class: "welcome"}, h("h2", {}, "What happens after apply?"),
      h("p", {}, "Choose an object, a node or a pod to see every write that made it, who made each, and what it waits for."),
      h("p", {}, "Nothing there yet? Try:"), h("pre", {}, "minictl create deployment web --image=nginx --replicas=3")));
  }
  const object = chosen, asked = [object, tab];
  show(byId("title"), chosen, () => h("div", {class: "row"}, h("h2", {}, h("span", {class: "muted"}, object.kind), " ", object.name), h("span", {}, actions(object))));
  show(byId("tabs"), asked, () => Object.keys(views).filter(offered).map(name =>
    h("button", {id: `tab-${name}`, "aria-pressed": name === tab, click: () => { tab = name; refreshView(); }}, views[name].label)));
  const data = await call(tab, chosen).catch(error => error);
  if (asked[0] !== chosen || asked[1] !== tab) return;
  if (data instanceof Error) return show(byId("view"), data.message, () => h("p", {class: "muted"}, data.message));
  const view = byId("view"), opened = drawn !== JSON.stringify(asked), atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
  // A new chart would lose the values that it shows under the pointer.
  if (!opened && view.querySelector("figure:hover")) return;
  drawn = JSON.stringify(asked);
  show(view, [asked, step, data], () => views[tab].draw(data));
  if (opened) view.scrollTop = 0;
  // A live flow keeps its newest write in sight, unless the reader has scrolled back.
  if (tab === "flow" && (opened || atEnd && step === null)) view.scrollTop = view.scrollHeight;
}

async function refreshCluster() {
  const overview = /** @type {import("./cluster.js").Topology & {now: string, objects: Ref[] | null} | null} */ (await call("overview", {}).catch(() => null));
  byId("gone").hidden = overview !== null;
  if (!overview) return;
  const {now, objects, ...topology} = overview;
  byId("clock").textContent = new Date(now).toISOString().slice(0, 19).replace("T", " ");
  byId("summary").textContent = `${topology.nodes?.length ?? 0} nodes · ${Object.values(topology.states ?? {}).reduce((a, b) => a + b, 0)} pods`;
  show(byId("cluster"), topology, () => drawCluster(topology));
  show(byId("objects"), [objects, chosen], () => [...Map.groupBy(objects ?? [], o => o.kind)].map(([kind, all]) => [h("h2", {}, kind), all.map(o =>
    link(o, {"aria-current": chosen !== null && address(o) === address(chosen)}, o.name, o.namespace !== "default" && h("small", {class: "muted"}, " " + o.namespace)))]));
}

const refresh = () => Promise.all([refreshCluster(), refreshView()]);

function choose() {
  const {kind, namespace = "", name = ""} = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  chosen = kind ? {kind, namespace, name} : null;
  step = null;
  if (chosen && !offered(tab)) tab = "flow";
  return refresh();
}

byId("skips").append(...["10s", "1m", "10m", "1h"].map(by => h("button", {id: `skip-${by}`, "aria-label": `Skip ${by}`, click: () => act("skip", by)}, `+${by}`)));
addEventListener("hashchange", choose);
choose();
// Each has a loop of its own, so that a slow view does not hold up the picture of the cluster.
[refreshCluster, refreshView].forEach(async again => {
  for (;;) {
    await new Promise(resolve => setTimeout(resolve, 700));
    if (!document.hidden) await again();
  }
});
