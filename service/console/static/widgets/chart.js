// A Chart.js wrapper that applies the page's theme.

import { formatNumber } from "../lib/format.js";
import { html, useEffect, useRef } from "../lib/preact.js";
import { Swatch } from "./layout.js";

const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");

/** Resolves a `color` of the form var(--name), which a canvas cannot use directly. */
function resolveColor(color) {
  return getComputedStyle(document.documentElement).getPropertyValue(color.slice("var(".length, -1));
}

/** Chart.js dataset options for each `kind` of series. */
const SERIES_STYLES = {
  line: { type: "line", borderWidth: 2, pointRadius: 0 },
  lineWithPoints: { type: "line", borderWidth: 2, pointRadius: 3 },
  reference: { type: "line", borderWidth: 1.5, borderDash: [5, 4], pointRadius: 0, pointHoverRadius: 0 },
  points: { type: "scatter", borderWidth: 0, pointRadius: 4 },
  bubbles: { type: "scatter", borderWidth: 0, pointRadius: ({ raw }) => raw?.radius },
  bars: { type: "bar", categoryPercentage: 0.9, barPercentage: 0.95, borderRadius: 2, maxBarThickness: 56 },
};

function buildDataset({ kind = "line", color, points, ...chartJsOptions }) {
  const resolved = Array.isArray(color) ? resolveColors(color) : resolveColor(color);
  return { ...SERIES_STYLES[kind], data: points, borderColor: resolved, backgroundColor: resolved, ...chartJsOptions };
}

function resolveColors(colors) {
  const resolved = new Map([...new Set(colors)].map((color) => [color, resolveColor(color)]));
  return colors.map((color) => resolved.get(color));
}

/** Converts an axis, {title, format, integerTicks, labels, width, maxTicks, ...}, to Chart.js scale options. */
function buildScale({ title, format = formatNumber, integerTicks, width, maxTicks = 7, ...chartJsOptions }, hasGrid) {
  const color = resolveColor("var(--muted)");
  const tickFormat = chartJsOptions.labels
    ? {}
    : { callback: (value) => format(value), precision: integerTicks ? 0 : undefined };
  return {
    type: chartJsOptions.labels ? "category" : "linear",
    title: { display: Boolean(title), text: title, color },
    grid: { display: hasGrid, color: resolveColor("var(--border)"), drawTicks: false },
    border: { display: !hasGrid, color: resolveColor("var(--border-strong)") },
    ticks: {
      color,
      padding: 8,
      maxTicksLimit: chartJsOptions.labels ? 24 : maxTicks,
      includeBounds: false,
      ...tickFormat,
    },
    afterFit: (scale) => width && (scale.width = width),
    ...chartJsOptions,
  };
}

function buildOptions({ x, y, formatTooltip, onSelect, interactionAxis = "x" }) {
  const formatAxisValue = (axis, value) => (axis.labels ? axis.labels[value] : (axis.format ?? formatNumber)(value));
  const callbacks = formatTooltip
    ? { title: () => "", label: ({ raw }) => formatTooltip(raw) }
    : {
        title: ([{ parsed }]) => `${x.title ?? ""} ${formatAxisValue(x, parsed.x)}`,
        label: ({ dataset, parsed }) => `${dataset.label ?? y.title}: ${formatAxisValue(y, parsed.y)}`,
      };
  const isTooltipItem = (item, itemIndex) => !item.dataset.borderDash && !(formatTooltip && itemIndex);
  return {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "nearest", axis: interactionAxis, intersect: false },
    scales: { x: buildScale(x, false), y: buildScale(y, true) },
    plugins: {
      legend: { display: false },
      tooltip: { callbacks, filter: isTooltipItem, displayColors: !formatTooltip },
    },
    onClick(_, elements, chart) {
      const points = elements.map(({ datasetIndex, index }) => chart.data.datasets[datasetIndex].data[index]);
      const point = points.find((point) => point.index !== undefined);
      if (point) onSelect?.(point.index);
    },
  };
}

/**
 * Each of `series` is {label, kind, color, points: [{x, y}]}. `settings` are the options of `buildOptions`.
 * Clicking a point that has an `index` calls `onSelect(index)`.
 */
export function Chart({ label, series, size = "", legend = true, caption, ...settings }) {
  const canvasRef = useRef();
  const chartRef = useRef();

  useEffect(() => {
    window.Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
    chartRef.current = new window.Chart(canvasRef.current, { type: "line" });
    return () => chartRef.current.destroy();
  }, []);
  useEffect(() => {
    const updateChart = () => {
      Object.assign(chartRef.current, {
        data: { datasets: series.map(buildDataset) },
        options: buildOptions(settings),
      });
      chartRef.current.update();
    };
    updateChart();
    darkModeQuery.addEventListener("change", updateChart);
    return () => darkModeQuery.removeEventListener("change", updateChart);
  });

  const labeledSeries = series.filter((item) => item.label);
  return html`
    <figure>
      <div class="chart ${size} ${settings.onSelect ? "clickable" : ""}">
        <canvas ref=${canvasRef} role="img" aria-label=${label}></canvas>
      </div>
      ${legend && labeledSeries.length > 1 && html`<${Legend} items=${labeledSeries} />`}
      ${caption && html`<figcaption>${caption}</figcaption>`}
    </figure>
  `;
}

export function Legend({ items }) {
  const renderMarker = ({ kind, color }) =>
    kind === "reference" ? html`<span class="dash" style=${{ color }}></span>` : html`<${Swatch} color=${color} />`;
  return html`
    <ul class="legend">
      ${items.map((item) => html`<li>${renderMarker(item)}<span>${item.label}</span>${item.valueText && html`<b>${item.valueText}</b>`}</li>`)}
    </ul>
  `;
}

/** Returns a dashed series from `from` to `to`, each an [x, y] pair. */
export function createReferenceLine(from, to, label, color = "var(--muted)") {
  return { kind: "reference", label, color, points: [from, to].map(([x, y]) => ({ x, y })) };
}
