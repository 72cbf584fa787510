"use strict";

// Each chart's data is a `Chart` from `charts/chart.rs`, as JSON in its element's `data-chart`.

async function loadPlotly() {
  const base64 = document.getElementById("library").textContent;
  const packed = Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(unpacked).text();
  document.head.append(script);
}

// Plotly would read tags and placeholders in its labels.
function escapeLabel(text) {
  return text.replace(/[&<>%]/g, (c) => `&#${c.charCodeAt(0)};`);
}

function cssVariable(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

function formatValue(axis, value) {
  if (axis.names.length) return axis.names[Math.round(value)];
  if (axis.is_share) return `${(100 * value).toFixed(1)}%`;
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return `${value.toLocaleString("en-US", digits)} ${axis.title}`;
}

function hoverText(chart, series, index) {
  const y = formatValue(chart.y, series.y[index]);
  const x = formatValue(chart.x, series.x[index]);
  const lines = [series.name, y, x, series.notes[index]];
  return lines.filter(Boolean).map(escapeLabel).join("<br>");
}

function plotlySeries(chart, series, colour) {
  const isModelled = series.name.startsWith("could hit");
  const common = {
    x: series.x,
    y: series.y,
    name: escapeLabel(series.name),
    hovertext: series.x.map((_, index) => hoverText(chart, series, index)),
    hoverinfo: "text",
    marker: { color: colour, size: 7 },
    line: { color: colour, width: 2, dash: isModelled ? "dot" : "solid" },
    cliponaxis: false,
  };
  const [below, above] = [0, 1].map((side) => series.reach.map((reach) => reach[side]));
  const byShape = {
    line: { mode: "lines" },
    points: { mode: "lines+markers" },
    histogram: { mode: "lines", fill: "tozeroy", line: { color: colour, width: 1, shape: "hvh" } },
    intervals: { mode: "markers", error_x: { arrayminus: below, array: above, color: colour } },
  };
  return { ...common, ...byShape[series.shape], ...pointLabels(series, colour) };
}

// A point that missed its target is a cross, so that its colour is not the only sign.
function pointLabels({ labels }, colour) {
  if (!labels.length) return {};
  return {
    mode: "lines+markers+text",
    text: labels.map((label) => escapeLabel(label.text)),
    textposition: "top center",
    textfont: { color: cssVariable("--text") },
    marker: {
      size: 10,
      symbol: labels.map((label) => (label.has_missed ? "x" : "circle")),
      color: labels.map((label) => (label.has_missed ? cssVariable("--bad") : colour)),
    },
  };
}

// A phone has no room for a long name beside a chart.
function categoryLabel(name) {
  const lines = innerWidth < 600 ? name.match(/\S.{0,17}(?=\s|$)|\S+/g) ?? [] : [name];
  return lines.map(escapeLabel).join("<br>");
}

// The ticks are at 1, 2 and 5 times the powers of ten, or at the powers alone where those would crowd.
function logTicks(values) {
  const low = Math.log10(Math.min(...values));
  const high = Math.log10(Math.max(...values));
  const mostDecades = innerWidth < 600 ? 1.5 : 2.5;
  const digits = high - low > mostDecades ? [1] : [1, 2, 5];
  const ticks = [];
  for (let power = Math.floor(low); power <= high; power++) {
    for (const digit of digits) ticks.push(digit * 10 ** power);
  }
  return ticks;
}

function tickFormat(axis, values) {
  if (axis.is_share) return "~%";
  return Math.max(...values) >= 10000 ? "~s" : ",~g";
}

function axisLayout(axis, values) {
  const layout = {
    title: { text: escapeLabel(axis.title), standoff: 6 },
    type: axis.is_log ? "log" : "linear",
    tickformat: tickFormat(axis, values),
    gridcolor: cssVariable("--rule"),
    zeroline: false,
    automargin: true,
    // A phone must scroll past a chart, and not zoom it.
    fixedrange: true,
  };
  if (axis.is_log) {
    layout.tickvals = logTicks(values);
    layout.tickangle = 0;
  }
  if (axis.names.length) {
    layout.tickvals = [...axis.names.keys()];
    layout.ticktext = axis.names.map(categoryLabel);
  }
  return layout;
}

function xAxisLayout(axis, values) {
  const layout = axisLayout(axis, values);
  // A few whole numbers, such as turns, get no ticks between them.
  const isPlain = !axis.names.length && !axis.is_log && !axis.is_share;
  if (isPlain && values.every(Number.isInteger) && Math.max(...values) - Math.min(...values) < 8) {
    layout.dtick = 1;
  }
  return layout;
}

function yAxisLayout(axis, values) {
  const layout = axisLayout(axis, values);
  if (axis.names.length) {
    layout.range = [-0.5, axis.names.length - 0.5];
  } else {
    layout.rangemode = "tozero";
  }
  return layout;
}

function markLine({ is_vertical, value }) {
  const across = is_vertical
    ? { x0: value, x1: value, yref: "paper", y0: 0, y1: 1 }
    : { y0: value, y1: value, xref: "paper", x0: 0, x1: 1 };
  return { type: "line", line: { color: cssVariable("--quiet"), width: 1.5, dash: "dash" }, ...across };
}

function bandShape({ start, end, label }) {
  const look = { fillcolor: cssVariable("--quiet"), opacity: 0.15, line: { width: 0 }, layer: "below" };
  const caption = { text: escapeLabel(label), textposition: "top center", font: { color: cssVariable("--text") } };
  return { type: "rect", x0: start, x1: end, yref: "paper", y0: 0, y1: 1, label: caption, ...look };
}

function markLabel(chart, { is_vertical, value, label }, index) {
  const common = { text: escapeLabel(label), showarrow: false, yanchor: "bottom" };
  const onAxis = (axis) => (axis.is_log ? Math.log10(value) : value);
  // Curves rise to the right, which leaves that end of the line free underneath.
  if (!is_vertical) return { ...common, y: onAxis(chart.y), yanchor: "top", xref: "paper", x: 1, xanchor: "right" };
  // Neighbours take opposite sides of their lines, so that they don't overlap.
  const lines = chart.marks.filter((mark) => mark.is_vertical);
  const xanchor = lines.length === 1 ? "auto" : index % 2 ? "left" : "right";
  return { ...common, x: onAxis(chart.x), yref: "paper", y: 1, xanchor };
}

function draw(element) {
  const chart = JSON.parse(element.dataset.chart);
  const colours = cssVariable("--series").split(/\s+/);
  const hoversByPoint = chart.series.every((series) => series.notes.length || series.reach.length);
  const markValues = (isVertical) =>
    chart.marks.filter((mark) => mark.is_vertical === isVertical && mark.value > 0).map((mark) => mark.value);
  const layout = {
    margin: { l: 8, r: 14, t: 22, b: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: cssVariable("--quiet"), family: "system-ui, sans-serif", size: 12 },
    hoverlabel: { bgcolor: cssVariable("--card"), font: { color: cssVariable("--text") }, align: "left" },
    hovermode: hoversByPoint ? "closest" : "x",
    showlegend: chart.series.length > 1,
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom" },
    xaxis: xAxisLayout(chart.x, [...chart.series.flatMap((series) => series.x), ...markValues(true)]),
    yaxis: yAxisLayout(chart.y, [...chart.series.flatMap((series) => series.y), ...markValues(false)]),
    shapes: [...chart.marks.map(markLine), ...chart.bands.map(bandShape)],
    annotations: chart.marks.map((mark, index) => markLabel(chart, mark, index)).filter((label) => label.text),
  };
  const data = chart.series.map((series, index) => plotlySeries(chart, series, colours[index % colours.length]));
  return Plotly.react(element, data, layout, { displayModeBar: false, responsive: true });
}

async function drawAll() {
  await Promise.all([...document.querySelectorAll(".chart")].map(draw));
  document.body.classList.add("drawn");
}

loadPlotly().then(() => {
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
  return drawAll();
});
