// Draws the charts of the HTML report from the numbers in #data.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const PSN_SPACE = 2 ** 24;
const AXIS_WIDTH = 92; // The same for every chart, so that their time axes line up.

// In the order of PsnMark::Kind. A lower `order` is drawn on top. RNR NAKs are large and hollow, so that they and
// NAKs at the same place both show.
const MARKS = [
  { label: "Request", colour: "blue", pointStyle: "circle", radius: 2, order: 3 },
  { label: "Resent or late", colour: "amber", pointStyle: "circle", radius: 2.5, order: 1 },
  { label: "ACK", colour: "green", pointStyle: "cross", radius: 4, order: 2 },
  { label: "Response", colour: "teal", pointStyle: "rect", radius: 2.5, order: 2 },
  { label: "NAK", colour: "red", pointStyle: "crossRot", radius: 7, borderWidth: 2, order: 0 },
  { label: "RNR NAK", colour: "violet", pointStyle: "triangle", radius: 11, borderWidth: 2, backgroundColor: "transparent", order: -1 },
];

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const painted = (name) => ({ borderColor: colour(name), backgroundColor: colour(name) });
const wrapped = (psn) => ((psn % PSN_SPACE) + PSN_SPACE) % PSN_SPACE;

function scaled(value, units, digits) {
  let power = 0;
  while (power < units.length - 1 && Math.abs(value) >= 1000 ** (power + 1)) power++;
  return `${Number((value / 1000 ** power).toPrecision(digits))} ${units[power]}`;
}

const duration = (nanoseconds) => (nanoseconds === 0 ? "0" : scaled(nanoseconds, ["ns", "µs", "ms", "s"], 8));
const bitRate = (bits) => scaled(bits, ["b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"], 3);

// Drag across a chart to see that stretch of time; click to see all of it again.
const dragToZoom = {
  id: "dragToZoom",
  afterInit(chart) {
    const { canvas } = chart;
    canvas.onpointerdown = ({ offsetX, offsetY }) => {
      if (offsetY >= chart.chartArea.top) chart.drag = { from: offsetX, to: offsetX };
    };
    canvas.onpointermove = ({ offsetX }) => {
      if (!chart.drag) return;
      chart.drag.to = offsetX;
      chart.draw();
    };
    canvas.onpointerup = canvas.onpointerleave = ({ offsetX }) => {
      if (!chart.drag) return;
      const ends = [chart.drag.from, offsetX].sort((a, b) => a - b);
      const [min, max] = ends[1] - ends[0] > 4 ? ends.map((pixel) => chart.scales.x.getValueForPixel(pixel)) : [];
      chart.drag = null;
      Object.assign(chart.options.scales.x, { min, max });
      chart.update();
    };
  },
  afterDraw({ ctx, drag, chartArea }) {
    if (!drag) return;
    ctx.fillStyle = `${colour("blue")}30`;
    ctx.fillRect(drag.from, chartArea.top, drag.to - drag.from, chartArea.height);
  },
};

function draw(id, type, datasets, { y, label }) {
  const canvas = document.getElementById(id);
  if (!canvas) return; // A chart with nothing to show is left out of the page.
  Chart.getChart(canvas)?.destroy();
  new Chart(canvas, {
    type,
    data: { datasets },
    plugins: [dragToZoom],
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "nearest", intersect: false },
      scales: {
        x: {
          type: "linear",
          title: { display: true, text: "Time since the first packet" },
          ticks: { callback: duration, maxTicksLimit: 10, maxRotation: 0, includeBounds: false },
        },
        y: { ...y, afterFit: (axis) => (axis.width = AXIS_WIDTH) },
      },
      plugins: {
        legend: { display: id !== "throughput", align: "end", labels: { usePointStyle: true, boxWidth: 7, boxHeight: 7 } },
        tooltip: { callbacks: { title: ([item]) => duration(item.raw.x), label } },
      },
    },
  });
}

function drawTimeline() {
  const line = (label, name, value) => ({
    label,
    ...painted(name),
    borderWidth: 1.5,
    radius: 0,
    stepped: "before",
    // The last interval is given twice, so that it has a width too.
    data: [...data.intervals, data.intervals.at(-1)].map((interval, i) => ({ x: i * data.step, y: value(interval) })),
  });
  const throughput = line("Throughput", "blue", ([bytes]) => (bytes * 8e9) / data.step);
  draw("throughput", "line", [{ ...throughput, fill: true, backgroundColor: `${colour("blue")}30` }], {
    y: { beginAtZero: true, ticks: { callback: bitRate, maxTicksLimit: 6 } },
    label: (item) => bitRate(item.raw.y),
  });
  const marks = [line("CE marks", "amber", ([, ce]) => ce), line("CNPs", "violet", ([, , cnp]) => cnp)];
  draw("congestion", "line", marks, {
    y: {
      beginAtZero: true,
      title: { display: true, text: `in ${duration(data.step)}` },
      ticks: { precision: 0, maxTicksLimit: 6 },
    },
    label: (item) => `${item.dataset.label}: ${item.raw.y}`,
  });
}

function drawPsns(id, points) {
  const datasets = MARKS.map((mark, kind) => ({
    ...painted(mark.colour),
    ...mark,
    data: points.filter((point) => point[2] === kind).map(([x, y, , frame]) => ({ x, y, frame })),
  })).filter((dataset) => dataset.data.length > 0);
  draw(id, "scatter", datasets, {
    y: { title: { display: true, text: "PSN" }, grace: "3%", ticks: { precision: 0, callback: wrapped } },
    label: (item) => `${item.dataset.label}: PSN ${wrapped(item.raw.y)}, frame ${item.raw.frame}`,
  });
}

function drawAll() {
  Chart.defaults.color = colour("faint");
  Chart.defaults.borderColor = colour("line");
  if (data.intervals.length > 0) drawTimeline();
  for (const [id, points] of Object.entries(data.plots)) drawPsns(id, points);
}

drawAll();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
