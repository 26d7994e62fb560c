// What an object owns and uses, and what owns and uses it.
import {h} from "./dom.js";
import {heading, rest, row} from "./lists.js";

/**
 * @typedef {import("./lists.js").List<import("./lists.js").Row & {depth?: number}>} Rows
 * @typedef {Record<"owners" | "owns" | "uses" | "usedBy", Rows>} Relations
 */

/** @param {Relations} relations @param {() => void} more */
export function drawRelated({owners, owns, uses, usedBy}, more) {
  /** @param {string} id @param {string} title @param {Rows} rows */
  const section = (id, title, rows) => rows.total > 0 && h("section", {id}, heading(title, rows),
    h("div", {"data-list": ""}, rows.items.map(object => row(object, {style: {"margin-left": `${(object.depth ?? 0) * 18}px`}}))), rest(rows, "the unwell first", more));
  // What it owns comes last, as that may be thousands, and comes and goes.
  const sections = [section("owners", "Owned by", owners), section("uses", "Uses", uses), section("used-by", "Used by", usedBy), section("owns", "Owns", owns)];
  return sections.some(Boolean) ? sections : h("p", {class: "muted"}, "It owns and uses nothing that you may list, and nothing uses it.");
}
