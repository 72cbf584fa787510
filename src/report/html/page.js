"use strict";

async function loadLibrary() {
  const packed = Uint8Array.from(atob(document.getElementById("library").textContent), (c) => c.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(unpacked).text();
  document.head.append(script);
}

// Plotly reads tags and placeholders in its labels.
const literal = (text) => text.replace(/[&<>%]/g, (c) => `&#${c.charCodeAt(0)};`);
const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function shown(axis, value) {
  if (axis.names.length) return axis.names[value];
  if (axis.is_share) return `${(100 * value).toFixed(1)}%`;
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return `${value.toLocaleString("en-US", digits)} ${axis.title}`;
}

function trace(chart, series, colour) {
  const hover = (x, at) =>
    [series.name, shown(chart.y, series.y[at]), shown(chart.x, x), series.notes[at]]
      .filter(Boolean)
      .map(literal)
      .join("<br>");
  const common = {
    x: series.x,
    y: series.y,
    name: literal(series.name),
    hovertext: series.x.map(hover),
    hoverinfo: "text",
    marker: { color: colour, size: 7 },
    line: { color: colour, width: 2, dash: series.name.startsWith("could") ? "dot" : "solid" },
    cliponaxis: false,
  };
  const byShape = {
    line: { mode: "lines" },
    points: { mode: "lines+markers" },
    histogram: { mode: "lines", fill: "tozeroy", line: { color: colour, width: 1, shape: "hvh" } },
    intervals: { mode: "markers", error_x: { array: series.reach, color: colour } },
  };
  return { ...common, ...byShape[series.shape] };
}

// 1, 2 and 5 times the powers of ten, or the powers alone where those would crowd.
function logTicks(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)].map(Math.log10);
  const ticks = [];
  for (let power = Math.floor(low); power <= high; power++) {
    ticks.push(...(high - low > (innerWidth < 600 ? 1.5 : 2.5) ? [1] : [1, 2, 5]).map((digit) => digit * 10 ** power));
  }
  return ticks;
}

function axisLayout(axis, values, more) {
  const layout = {
    title: { text: literal(axis.title), standoff: 6 },
    type: axis.is_log ? "log" : "linear",
    tickformat: axis.is_share ? "~%" : Math.max(...values) >= 10000 ? "~s" : ",~g",
    gridcolor: token("--rule"),
    zeroline: false,
    automargin: true,
    // A phone must scroll past a chart, and not zoom it.
    fixedrange: true,
    ...more,
  };
  if (axis.is_log) Object.assign(layout, { tickvals: logTicks(values), tickangle: 0 });
  if (axis.names.length) {
    Object.assign(layout, { tickvals: [...axis.names.keys()], ticktext: axis.names.map(literal) });
  } else if (!axis.is_log && values.every(Number.isInteger) && Math.max(...values) - Math.min(...values) < 8 && !axis.is_share) {
    layout.dtick = more ? undefined : 1;
  }
  return layout;
}

function markLine({ is_vertical, value }) {
  const across = is_vertical
    ? { x0: value, x1: value, yref: "paper", y0: 0, y1: 1 }
    : { y0: value, y1: value, xref: "paper", x0: 0, x1: 1 };
  return { type: "line", line: { color: token("--quiet"), width: 1.5, dash: "dash" }, ...across };
}

// Neighbours take opposite sides of their lines, so that they don't overlap.
function markLabel(chart, { is_vertical, value, label }, index) {
  const place = is_vertical
    ? { x: chart.x.is_log ? Math.log10(value) : value, yref: "paper", y: 1, xanchor: index % 2 ? "left" : "right" }
    : { y: value, xref: "paper", x: 0, xanchor: "left" };
  return { text: literal(label), showarrow: false, yanchor: "bottom", ...place };
}

function draw(element) {
  const chart = JSON.parse(element.dataset.chart);
  const colours = token("--series").split(/\s+/);
  const all = (key) => chart.series.flatMap((series) => series[key]);
  const layout = {
    margin: { l: 8, r: 14, t: 22, b: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: token("--quiet"), family: "system-ui, sans-serif", size: 12 },
    hoverlabel: { bgcolor: token("--card"), font: { color: token("--text") }, align: "left" },
    hovermode: chart.series.every((series) => series.notes.length || series.reach.length) ? "closest" : "x",
    showlegend: chart.series.length > 1,
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom" },
    xaxis: axisLayout(chart.x, all("x")),
    yaxis: axisLayout(chart.y, all("y"), chart.y.names.length ? { range: [-0.5, chart.y.names.length - 0.5] } : { rangemode: "tozero" }),
    shapes: chart.marks.map(markLine),
    annotations: chart.marks.map((mark, index) => markLabel(chart, mark, index)).filter((label) => label.text),
  };
  const traces = chart.series.map((series, index) => trace(chart, series, colours[index % colours.length]));
  return Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
}

async function drawAll() {
  await Promise.all([...document.querySelectorAll(".chart")].map(draw));
  document.body.classList.add("drawn");
}

loadLibrary().then(() => {
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
  return drawAll();
});
