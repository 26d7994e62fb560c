// Actions, and the notice of what came of each.
import {byId, h} from "./dom.js";
import {onMove} from "./place.js";
import {Failure, call} from "./server.js";
import {withCommands} from "./words.js";

let fading = 0, latest = 0;

function dismiss() {
  clearTimeout(fading);
  byId("notice").className = "";
  byId("notice").replaceChildren();
}

/** @param {"working" | "done" | "unchanged" | "failed"} sort @param {string} text */
function notify(sort, text) {
  dismiss();
  byId("notice").className = sort;
  byId("notice").append(h("span", {}, sort === "failed" && h("strong", {}, "Failed: "), withCommands(text)),
    h("button", {class: "plain", "aria-label": "Dismiss", onclick: dismiss}, "×"));
  if (sort !== "working") fading = setTimeout(dismiss, sort === "done" ? 8000 : 20000);
}

/** @param {string} path @param {Record<string, string>} parameters */
export async function act(path, parameters) {
  const turn = ++latest;
  notify("working", "Working…");
  const outcome = /** @type {{text: string, changed: boolean} | Failure} */ (await call(path, parameters, "POST"));
  if (outcome instanceof Failure) notify("failed", outcome.message);
  else if (turn === latest) notify(outcome.changed ? "done" : "unchanged", outcome.text);
  dispatchEvent(new Event("acted"));
}

onMove(changes => "kind" in changes && byId("notice").className !== "working" && dismiss());
