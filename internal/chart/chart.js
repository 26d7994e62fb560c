/**
 * @typedef {object} Series
 * @property {string} name if it is empty, the series has no key and goes by the chart's title
 * @property {[seconds: number, value: number][]} points drawn as steps unless smooth, and as a dot if there is one
 * @property {boolean} [smooth]
 * @property {boolean} [dashed]
 */

/**
 * @typedef {object} Chart
 * @property {string} title what it shows, with the unit
 * @property {Series[]} series where solid ones meet, the earlier is on top
 * @property {{at: number, text: string}[]} [marks] drawn as ticks under the plot; of many at one place, the pointer shows the first few
 * @property {number} [top] the least value at the top of the axis, to give several charts one scale
 * @property {number} [from] where the axis of time begins, if before the first point
 * @property {number} [to] where it ends, if after the last
 * @property {number} [width] in pixels, at which its text has its natural size; it is scaled to fill its parent
 * @property {(seconds: number) => string} [clock] turns seconds into a label; by default they are a duration
 */

/**
 * Appends a figure to parent, and returns it.
 * @param {Element} parent
 * @param {Chart} chart
 */
function drawChart(parent, chart) {
  "use strict";
  const colours = ["#2a6fdb", "#c96a00", "#1a8a5e", "#c2408f", "#7a5ad6", "#8a6d3b", "#0e8fa3", "#5c7080", "#d43f3f"]
    .map(colour => `light-dark(${colour}, color-mix(in srgb, ${colour} 65%, white))`);
  const fontSize = 12, digitWidth = fontSize * 0.65, mostMarks = 6;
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
  const number = value => value.toLocaleString("en-US", Math.abs(value) < 1000 ? {maximumSignificantDigits: 4} : {maximumFractionDigits: 0});

  /** @param {Element} into @param {string} tag @param {Partial<CSSStyleDeclaration>} style @param {string} [text] */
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
  /**
   * A browser breaks a line at any hyphen, but moves a box to the next line whole.
   * @param {Element} into @param {string} text @param {string} [color]
   */
  function line(into, text, color) {
    const element = html(into, "div", {color});
    for (const word of text.split(" ")) {
      html(element, "span", {display: "inline-block", maxWidth: "100%"}, word).after(" ");
    }
  }

  const points = chart.series.flatMap(series => series.points);
  const first = points.reduce((least, [t]) => Math.min(least, t), chart.from ?? (points.length ? Infinity : 0));
  const last = points.reduce((most, [t]) => Math.max(most, t), chart.to ?? first + 1);
  const highest = points.reduce((most, [, value]) => Math.max(most, value), chart.top || 0) || 1;
  const whole = Number.isInteger(highest) && points.every(([, value]) => Number.isInteger(value));
  const magnitude = 10 ** Math.floor(Math.log10(highest / 4));
  const valueStep = Math.max([1, 2, 5, 10].map(n => n * magnitude).find(step => step * 4 >= highest) ?? highest, whole ? 1 : 0);
  const levels = Array.from({length: Math.ceil(highest / valueStep) + 1}, (_, i) => i * valueStep);
  const ceiling = levels[levels.length - 1];

  const width = chart.width || 560, height = chart.width ? 170 : 190, right = width - 14, top = 10, bottom = height - 32;
  const left = 10 + digitWidth * Math.max(3, ...levels.map(level => number(level).length));
  /** @param {number} t */
  const x = t => left + (right - left) * (t - first) / (last - first);
  /** @param {number} value */
  const y = value => bottom - (bottom - top) * value / ceiling;
  /** @param {number} step */
  const timesEvery = step => Array.from({length: Math.floor(last / step) - Math.ceil(first / step) + 1}, (_, i) => (Math.ceil(first / step) + i) * step);
  /** @param {number} step */
  const hasRoom = step => step * 8 >= last - first && timesEvery(step).every(t => (clock(t).length + 2) * digitWidth <= x(first + step) - left);
  const day = 86400;
  const timeStep = [1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, day, 2 * day, 7 * day, 30 * day, 90 * day].find(hasRoom) ?? last - first;

  const figure = html(parent, "figure", {margin: "0 0 14px", position: "relative", overflowWrap: "anywhere"});
  const caption = html(figure, "figcaption", {display: "flex", flexWrap: "wrap", gap: "0 12px", fontSize: "13px"});
  html(caption, "strong", {}, chart.title);
  const plot = svg(figure, "svg", {viewBox: `0 0 ${width} ${height}`, width: "100%", role: "img", "aria-label": chart.title, "font-size": fontSize, fill: "currentColor"});

  for (const level of levels) {
    svg(plot, "line", {x1: left, x2: right, y1: y(level), y2: y(level), stroke: "currentColor", opacity: level ? 0.12 : 0.4});
    svg(plot, "text", {x: left - 6, y: y(level) + 4, "text-anchor": "end", opacity: 0.7}, number(level));
  }
  for (const t of timesEvery(timeStep)) {
    const half = clock(t).length * digitWidth / 2 + 2;
    svg(plot, "text", {x: Math.min(Math.max(x(t), half), width - half), y: height - 6, "text-anchor": "middle", opacity: 0.7}, clock(t));
  }
  for (const mark of marks) {
    svg(plot, "line", {x1: x(mark.at), x2: x(mark.at), y1: bottom + 3, y2: bottom + 12, stroke: "currentColor", "stroke-width": 1.5, opacity: 0.55});
  }
  const coloured = chart.series.map((series, i) => ({...series, colour: colours[i % colours.length]}));
  for (const series of coloured) {
    if (series.name) html(caption, "span", {color: series.colour}, series.name);
  }
  // A dashed line lets the one below it show.
  for (const series of [...coloured.filter(s => !s.dashed).reverse(), ...coloured.filter(s => s.dashed)]) {
    if (series.points.length === 1) {
      const [[t, value]] = series.points;
      svg(plot, "circle", {cx: x(t), cy: y(value), r: 3.5}).style.fill = series.colour;
      continue;
    }
    const path = series.points.map(([t, value], k) =>
      !k ? `M${x(t)} ${y(value)}` : series.smooth ? `L${x(t)} ${y(value)}` : `H${x(t)}V${y(value)}`);
    svg(plot, "path", {d: path.join(""), fill: "none", "stroke-width": 1.8, "stroke-dasharray": series.dashed ? "5 3" : "none"}).style.stroke = series.colour;
  }

  const cursor = svg(plot, "line", {y1: top, y2: bottom, stroke: "currentColor", opacity: 0});
  // It floats, so that what it says never moves the plot from under the pointer.
  const note = html(figure, "div", {
    display: "none", position: "absolute", zIndex: "1", boxSizing: "border-box", width: "max-content", maxWidth: "100%", padding: "4px 8px", fontSize: "12px",
    pointerEvents: "none", color: "CanvasText", background: "Canvas", border: "1px solid #8886", borderRadius: "4px", boxShadow: "0 2px 8px #0003",
  });
  note.role = "tooltip";

  /** @param {number} t */
  function describe(t) {
    note.replaceChildren();
    html(note, "strong", {}, clock(t));
    for (const series of coloured) {
      const at = series.points.findLastIndex(([time]) => time <= t);
      if (at < 0) continue;
      const [since, value] = series.points[at], [until, next] = series.smooth && series.points[at + 1] || [Infinity, value];
      line(note, `${series.name || chart.title}: ${number(value + (next - value) * (t - since) / (until - since))}`, series.colour);
    }
    const near = marks.filter(mark => Math.abs(x(mark.at) - x(t)) < 3);
    for (const mark of near.slice(0, mostMarks)) line(note, `${clock(mark.at)}: ${mark.text}`);
    if (near.length > mostMarks) line(note, `and ${near.length - mostMarks} more`);
  }
  plot.addEventListener("pointermove", event => {
    const box = plot.getBoundingClientRect(), pointer = event.clientX - box.left;
    const t = first + Math.min(Math.max((pointer * width / box.width - left) / (right - left), 0), 1) * (last - first);
    cursor.setAttribute("opacity", "0.4");
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, String(x(t)));
    describe(t);
    Object.assign(note.style, {display: "block", top: `${caption.offsetHeight + top}px`});
    const beside = pointer < box.width / 2 ? pointer + 14 : pointer - 14 - note.offsetWidth;
    note.style.left = `${Math.max(Math.min(beside, box.width - note.offsetWidth), 0)}px`;
  });
  plot.addEventListener("pointerleave", () => {
    cursor.setAttribute("opacity", "0");
    note.style.display = "none";
  });
  return figure;
}
