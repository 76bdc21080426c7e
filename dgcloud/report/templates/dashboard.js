// Draws the dashboard's charts. Plotly reads markup in its labels, so it is given no name: those go in as text nodes.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const form = document.getElementById("choices");
const charts = document.getElementById("charts");
const metricLines = new Map(); // Each metric's script adds a line for each cell.

const DAY_MS = 86_400_000;
const COLOURS = 8;
const DASHES = [["solid", "solid"], ["dash", "dashed"], ["dot", "dotted"]]; // In Plotly's words, and in CSS's.
const MOST_DOTS = 60; // On one line. More would hide it.
const MOST_RUNS_AT_FIRST = 200; // With more, a recent step is too narrow to see, so the charts open on 90 days.
const MOST_MARKS = 300; // Of one kind, in one chart.
// A finger must still scroll the page, so it cannot zoom.
const IS_TOUCHED = matchMedia("(pointer: coarse)").matches;
const PERIODS = [["all", "All runs"], ["365", "Last year"], ["90", "Last 90 days"], ["30", "Last 30 days"]];

const distinct = values => [...new Set(values)];
const byName = new Intl.Collator("en", { numeric: true }).compare;
const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const figure = value => (Math.abs(value) < 1000 ? Number(value.toPrecision(3)) : Math.round(value));

const devices = distinct(data.cells.map(cell => cell.device)).sort(byName);
const timesMs = [];
for (const run of data.runs) timesMs.push(Date.parse(run.at) || timesMs.at(-1) || 0);
// Without a zone, so that Plotly shows them as they are.
const times = timesMs.map(ms => new Date(ms).toISOString().slice(0, 19).replace("T", " "));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function styleOf(cell) {
  const place = devices.indexOf(cell.device);
  const [dash, border] = DASHES[Math.floor(place / COLOURS) % DASHES.length];
  return { colour: colour(`line-${place % COLOURS}`), dash, border };
}

function failuresAt(cell, run) {
  return cell.failures.filter(failure => failure.first <= run && run <= failure.last);
}

function lineTrace({ cell, points }) {
  const style = styleOf(cell);
  const drawn = points.flatMap(point => (point.isBreak ? [null, point] : [point]));
  const isAlone = place => !drawn[place - 1] && !drawn[place + 1];
  const hasDots = points.length <= MOST_DOTS || drawn.some((point, place) => point && isAlone(place));
  return {
    ...coordinates(drawn),
    mode: hasDots ? "lines+markers" : "lines",
    line: { color: style.colour, dash: style.dash, width: points.length <= MOST_DOTS ? 1.8 : 1 },
    marker: { size: points.length <= MOST_DOTS ? 5 : 2 },
    hovertemplate: "%{y:.4~r}<br>%{x|%Y-%m-%d %H:%M}<extra></extra>",
  };
}

function coordinates(points) {
  return { x: points.map(point => point && times[point.run]), y: points.map(point => point && point.value) };
}

function markTraces(lines, metric) {
  const points = lines.flatMap(line => line.points);
  const has = (point, isDoubt) => failuresAt(point.cell, point.run).some(failure =>
    (failure.outcome === "inconclusive") === isDoubt && [null, metric.name].includes(failure.metric));
  const kinds = [
    ["changed", "diamond-open", "quiet", 12, point => point.run in point.cell.changes],
    ["inconclusive", "circle-open", "doubt", 10, point => has(point, true)],
    ["accepted", "star", "good", 12, point => point.run in point.cell.acceptances],
    ["failed", "x", "bad", 9, point => has(point, false)],
  ];
  return kinds.flatMap(([name, symbol, tone, size, applies]) => {
    const marked = points.filter(applies).sort((a, b) => a.run - b.run).slice(-MOST_MARKS);
    const marker = { symbol, size, color: colour(tone) };
    return marked.length ? [{ ...coordinates(marked), name, marker, mode: "markers", hoverinfo: "skip" }] : [];
  });
}

// At least a fifth of the level is shown, so that noise looks flat.
function rangeOf(lines) {
  let [low, high] = [Infinity, -Infinity];
  for (const { value } of lines.flatMap(line => line.points)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  const span = Math.max(1.2 * (high - low), 0.2 * Math.abs(high)) || 1;
  return [(low + high - span) / 2, (low + high + span) / 2];
}

function describe(point, metric) {
  const { cell, run } = point;
  const { id, commit } = data.runs[run];
  const link = element("a", { className: "run", href: `reports/${encodeURIComponent(id)}.html` }, times[run].slice(0, 16));
  const remarks = [
    ...failuresAt(cell, run).map(failure => `${failure.check}: ${failure.outcome}`),
    run in cell.changes && `Changed: ${data.texts[cell.changes[run]]}`,
    run in cell.acceptances && data.texts[cell.acceptances[run]],
    point.isBreak && "Not comparable with the run before",
    cell.unsteady.includes(run) && "An unsteady run",
  ].filter(Boolean);
  return [
    element("b", {}, `${figure(point.value)} ${metric.unit}`), ` on ${cell.deviceTitle}, `, link,
    ...(commit ? [" at ", element("code", {}, commit)] : []),
    ...remarks.map(remark => ` · ${remark}`),
  ];
}

// Plotly's own event names the point that is hovered over, and a finger does not hover.
function nearest(chart, lines, click) {
  const area = chart.querySelector(".nsewdrag").getBoundingClientRect();
  const [fromMs, toMs] = chart.layout.xaxis.range.map(time => Date.parse(time.replace(/ (.*)/, "T$1Z")));
  const [low, high] = chart.layout.yaxis.range;
  const distance = point => Math.hypot(
    area.left + area.width * (timesMs[point.run] - fromMs) / (toMs - fromMs) - click.clientX,
    area.bottom - area.height * (point.value - low) / (high - low) - click.clientY);
  return lines.flatMap(line => line.points).reduce((best, point) => (distance(point) < distance(best) ? point : best));
}

async function draw(card, lines, metric) {
  const traces = [...lines.map(lineTrace), ...markTraces(lines, metric)];
  const axis = { gridcolor: colour("panel"), linecolor: colour("rule"), zeroline: false };
  const layout = {
    margin: { l: 46, r: 18, t: 8, b: 42 }, // Fixed, because fitting them draws each chart twice.
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, sans-serif", color: colour("quiet") },
    showlegend: false,
    hovermode: "closest",
    dragmode: IS_TOUCHED ? false : "zoom",
    xaxis: { ...axis, type: "date", tickangle: 0, nticks: Math.max(3, Math.floor(card.clientWidth / 90)) },
    yaxis: { ...axis, range: rangeOf(lines), fixedrange: true, ticklabelstandoff: 4 },
  };
  const chart = card.querySelector(".chart");
  await Plotly.newPlot(chart, traces, layout, { displayModeBar: false, responsive: true, showTips: false });
  chart.addEventListener("click", click => {
    if (!click.isTrusted && !click.clientX) return; // Plotly's copy of a tap has no place.
    card.querySelector(".chosen").replaceChildren(...describe(nearest(chart, lines, click), metric));
  });
  card.dataset.drawn = "";
}

// A chart is drawn only as it comes onto the screen.
const waiting = new Map();
const observer = new IntersectionObserver(entries => {
  for (const { target } of entries.filter(entry => entry.isIntersecting)) {
    observer.unobserve(target);
    setTimeout(() => waiting.get(target)?.());
  }
});

const isRed = line => line.cell.failures.some(failure => failure.isOpen);

function cardOf(name, lines, metric) {
  const keys = lines.map(({ cell }) => {
    const swatch = element("i");
    Object.assign(swatch.style, { color: styleOf(cell).colour, borderTopStyle: styleOf(cell).border });
    return element("span", {}, swatch, cell.deviceTitle);
  });
  const latest = (lines.find(isRed) ?? lines[0]).points.at(-1);
  const card = element("figure", {},
    element("h3", {}, name, " ", element("small", {}, metric.unit)),
    element("div", { className: "chart", role: "img", ariaLabel: `${metric.title} of ${name} over time` }),
    element("div", { className: "legend" }, ...keys),
    element("p", { className: "chosen", ariaLive: "polite" }, ...describe(latest, metric)));
  waiting.set(card, () => draw(card, lines, metric));
  observer.observe(card);
  return card;
}

function chosenLines(metric) {
  const { model, device, days } = Object.fromEntries(new FormData(form));
  const fromMs = days === "all" ? -Infinity : timesMs.at(-1) - days * DAY_MS;
  return data.cells.flatMap((cell, place) => {
    const line = metricLines.get(metric.name)[place];
    if (!line || (model && cell.model !== model) || (device && cell.device !== device)) return [];
    const points = [];
    line.runs.forEach((run, index) => {
      if (timesMs[run] >= fromMs) points.push({ cell, run, value: line.values[index], isBreak: line.breaks.includes(run) });
    });
    return points.length ? [{ cell, points }] : [];
  });
}

function load(metric) {
  return (metric.loading ??= new Promise((onload, onerror) => {
    document.head.append(element("script", { src: metric.script, onload, onerror }));
  }));
}

async function show() {
  const metric = data.metrics.find(each => each.name === form.metric.value);
  const isLoaded = await load(metric).then(() => true, () => false);
  if (metric.name !== form.metric.value) return; // Another was chosen meanwhile.
  observer.disconnect();
  waiting.clear();
  charts.querySelectorAll("[data-drawn] .chart").forEach(chart => Plotly.purge(chart));
  document.getElementById("about").textContent = `${metric.better === "lower" ? "Lower" : "Higher"} is better.`;
  if (!isLoaded) return charts.replaceChildren("These figures have been replaced. Load the page again.");

  const lines = chosenLines(metric).sort((a, b) => byName(a.cell.deviceTitle, b.cell.deviceTitle));
  const cases = distinct(lines.map(line => line.cell.case)).sort(byName)
    .map(name => [name, lines.filter(line => line.cell.case === name)])
    .sort(([, a], [, b]) => b.some(isRed) - a.some(isRed));
  charts.replaceChildren(...cases.map(([name, own]) => cardOf(name, own, metric)));
  if (!cases.length) charts.append(`No run of this choice has a ${metric.title}.`);
}

// The choices are kept in the address, so that a chart can be linked to.
function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const defaults = { metric: data.firstMetric, days: data.runs.length > MOST_RUNS_AT_FIRST ? "90" : "all" };
  for (const select of form.elements) {
    select.value = asked.get(select.name) ?? defaults[select.name] ?? "";
    select.selectedIndex = Math.max(0, select.selectedIndex);
  }
  return show();
}

function offer(select, choices) {
  select.append(...choices.map(([value, title]) => element("option", { value }, title)));
}

const models = new Map(data.cells.map(cell => [cell.model, cell.modelTitle]));
const deviceTitles = new Map(data.cells.map(cell => [cell.device, cell.deviceTitle]));
offer(form.metric, data.metrics.map(metric => [metric.name, metric.title[0].toUpperCase() + metric.title.slice(1)]));
offer(form.model, [["", "All models"], ...[...models].sort(([a], [b]) => byName(a, b))]);
offer(form.device, [["", "All devices"], ...[...deviceTitles].sort(([, a], [, b]) => byName(a, b))]);
offer(form.days, PERIODS);

const scrollToCharts = () => document.getElementById("over-time").scrollIntoView();
form.addEventListener("change", () => {
  location.hash = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
});
for (const link of document.querySelectorAll(".to-chart")) link.addEventListener("click", scrollToCharts);
addEventListener("hashchange", followAddress);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
followAddress().then(() => location.hash && scrollToCharts());
