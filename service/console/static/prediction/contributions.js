// A waterfall chart of the features' contributions (SHAP values), from the base score to the row's score.

import { formatCell, formatNumber, formatPercent, formatQuantity, formatSigned } from "../lib/format.js";
import { getByLabel } from "../lib/labels.js";
import { computeSum, findMaximum, findMinimum } from "../lib/numbers.js";
import { html, useState } from "../lib/preact.js";
import { Card } from "../widgets/layout.js";
import { Select } from "../widgets/select.js";
import { AsyncContent } from "../widgets/states.js";
import { getOutputLabel } from "./prediction-summary.js";
import { computeOutputs, selectScore } from "./scores.js";

const MAX_FEATURES = 10;

export function ContributionsCard({ model, state, votes }) {
  const [selectedClass, setSelectedClass] = useState(null);
  const isClassifier = model.classes.length > 0;
  const label = selectedClass ?? state.data?.prediction;
  const options = [[null, "For the answer"], ...model.classes.map((classLabel) => [classLabel, `For ${classLabel}`])];
  const actions =
    isClassifier &&
    html`<${Select} label="Class" options=${options} value=${selectedClass} onChange=${setSelectedClass} />`;
  const isProbability = isClassifier && votes.link === "identity";

  const renderWaterfall = ({ contributions, row, prediction, probabilities, quantiles }) => {
    const getScaledScore = (scores) => votes.scale * selectScore(model.classes, label, scores);
    const items = Object.entries(contributions.features).map(([name, scores]) => ({
      name,
      detail: Object.hasOwn(row, name) && (row[name] === null ? "missing" : formatCell(row[name])),
      contribution: getScaledScore(scores),
    }));
    // Raw scores are hard to interpret, so the first and last rows also show the output of the link function.
    const baseOutput = selectScore(model.classes, label, computeOutputs(votes, contributions.base));
    const totalDetails = isClassifier
      ? [baseOutput, getByLabel(probabilities, label)].map(formatPercent)
      : [formatNumber(baseOutput), formatNumber(prediction)];
    const approximationNote = !contributions.exact && " How they are shared among the columns is an estimate.";
    const classOutputText = isProbability
      ? `the probability of ${label}`
      : `the score of ${label}, which with the other classes' gives its probability`;
    const outputText = isClassifier ? classOutputText : describeRegressionOutput(model, votes, quantiles);
    return html`
      <${Waterfall}
        base=${getScaledScore(contributions.base)}
        items=${selectLargestContributions(items)}
        totalDetails=${votes.link === "identity" ? [] : totalDetails}
        formatValue=${isProbability ? formatPercent : formatNumber}
      />
      <small>The steps add up to ${outputText}.${approximationNote}</small>
    `;
  };
  return html`
    <${Card} title="Contributions" subtitle="How far each of this row's values moved the answer." actions=${actions}>
      <${AsyncContent} state=${state}>${renderWaterfall}<//>
    <//>
  `;
}

function describeRegressionOutput(model, { link }, quantiles) {
  const levels = Object.keys(quantiles ?? {});
  if (levels.length) return `the quantile ${levels[levels.length >> 1]}`;
  return `the ${link === "exp" ? "logarithm of" : "predicted"} ${getOutputLabel(model)}`;
}

function selectLargestContributions(items) {
  const sortedItems = items.toSorted((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
  const remainingItems = sortedItems.slice(MAX_FEATURES);
  if (remainingItems.length < 2) return sortedItems;
  return [
    ...sortedItems.slice(0, MAX_FEATURES),
    {
      name: formatQuantity(remainingItems.length, "other column"),
      contribution: computeSum(remainingItems.map(({ contribution }) => contribution)),
    },
  ];
}

function Waterfall({ base, items, totalDetails, formatValue }) {
  const totals = [base];
  for (const { contribution } of items) totals.push(totals.at(-1) + contribution);
  const [minimum, maximum] = [findMinimum(totals), findMaximum(totals)];
  const toPercentOffset = (total) => (maximum > minimum ? (100 * (total - minimum)) / (maximum - minimum) : 50);
  const renderRow = (className, name, detail, from, to, text) => html`
    <li class=${className}>
      <span class="name" title=${name}>${name} ${detail && html`<small>${detail}</small>`}</span>
      <span class="range-bar"
        ><span
          style=${{ left: `${toPercentOffset(Math.min(from, to))}%`, width: `${Math.abs(toPercentOffset(to) - toPercentOffset(from))}%` }}
        ></span
      ></span>
      <span class="value">${text}</span>
    </li>
  `;
  const formatMagnitude = formatValue === formatPercent ? formatPercent : undefined;
  return html`
    <ul class="bars waterfall">
      ${renderRow("total", "Before any column", totalDetails[0], base, base, formatValue(base))}
      ${items.map(({ name, detail, contribution }, index) => renderRow(contribution < 0 ? "negative" : "positive", name, detail, totals[index], totals[index + 1], formatSigned(contribution, formatMagnitude)))}
      ${renderRow("total", "This row", totalDetails[1], totals.at(-1), totals.at(-1), formatValue(totals.at(-1)))}
    </ul>
  `;
}
