/**
 * What charts.go gives the page: a chart for each run, all on one scale.
 * @typedef {object} ReportFigure
 * @property {string} title
 * @property {string} [table] the id of the table whose boxes choose among the optional series
 * @property {{name: string, series: (Series & {optional?: boolean})[], marks: Chart["marks"]}[]} runs
 */

/**
 * Fills parent with the figures, and does so again when its width or a box changes.
 * @param {HTMLElement} parent
 * @param {ReportFigure[]} figures
 */
function drawReport(parent, figures) {
  "use strict";
  const gap = 28, compared = figures[0].runs.length > 1;

  /** @param {Element} into @param {string} tag @param {string} className @param {string} [text] */
  function add(into, tag, className, text) {
    return into.appendChild(Object.assign(document.createElement(tag), {className, textContent: text ?? ""}));
  }

  /**
   * Adds a grid whose rows are as full as each other, and returns it with the width of a cell.
   * @param {Element} into @param {number} cells @param {number} narrowest
   */
  function addGrid(into, cells, narrowest) {
    const fit = Math.max(Math.floor((parent.clientWidth + gap) / (narrowest + gap)), 1);
    const columns = Math.ceil(cells / Math.ceil(cells / fit));
    const grid = add(into, "div", "charts");
    Object.assign(grid.style, {columnGap: `${gap}px`, gridTemplateColumns: `repeat(${columns}, minmax(0, 1fr))`});
    return {grid, width: (parent.clientWidth + gap) / columns - gap};
  }

  /** @param {ReportFigure} figure @param {Element} grid @param {number} width */
  function drawFigure({title, table, runs}, grid, width) {
    const boxes = table ? [...document.getElementById(table)?.querySelectorAll("input") ?? []] : [];
    const checked = new Set(boxes.filter(box => box.checked).map(box => box.value));
    // What a run lacks has no key there, but keeps its place so that the colours agree.
    const drawn = runs.map(run => run.series.filter(series => !series.optional || checked.has(series.name))
      .map(series => series.points.length ? series : {...series, name: ""}));
    const top = drawn.flat().flatMap(series => series.points).reduce((most, [, value]) => Math.max(most, value), 0);
    runs.forEach((run, i) => {
      const chart = drawChart(grid, {title, top, width, series: drawn[i], marks: run.marks});
      const caption = chart.querySelector("figcaption");
      if (!caption) return;
      // The page has each run's name split where a line may end.
      if (compared) caption.prepend(document.querySelectorAll(".run-name")[i].cloneNode(true));
      if (checked.size < boxes.length) add(caption, "a", "faint", `${boxes.length - checked.size} of ${boxes.length} not drawn`).setAttribute("href", `#${table}`);
    });
  }

  let drawnAt = 0;
  function draw() {
    drawnAt = parent.clientWidth;
    // An empty parent would shorten the page, and so scroll it.
    const next = document.createElement("div");
    const shared = compared ? null : addGrid(next, figures.length, 400);
    for (const figure of figures) {
      const {grid, width} = shared ?? addGrid(next, figure.runs.length, 290);
      drawFigure(figure, grid, width);
    }
    parent.replaceChildren(next);
  }
  draw();
  document.addEventListener("change", draw);
  addEventListener("resize", () => {
    if (parent.clientWidth !== drawnAt) draw();
  });
}
