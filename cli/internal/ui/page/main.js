// Keeps each part of the page up to date, in a loop of its own, so that a slow one holds up no other.
import {drawCluster} from "./cluster.js";
import {refreshDetail} from "./detail.js";
import {byId} from "./dom.js";
import {refreshFind} from "./find.js";
import {drawHeader} from "./header.js";
import {drawPast} from "./past.js";
import {onMove, place} from "./place.js";
import {show} from "./redraw.js";
import {Failure, call, poll} from "./server.js";
import {setToday, withCommands} from "./words.js";

/**
 * @typedef {import("./header.js").Tally} Tally
 * @typedef {{problem?: string, now: string, nodes: Tally, pods: Tally, topology: import("./cluster.js").Topology, timeline: import("./past.js").Timeline}} Overview
 */

let seen = false;

/** @param {string | undefined} problem */
function report(problem) {
  byId("problem").hidden = !problem;
  byId("problem").classList.toggle("mild", Boolean(problem?.endsWith("…")));
  show(byId("problem"), [problem, seen], null, () => problem && [withCommands(problem), seen && " This page shows what it last saw."]);
}

const refreshOverview = poll(async () => {
  const at = place.at, overview = /** @type {Overview | Failure} */ (await call("overview", {at}));
  if (overview instanceof Failure) {
    seen &&= overview.passing;
    if (!seen) for (const id of ["summary", "cluster", "marks", "moment"]) show(byId(id), "nothing", null, () => null);
    return report(overview.message);
  }
  seen = true;
  report(overview.problem);
  setToday(overview.now);
  drawHeader(overview);
  drawPast(overview.timeline, overview.now);
  show(byId("cluster"), [at, place.kind, place.namespace, place.name], overview.topology, () => drawCluster(overview.topology));
});

function refresh() {
  refreshOverview();
  refreshFind();
  refreshDetail();
}

onMove(refresh);
addEventListener("acted", refresh);
document.addEventListener("visibilitychange", refresh);
