// The card with the predicted value and its class probabilities, interval or quantiles.

import { formatCell, formatNumber, formatPercent } from "../lib/format.js";
import { getByLabel } from "../lib/labels.js";
import { html } from "../lib/preact.js";
import { BarList } from "../widgets/bars.js";
import { DescriptionList, Swatch } from "../widgets/layout.js";

const MAX_CLASSES = 5;

export function formatPrediction(model, prediction) {
  if (model.classes.length) return String(prediction);
  return Array.isArray(prediction)
    ? prediction.map((output) => formatNumber(output)).join(", ")
    : formatNumber(prediction);
}

/** A ranker's output only orders rows; it is not on the scale of `target`. */
export const getOutputLabel = ({ task, target }) => (task === "ranking" ? `ranking score for ${target}` : target);

/** `result` is an item of the response's `predictions`. `actualValue` is the target of an unedited dataset row. */
export function PredictionSummary({ model, result, getClassColor, actualValue, interval }) {
  const isClassifier = model.classes.length > 0;
  const swatch = isClassifier && html`<${Swatch} color=${getClassColor(result.prediction)} />`;
  const intervalItems = [
    interval && ["90% interval", `${formatNumber(interval[0])} to ${formatNumber(interval[1])}`],
    ...Object.entries(result.quantiles ?? {})
      .slice(0, 9)
      .map(([level, value]) => [`Quantile ${level}`, formatNumber(value)]),
  ];
  return html`
    <section class="card prediction-summary" aria-label="The answer">
      <div>
        <small>Predicted ${getOutputLabel(model)}</small>
        <output>${swatch}${formatPrediction(model, result.prediction)}</output>
        ${model.threshold != null && html`<small>${describeThreshold(model)}</small>`}
        <small class="actual-value">${actualValue != null && `The dataset says ${formatCell(actualValue)}`}</small>
      </div>
      ${isClassifier ? html`<${BarList} items=${buildProbabilityBars(model, result, getClassColor)} maxValue=${1} />` : html`<${DescriptionList} items=${intervalItems.filter(Boolean)} />`}
    </section>
  `;
}

const describeThreshold = ({ positive_class, threshold }) =>
  `${positive_class} is predicted from a probability of ${formatPercent(threshold)}.`;

function buildProbabilityBars({ classes }, { probabilities }, getClassColor) {
  const bars = classes.map((label) => {
    const value = getByLabel(probabilities, label);
    return { label: String(label), value, text: formatPercent(value), color: getClassColor(label) };
  });
  return bars.length > MAX_CLASSES ? bars.toSorted((a, b) => b.value - a.value).slice(0, MAX_CLASSES) : bars;
}
