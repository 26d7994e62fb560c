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

/** @param {Finding} f @returns {Child} */
const finding = f => h("li", {class: f.healthy ? "healthy" : ""}, f.text,
  f.details && h("pre", {}, f.details.join("\n")), f.causes && h("ul", {}, f.causes.map(finding)), f.fix && h("p", {class: "fix"}, `Fix: ${f.fix}`));

/** @param {number | null} write */
async function goTo(write) {
  step = write;
  await refreshView();
  byId("view").querySelector(".current")?.scrollIntoView({block: "end"});
}

// Each view is the server's path of that name, with its label and the kinds that have it.
/** @type {Record<string, View>} */
const views = {
  flow: {label: "Flow", draw: (/** @type {import("./flow.js").Write[] | null} */ writes) => drawFlow(writes, step, goTo)},
  why: {label: "Why", draw: (/** @type {Finding} */ f) => h("ul", {class: "why"}, finding(f))},
  owns: {label: "Owns", draw: (/** @type {(Ref & {depth: number, state: string})[] | null} */ family) => (family ?? []).map(m => h("div", {class: "member", style: {"padding-left": `${m.depth * 20}px`}},
    m.state && h("i", {class: `pod ${m.state}`}), h("span", {class: "muted"}, m.kind), link(m, {}, m.name), m.state))},
  chart: {label: "Chart", kinds: ["HorizontalPodAutoscaler", "NodeGroup"],
    draw: (/** @type {Chart[]} */ figures) => figures.map(figure => drawChart(h("div", {}), {...figure, clock: seconds => timeOfDay(seconds * 1000).slice(0, 5)}))},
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
  show(byId("view"), [asked, step, data], () => views[tab].draw(data));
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
