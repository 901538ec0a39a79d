
"use strict";
const colour = name => getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim();
const seriesColour = i => colour("c" + i % 6);

function format(v, digits) {
  const size = Math.abs(v);
  if (size >= 1e9 || size < 1e-4 && size > 0) return Number(v.toPrecision(digits)).toExponential().replace("e+", "e");
  return v.toLocaleString("en", {maximumSignificantDigits: digits});
}

// A logarithmic axis is a linear one of exponents, which has no limit on its range.
const place = (axis, v) => axis.log ? Math.log10(v) : v;
const value = (axis, v) => axis.log ? 10 ** v : v;

const millisecondsPerDay = 864e5, daysPerMonth = 30.44;
const formatDate = days => new Date(days * millisecondsPerDay).toJSON()?.split("T")[0] ?? "";

function formatValue(axis, v) {
  if (axis.unit === "date") return formatDate(v);
  if (axis.unit === "percent") return format(100 * v, 3) + "%";
  return axis.whole ? format(Math.round(v), 12) : format(v, 6);
}

// monthSplits returns the first days of months, a whole number of months or years apart.
function monthSplits(low, high, rough) {
  const months = rough / daysPerMonth, step = [1, 2, 3, 6].find(m => m >= months) ?? 12 * Math.ceil(months / 12);
  const year = new Date(low * millisecondsPerDay).getUTCFullYear();
  return Array.from({length: 40}, (_, i) => new Date(0).setUTCFullYear(year, i * step) / millisecondsPerDay).filter(v => v >= low && v <= high);
}

function ticks(axis, splits) {
  const largest = Math.max(...splits.map(Math.abs));
  if (axis.unit === "date") {
    const dates = splits.map(formatDate), suffix = ["-01-01", "-01"].find(end => dates.every(date => date.endsWith(end))) ?? "";
    return dates.map(date => date.slice(0, date.length - suffix.length));
  }
  return splits.map(v => {
    if (axis.unit === "percent") return format(100 * v, 12) + "%";
    if (axis.log) return Math.abs(v) > 3 ? "1e" + v : format(10 ** v, 1);
    const [unit, suffix] = largest >= 1e9 || v === 0 ? [1, ""] : largest >= 1e6 ? [1e6, "M"] : largest >= 1e4 ? [1e3, "k"] : [1, ""];
    return format(v / unit, 12) + suffix;
  });
}

// uPlot finds no ticks for values far from 1, so those of a linear axis are chosen here.
function splits(axis, low, high, room) {
  const rough = (high - low) / Math.max(room, 2);
  if (axis.unit === "date" && rough > daysPerMonth / 2) return monthSplits(low, high, rough);
  const power = 10 ** Math.floor(Math.log10(rough));
  let step = [1, 2, 5, 10].map(m => m * power).find(s => s >= rough);
  if (axis.log || axis.whole || axis.unit === "date") step = Math.max(step, 1);
  const first = Math.ceil(low / step), count = Math.min(Math.floor(high / step) - first + 1, 30);
  return Array.from({length: count || 0}, (_, i) => (first + i) * step + 0);
}

// extent is an axis's range. uPlot is given every value as a share of it.
function extent(plot, key, margin) {
  const axis = plot[key];
  if (axis.range) return axis.range.map(v => place(axis, v));
  let low = Infinity, high = -Infinity;
  for (const s of plot.series) for (const v of s[key]) [low, high] = [Math.min(low, place(axis, v)), Math.max(high, place(axis, v))];
  if (high - low <= 1e-9 * Math.abs(high)) return [low - (Math.abs(low) / 2 || 1), high + (Math.abs(high) / 2 || 1)];
  return [low - margin * (high - low), high + margin * (high - low)];
}

function scale(plot, key, margin) {
  const axis = plot[key], [low, high] = extent(plot, key, margin);
  const share = v => (v - low) / (high - low), placeOf = s => low + s * (high - low);
  let marks = [];
  return {
    share: v => share(place(axis, v)),
    show: (_, s) => s == null ? "" : formatValue(axis, value(axis, placeOf(s))),
    axis: {
      label: axis.label, labelSize: 18, labelFont: "12px system-ui, sans-serif", font: "12px system-ui, sans-serif",
      stroke: colour("muted"), grid: {show: !plot.ranks, stroke: colour("line"), width: 1}, ticks: {show: false},
      splits: (u, _, from, to) => (marks = splits(axis, placeOf(from), placeOf(to), key === "x" ? u.width / (axis.unit === "date" ? 85 : 65) : u.height / 42)).map(share),
      values: () => ticks(axis, marks),
      size: (_, labels) => key === "x" ? 24 : 14 + 7.5 * Math.max(3, ...(labels || []).map(label => label.length)),
    },
  };
}

// drawField shades each pixel by its band of rank, with a line where two bands meet.
function drawField(u, plot) {
  const {left, top, width, height} = u.bbox, w = Math.round(width), h = Math.round(height), n = plot.side, bands = 12;
  const [valley, peak] = ["valley", "peak"].map(name => colour(name).split(" ").map(Number));
  const image = u.ctx.createImageData(w, h), above = new Int8Array(w);
  for (let row = 0; row < h; row++) {
    const y = (1 - (row + 0.5) / h) * (n - 1), j = Math.floor(y), down = y - j;
    for (let column = 0; column < w; column++) {
      const x = (column + 0.5) / w * (n - 1), i = Math.floor(x), across = x - i, at = j * n + i;
      const a = plot.ranks[at], b = plot.ranks[at + 1], c = plot.ranks[at + n], d = plot.ranks[at + n + 1];
      const rank = (a + (b - a) * across) * (1 - down) + (c + (d - c) * across) * down;
      const band = Math.min(a, b, c, d) < 0 ? -1 : Math.floor(rank / 1e4 * bands);
      const edge = row > 0 && band !== above[column] || column > 0 && band !== above[column - 1];
      const share = band / (bands - 1) + (edge ? 0.3 : 0), pixel = 4 * (row * w + column);
      above[column] = band;
      for (let k = 0; k < 3; k++) image.data[pixel + k] = valley[k] + (peak[k] - valley[k]) * share;
      image.data[pixel + 3] = band < 0 ? 0 : 255;
    }
  }
  u.ctx.putImageData(image, left, top);
}

function drawMarks(u, series, points, stroke) {
  const ctx = u.ctx, unit = devicePixelRatio, {left, top, width, height} = u.bbox;
  const near = v => Math.max(-50, Math.min(50, v));
  points = points.map(([x, y]) => [u.valToPos(near(x), "x", true), u.valToPos(near(y), "y", true)]);
  const circle = (point, radius) => { ctx.beginPath(); ctx.arc(...point, radius * unit, 0, 2 * Math.PI); };
  ctx.save();
  ctx.beginPath();
  ctx.rect(left, top, width, height);
  ctx.clip();
  ctx.setLineDash([]);
  Object.assign(ctx, {strokeStyle: stroke, fillStyle: stroke, lineWidth: 1.5 * unit, lineJoin: "round"});
  if (series.style !== "dots") {
    if (series.style === "curve") ctx.lineWidth = 2 * unit;
    ctx.beginPath();
    points.forEach(point => ctx.lineTo(...point));
    ctx.stroke();
  }
  if (series.style === "path") {
    points.slice(0, 200).forEach(point => { circle(point, 2); ctx.fill(); });
    circle(points.at(-1), 5); ctx.fill();
    circle(points[0], 6); ctx.stroke();
  } else if (series.style === "dots") {
    ctx.globalAlpha = points.length > 300 ? 0.3 : 0.75;
    points.forEach(point => { circle(point, points.length > 300 ? 2 : 3); ctx.fill(); });
  }
  ctx.restore();
}

// drawMarker draws a vertical line at a share of the x axis, with its label on the side that has more room.
function drawMarker(u, share, label) {
  const ctx = u.ctx, unit = devicePixelRatio, {top, height} = u.bbox, x = u.valToPos(share, "x", true), onLeft = share > 0.5;
  ctx.save();
  Object.assign(ctx, {strokeStyle: colour("c2"), fillStyle: colour("c2"), lineWidth: 1.5 * unit});
  Object.assign(ctx, {font: `600 ${12 * unit}px system-ui, sans-serif`, textAlign: onLeft ? "right" : "left", textBaseline: "top"});
  ctx.setLineDash([3 * unit, 3 * unit]);
  ctx.beginPath();
  ctx.moveTo(x, top);
  ctx.lineTo(x, top + height);
  ctx.stroke();
  ctx.fillText(label, x + (onLeft ? -6 : 6) * unit, top + 2 * unit);
  ctx.restore();
}

function draw(plot, element, width) {
  const dashed = s => s.style === "dashed" || s.style === "reference", joined = s => s.style === "line" || dashed(s), plain = plot.series.every(joined);
  const x = scale(plot, "x", plain ? 0 : 0.03), y = scale(plot, "y", 0.06);
  const stroke = (s, i) => s.style === "path" ? colour("c1") : s.style === "reference" ? colour("muted") : dashed(s) && i > 0 ? colour("bad") : seriesColour(i);
  const tables = plot.series.map(s => joined(s) ? [s.x.map(x.share), s.y.map(v => Math.min(y.share(v), 50))] : [[0, 1], [null, null]]);
  element.replaceChildren();
  new uPlot({
    width, height: Math.round(Math.max(220, Math.min(width * 0.55, 320))) + (plot.ranks ? 30 : 0), padding: [10, 22, 0, 0],
    scales: {x: {time: false, range: [0, 1]}, y: {range: [0, 1]}},
    axes: [x.axis, y.axis],
    cursor: {show: plain, y: false, drag: {x: false}},
    legend: {show: plain || plot.series.length > 1, live: plain, markers: {fill: (_, i) => i ? stroke(plot.series[i - 1], i - 1) : null}},
    series: [{label: " ", value: (u, s) => s == null ? "" : plot.x.label + " " + x.show(u, s)}, ...plot.series.map((s, i) => ({
      label: s.name, stroke: stroke(s, i), width: dashed(s) ? 1.5 : 2, dash: dashed(s) ? [7, 6] : [], spanGaps: true,
      value: y.show, points: {show: s.style === "line" && s.x.length < 25, size: 5, fill: stroke(s, i)},
    }))],
    hooks: {draw: [u => {
      if (plot.ranks) drawField(u, plot);
      plot.series.forEach((s, i) => joined(s) || drawMarks(u, s, s.x.map((v, k) => [x.share(v), y.share(s.y[k])]), stroke(s, i)));
      if (plot.marker) drawMarker(u, x.share(plot.marker.x), plot.marker.label);
    }]},
  }, uPlot.join(tables), element);
}

const plots = JSON.parse(document.getElementById("charts").textContent) || [];
// A printed page is laid out after its scripts have run, so its charts are drawn at one width and scaled.
const printWidth = 460, root = document.documentElement.classList;
const drawAll = () => document.querySelectorAll(".chart").forEach((element, i) => draw(plots[i], element, root.contains("print") ? printWidth : element.clientWidth));
let drawnWidth;
new ResizeObserver(() => {
  if (drawnWidth !== document.body.clientWidth) {
    drawnWidth = document.body.clientWidth;
    requestAnimationFrame(drawAll);
  }
}).observe(document.body);
drawnWidth = document.body.clientWidth;
drawAll();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
addEventListener("beforeprint", () => { root.add("print"); drawAll(); });
addEventListener("afterprint", () => { root.remove("print"); drawAll(); });

// On a narrow screen, the cells of a wide table carry their column's heading.
for (const table of document.querySelectorAll(".wide .list")) {
  const headings = [...table.rows[0].cells].map(cell => cell.textContent);
  for (const cell of table.querySelectorAll("td")) cell.dataset.label = headings[cell.cellIndex];
}

// A flag and its value must not be broken across lines.
for (const finding of document.querySelectorAll(".finding")) {
  finding.replaceChildren(...finding.textContent.split(/(--[a-z][a-z0-9-]*(?: (?!and |--)\S{1,30}(?<![.,;]))?)/).map((text, i) =>
    i % 2 ? Object.assign(document.createElement("code"), {textContent: text}) : text));
}
