// A dot histogram of the estimators' predictions for regression, with one dot per estimator.

import { getSeriesColor } from "../lib/colors.js";
import { formatCount, formatNumber } from "../lib/format.js";
import { useElementWidth } from "../lib/hooks.js";
import { findMaximum, findMinimum } from "../lib/numbers.js";
import { html, useRef } from "../lib/preact.js";
import { Chart, createReferenceLine } from "../widgets/chart.js";

const BIN_COUNT = 17;
const BIN_FILL_FRACTION = 0.88;
// Approximate sizes in pixels: the plot area's height, and the chart's width outside the plot area.
const PLOT_HEIGHT = 185;
const HORIZONTAL_MARGINS = 90;
const MAX_DOT_SPACING = 15;

/** Stacks the dots of each bin in rows. `dotsPerRow` is the minimum for which the fullest bin fits PLOT_HEIGHT. */
function computeDotLayout(predictions, plotWidth) {
  const [minimum, maximum] = [findMinimum(predictions), findMaximum(predictions)];
  const binSize = (maximum - minimum) / (BIN_COUNT - 1) || Math.abs(minimum) / 100 || 1;
  const indicesByBin = Map.groupBy(predictions.keys(), (index) => Math.round((predictions[index] - minimum) / binSize));
  const maxBinCount = findMaximum([...indicesByBin.values()].map((bin) => bin.length));
  const binPixelWidth = (BIN_FILL_FRACTION * plotWidth) / BIN_COUNT;
  const getDotSpacing = (dotsPerRow) => Math.min(MAX_DOT_SPACING, binPixelWidth / dotsPerRow);
  let dotsPerRow = 1;
  while (Math.ceil(maxBinCount / dotsPerRow) * getDotSpacing(dotsPerRow) > PLOT_HEIGHT) dotsPerRow++;
  const dotSpacing = getDotSpacing(dotsPerRow);

  const points = [];
  for (const [bin, indices] of indicesByBin) {
    const rowLength = Math.min(dotsPerRow, indices.length);
    indices.forEach((index, indexInBin) => {
      const xOffset = ((indexInBin % dotsPerRow) - (rowLength - 1) / 2) * dotSpacing * (BIN_COUNT / plotWidth);
      points[index] = {
        x: minimum + (bin + xOffset) * binSize,
        y: (Math.floor(indexInBin / dotsPerRow) + 0.5) * dotsPerRow,
        index,
      };
    });
  }
  const center = (minimum + maximum) / 2;
  const range = { min: center - (BIN_COUNT * binSize) / 2, max: center + (BIN_COUNT * binSize) / 2 };
  return {
    points,
    range,
    radius: Math.max(1, 0.42 * dotSpacing),
    yMaximum: Math.ceil(PLOT_HEIGHT / dotSpacing + 1) * dotsPerRow,
  };
}

export function VoteHistogram({ result: { prediction, votes }, context: { model }, selected, onSelect }) {
  const containerRef = useRef();
  const predictions = votes.estimators.map(({ vote }) => vote);
  const { points, range, radius, yMaximum } = computeDotLayout(
    predictions,
    Math.max(100, useElementWidth(containerRef) - HORIZONTAL_MARGINS),
  );
  const aggregationName = votes.rule === "weighted_median" ? "weighted median" : "mean";
  const series = [
    selected && {
      kind: "points",
      color: getSeriesColor(1),
      pointRadius: radius + 1.5,
      points: [points[selected.index]],
    },
    { label: "One estimator's answer", kind: "points", color: getSeriesColor(0), pointRadius: radius, points },
    createReferenceLine(
      [prediction, 0],
      [prediction, yMaximum],
      `Their ${aggregationName}, ${formatNumber(prediction)}`,
      "var(--text)",
    ),
  ];
  return html`
    <div ref=${containerRef}>
      <${Chart}
        label="${formatCount(predictions.length)} estimators answer from ${formatNumber(findMinimum(predictions))} to ${formatNumber(findMaximum(predictions))}"
        series=${series.filter(Boolean)}
        x=${{ title: model.target, ...range }}
        y=${{ title: "Estimators", min: 0, max: yMaximum, integerTicks: true }}
        interactionAxis="xy"
        formatTooltip=${({ index }) => `Estimator ${formatCount(index)}: ${formatNumber(predictions[index])}`}
        onSelect=${onSelect}
      />
    </div>
  `;
}
