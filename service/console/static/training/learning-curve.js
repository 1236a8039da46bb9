// The chart of loss or error by boosting round.

import { getSeriesColor } from "../lib/colors.js";
import { formatCount, formatIdentifier } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Chart } from "../widgets/chart.js";

const SERIES_LABELS = {
  loss: "On training rows",
  validation_loss: "On held-out rows",
  error: "The round's weighted error",
};

// Longer curves are downsampled: more points than pixels only slow down each update of a live chart.
const MAX_POINTS = 600;

export const describeLearningCurve = (algorithm) =>
  `${algorithm === "auto" ? "Of its first boosting member." : "Each round adds an estimator."} Lower is better.`;

export function LearningCurve({ curve }) {
  const metricNames = Object.keys(curve[0]).filter((name) => name !== "round");
  const stride = Math.ceil(curve.length / MAX_POINTS);
  const sampledPoints = curve.filter((_, index) => index % stride === 0 || index === curve.length - 1);
  const lines = metricNames.map((name, index) => ({
    label: SERIES_LABELS[name] ?? formatIdentifier(name),
    kind: curve.length > 20 ? "line" : "lineWithPoints",
    color: getSeriesColor(index),
    points: sampledPoints.map((point) => ({ x: point.round, y: point[name] })),
  }));
  const x = { title: "Round", integerTicks: true, format: formatCount, min: 0, max: curve.at(-1).round };
  return html`<${Chart}
    label="Learning curve"
    series=${lines}
    x=${x}
    y=${{ title: formatIdentifier(metricNames[0]) }}
  />`;
}
