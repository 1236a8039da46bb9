// Charts for boosting: the cumulative prediction after each round, and the score that each round adds.

import { PALETTE_SIZE, getSeriesColor } from "../lib/colors.js";
import { formatCount, formatNumber, formatPercent, formatSigned } from "../lib/format.js";
import { findMaximum, findMinimum } from "../lib/numbers.js";
import { html, useMemo } from "../lib/preact.js";
import { Chart, Legend, createReferenceLine } from "../widgets/chart.js";
import { getOutputLabel } from "./prediction-summary.js";
import { computeOutputs, selectScore } from "./scores.js";

// Both charts use this y-axis width, in pixels, so that their x-axes are aligned.
const AXIS_WIDTH = 76;

/** Returns the model's outputs for the base score, followed by its outputs after each estimator. */
function computeCumulativeOutputs(votes) {
  let scores = votes.base;
  const totals = [computeOutputs(votes, scores)];
  for (const { weight, value } of votes.estimators) {
    scores = scores.map((score, outputIndex) => score + weight * value[outputIndex]);
    totals.push(computeOutputs(votes, scores));
  }
  return totals;
}

export function CumulativeScoreChart({
  result,
  context: { model, getClassColor },
  selected,
  onSelect,
  showRoundScores,
}) {
  const { votes, prediction, quantiles } = result;
  const isClassifier = model.classes.length > 0;
  const totals = useMemo(() => computeCumulativeOutputs(votes), [votes]);
  const finalOutputs = totals.at(-1);

  const outputLabels = isClassifier
    ? model.classes
    : quantiles
      ? Object.keys(quantiles).map((level) => `Quantile ${level}`)
      : [getOutputLabel(model)];
  const sortedOutputIndices = finalOutputs
    .map((_, outputIndex) => outputIndex)
    .toSorted((a, b) => finalOutputs[b] - finalOutputs[a]);
  const lines = sortedOutputIndices
    .slice(0, PALETTE_SIZE)
    .toSorted((a, b) => a - b)
    .map((outputIndex, seriesIndex) => ({
      label: String(outputLabels[outputIndex]),
      color: isClassifier ? getClassColor(outputLabels[outputIndex]) : getSeriesColor(seriesIndex),
      valueText: (isClassifier ? formatPercent : formatNumber)(finalOutputs[outputIndex]),
      clip: 4,
      points: totals.map((outputs, roundCount) => ({
        x: roundCount,
        y: outputs[outputIndex],
        index: Math.max(0, roundCount - 1),
      })),
    }));
  const yValues = isClassifier ? [0, 1] : lines.flatMap(({ points }) => points.map(({ y }) => y));
  const selectionLine = selected
    ? [
        createReferenceLine(
          [selected.index + 1, findMinimum(yValues)],
          [selected.index + 1, findMaximum(yValues)],
          undefined,
          "var(--text)",
        ),
      ]
    : [];
  const x = { title: "Rounds", min: 0, max: votes.estimators.length, integerTicks: true, format: formatCount };
  const y = isClassifier
    ? { title: "Probability", min: 0, max: 1, format: formatPercent }
    : { title: getOutputLabel(model) };

  return html`
    <p class="muted">Each round adds a small step to the total of those before it.</p>
    <${Chart}
      label="Running total"
      series=${[...lines, ...selectionLine]}
      x=${x}
      y=${{ ...y, width: AXIS_WIDTH }}
      legend=${false}
      onSelect=${onSelect}
    />
    <${Legend} items=${lines} />
    ${showRoundScores && html`<${RoundScoreChart} ...${{ votes, prediction, model, getClassColor, selected, onSelect, x }} />`}
  `;
}

function RoundScoreChart({ votes, prediction, model, getClassColor, selected, onSelect, x }) {
  const isClassifier = model.classes.length > 0;
  const points = votes.estimators.map(({ index, weight, value }) => ({
    x: index + 1,
    y: weight * selectScore(model.classes, prediction, value),
    index,
  }));
  const colors = votes.estimators.map(({ vote }, index) =>
    isClassifier ? getClassColor(vote) : points[index].y < 0 ? "var(--negative)" : "var(--positive)",
  );
  const pointRadius = points.length > 400 ? 1.5 : points.length > 60 ? 2.5 : 4;
  const series = [
    selected && {
      kind: "points",
      color: "var(--text)",
      pointRadius: pointRadius + 2.5,
      clip: 8,
      points: [points[selected.index]],
    },
    { kind: "points", color: colors, pointRadius, clip: 8, points },
  ];
  return html`
    <${Chart}
      label="Each round's step"
      size="short"
      series=${series.filter(Boolean)}
      x=${{ ...x, title: undefined }}
      caption=${isClassifier ? `Each round's step toward ${prediction}, in the colour of the class that it favours.` : "Each round's step: blue raises the answer, and orange lowers it."}
      y=${{ title: "Step", width: AXIS_WIDTH, beginAtZero: true, maxTicks: 4, format: (score) => formatNumber(score, 2) }}
      interactionAxis="xy"
      formatTooltip=${({ index, y }) => `Estimator ${formatCount(index)}: ${formatSigned(y)}`}
      onSelect=${onSelect}
    />
  `;
}
