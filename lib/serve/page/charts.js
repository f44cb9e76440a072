import {clock} from './format.js';

const SHORTEST_SPAN_MS = 30_000;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Lines over time. Estimates are dashed.
export class RateChart {
  constructor(id, format) {
    this.chart = new Chart(document.getElementById(id), {
      type: 'line',
      data: {datasets: []},
      options: {
        animation: false,
        maintainAspectRatio: false,
        parsing: false,
        interaction: {mode: 'index', intersect: false},
        elements: {point: {radius: 0}, line: {borderWidth: 1.75, fill: true, cubicInterpolationMode: 'monotone'}},
        plugins: {
          legend: {display: false},
          tooltip: {
            callbacks: {
              title: ([item]) => `${clock(item.raw.x)} UTC`,
              label: (item) => ` ${item.dataset.label}: ${item.raw.estimated ? '≈ ' : ''}${format(item.raw.y)}`,
            },
          },
        },
        scales: {
          x: {
            type: 'linear',
            grid: {display: false, drawBorder: false},
            ticks: {callback: clock, maxRotation: 0, maxTicksLimit: 5, includeBounds: false, color: () => colour('quiet')},
          },
          y: {
            min: 0,
            suggestedMax: 1,
            grid: {color: () => colour('line'), drawBorder: false, tickLength: 6},
            ticks: {callback: format, maxTicksLimit: 4, color: () => colour('quiet')},
          },
        },
      },
    });
  }

  // `samples` have `time`; each line is {label, colour, value(sample), estimated(sample)}.
  draw(samples, lines) {
    const times = samples.map((sample) => Date.parse(sample.time));
    const end = times.at(-1) ?? Date.now();
    Object.assign(this.chart.options.scales.x, {min: Math.min(times[0] ?? end, end - SHORTEST_SPAN_MS), max: end});
    const datasets = this.chart.data.datasets;
    datasets.length = Math.min(datasets.length, lines.length);
    lines.forEach((line, i) => {
      datasets[i] = Object.assign(datasets[i] ?? {}, {
        label: line.label,
        borderColor: colour(line.colour),
        backgroundColor: `${colour(line.colour)}1f`,
        segment: {borderDash: ({p1DataIndex}) => (samples[p1DataIndex] && line.estimated(samples[p1DataIndex]) ? [4, 3] : undefined)},
        data: samples.map((sample, n) => ({x: times[n], y: line.value(sample), estimated: line.estimated(sample)})),
      });
    });
    this.chart.update();
  }
}
