/**
 * @typedef {object} Chart
 * @property {string} title what it shows, with the unit
 * @property {{name: string, points: [seconds: number, value: number][], smooth?: boolean, dashed?: boolean}[]} series drawn as steps unless smooth
 * @property {{at: number, text: string}[]} [marks] drawn as ticks under the plot
 * @property {number} [top] the least value at the top of the axis, to give several charts one scale
 * @property {(seconds: number) => string} [clock] turns seconds into a label; by default they are a duration
 */

/**
 * Appends a figure to parent, and returns it.
 * @param {Element} parent
 * @param {Chart} chart
 */
function drawChart(parent, chart) {
  "use strict";
  const colours = ["#2a6fdb", "#e07b00", "#1f9d6b", "#c2408f", "#7a5ad6", "#8a6d3b", "#d43f3f", "#5c7080"]
    .map(colour => `light-dark(${colour}, color-mix(in srgb, ${colour} 65%, white))`);
  const width = 560, height = 190, left = 44, right = width - 18, top = 8, bottom = height - 32;
  const marks = chart.marks || [];
  const clock = chart.clock || duration;

  /** @param {number} seconds */
  function duration(seconds) {
    const s = Math.round(seconds);
    /** @type {[number, string][]} */
    const parts = [[Math.floor(s / 3600), "h"], [Math.floor(s / 60) % 60, "m"], [s % 60, "s"]];
    return parts.filter(([n]) => n).map(([n, unit]) => n + unit).join("") || "0";
  }
  /** @param {number} value */
  const number = value => String(Number(value.toPrecision(4)));

  /** @param {Element} into @param {string} tag @param {Record<string, string | number>} style @param {string} [text] */
  function html(into, tag, style, text) {
    const element = into.appendChild(document.createElement(tag));
    Object.assign(element.style, style);
    element.textContent = text || "";
    return element;
  }
  /** @param {Element} into @param {string} tag @param {Record<string, string | number>} attributes @param {string} [text] */
  function svg(into, tag, attributes, text) {
    const element = into.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.textContent = text || "";
    return element;
  }

  const points = chart.series.flatMap(series => series.points);
  const first = points.reduce((least, [t]) => Math.min(least, t), points.length ? Infinity : 0);
  const last = points.reduce((most, [t]) => Math.max(most, t), first + 1);
  const highest = points.reduce((most, [, value]) => Math.max(most, value), chart.top || 0) || 1;
  const whole = points.every(([, value]) => Number.isInteger(value));
  const magnitude = 10 ** Math.floor(Math.log10(highest / 4));
  const valueStep = Math.max([1, 2, 5, 10].map(n => n * magnitude).find(step => step * 4 >= highest) ?? highest, whole ? 1 : 0);
  const ceiling = Math.ceil(highest / valueStep) * valueStep;
  const timeStep = [1, 5, 15, 60, 300, 600, 1800, 3600, 10800, 21600, 86400, 172800, 604800].find(step => step * 8 >= last - first) || (last - first) / 8;
  /** @param {number} t */
  const x = t => left + (right - left) * (t - first) / (last - first);
  /** @param {number} value */
  const y = value => bottom - (bottom - top) * value / ceiling;

  const figure = html(parent, "figure", {margin: "0 0 14px"});
  const caption = html(figure, "figcaption", {display: "flex", flexWrap: "wrap", gap: "0 12px", fontSize: "13px"});
  html(caption, "strong", {}, chart.title);
  const plot = svg(figure, "svg", {viewBox: `0 0 ${width} ${height}`, width: "100%", role: "img", "aria-label": chart.title, "font-size": 13, fill: "currentColor"});
  const note = html(figure, "div", {fontSize: "12px", height: "1.4em", overflow: "hidden", opacity: 0.75});

  for (let value = 0; value < ceiling + valueStep / 2; value += valueStep) {
    svg(plot, "line", {x1: left, x2: right, y1: y(value), y2: y(value), stroke: "currentColor", opacity: value ? 0.12 : 0.4});
    svg(plot, "text", {x: left - 6, y: y(value) + 4, "text-anchor": "end", opacity: 0.7}, number(value));
  }
  for (let t = Math.ceil(first / timeStep) * timeStep; t <= last; t += timeStep) {
    svg(plot, "text", {x: x(t), y: height - 6, "text-anchor": "middle", opacity: 0.7}, clock(t));
  }
  for (const mark of marks) {
    const tick = svg(plot, "line", {x1: x(mark.at), x2: x(mark.at), y1: bottom + 3, y2: bottom + 12, stroke: "currentColor", "stroke-width": 1.5, opacity: 0.55});
    svg(tick, "title", {}, `${clock(mark.at)}: ${mark.text}`);
  }
  const keys = chart.series.map((series, i) => {
    const colour = colours[i % colours.length];
    const path = series.points.map(([t, value], k) =>
      !k ? `M${x(t)} ${y(value)}` : series.smooth ? `L${x(t)} ${y(value)}` : `H${x(t)}V${y(value)}`);
    svg(plot, "path", {d: path.join(""), fill: "none", "stroke-width": 1.8, "stroke-dasharray": series.dashed ? "5 3" : "none"}).style.stroke = colour;
    return html(caption, "span", {color: colour}, series.name);
  });

  const cursor = svg(plot, "line", {y1: top, y2: bottom, stroke: "currentColor", opacity: 0});
  /** @param {number} t @param {boolean} shown */
  function point(t, shown) {
    cursor.setAttribute("opacity", shown ? "0.4" : "0");
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, String(x(t)));
    chart.series.forEach((series, i) => {
      const at = shown && series.points.findLast(([time]) => time <= t);
      keys[i].textContent = at ? `${series.name}: ${number(at[1])}` : series.name;
    });
    const near = marks.filter(mark => Math.abs(x(mark.at) - x(t)) < 3).map(mark => mark.text);
    note.textContent = shown ? [clock(t), ...near].join(" · ") : "";
  }
  plot.addEventListener("pointermove", event => {
    const box = plot.getBoundingClientRect();
    const share = ((event.clientX - box.left) * width / box.width - left) / (right - left);
    point(first + Math.min(Math.max(share, 0), 1) * (last - first), true);
  });
  plot.addEventListener("pointerleave", () => point(first, false));
  return figure;
}
