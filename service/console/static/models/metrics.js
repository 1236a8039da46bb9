// Labels, descriptions and formatting of metrics.

import { formatCount, formatNumber, formatPercent } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { StatGrid } from "../widgets/layout.js";
import { Table } from "../widgets/table.js";

// Metric name -> [label, description, optional formatter], in display order.
const METRICS = {
  accuracy: ["Accuracy", "The share of rows answered rightly", formatPercent],
  log_loss: ["Log loss", "How surprising the truth was to the model; lower is better"],
  roc_auc: ["ROC AUC", "How well it ranks a class above the rest; 0.5 is chance"],
  f1: ["F1", "Precision and recall in one figure"],
  balanced_accuracy: ["Balanced accuracy", "Accuracy, with every class counting the same", formatPercent],
  precision: ["Precision", "How often an answer of the class is right", formatPercent],
  recall: ["Recall", "How much of the class is found", formatPercent],
  average_precision: ["Average precision", "Precision over all thresholds"],
  brier_score: ["Brier score", "The squared error of the probabilities; lower is better"],
  pinball_loss: ["Pinball loss", "The error of the quantiles; lower is better"],
  deviance: ["Deviance", "The error under the model's own loss; lower is better"],
  rmse: ["RMSE", "The typical error, with large ones counting more; lower is better"],
  mae: ["MAE", "The mean size of an error; lower is better"],
  r2: ["R²", "The share of the target's variance that is explained"],
  ndcg: ["NDCG", "How near the top ten are to the ideal order; 1 is perfect"],
  ndcg_exponential: ["NDCG, exponential", "The same, with high grades counting more"],
};

/** A `value` that would round up to 1 is shown as >0.999. */
const formatDecimal = (value) => (value >= 0.9995 && value < 1 - 1e-9 ? ">0.999" : formatNumber(value, 3));

export const listMetricNames = (metrics) => Object.keys(METRICS).filter((name) => name in metrics);
export const getMetricLabel = (name) => METRICS[name]?.[0] ?? name;
export const formatMetric = (name, value) => (METRICS[name]?.[2] ?? formatDecimal)(value);

const VALIDATION_METHOD_DESCRIPTIONS = {
  out_of_bag: "each by the estimators that did not see it",
  cross_validation: "each by a model trained on the other folds",
  holdout: "held out at random",
  time: "the latest, held out",
  dataset: "of another dataset",
};

export const describeValidation = (metrics) =>
  `Measured on ${formatCount(metrics.n_rows)} rows${metrics.reason ? `. ${metrics.reason}` : `, ${VALIDATION_METHOD_DESCRIPTIONS[metrics.method]}.`}`;

export function PrimaryMetrics({ metrics }) {
  const toStatItem = (name) => [
    getMetricLabel(name),
    formatMetric(name, metrics[name]),
    metrics.baseline?.[name] != null &&
      `A constant answer gets ${formatMetric(name, snapToZero(metrics.baseline[name]))}`,
  ];
  return html`<${StatGrid} items=${listMetricNames(metrics).slice(0, 4).map(toStatItem)} />`;
}

/** The baseline's R² is zero up to floating-point error. */
const snapToZero = (value) => (Math.abs(value) < 1e-12 ? 0 : value);

export function MetricTable({ metrics, trainingMetrics }) {
  const buildColumn = (title, values) =>
    values && {
      title,
      numeric: true,
      renderCell: (name) => formatMetric(name, values[name] && snapToZero(values[name])),
    };
  const columns = [
    { title: "Metric", renderCell: (name) => html`<b>${getMetricLabel(name)}</b>` },
    buildColumn("Unseen rows", metrics),
    buildColumn("± over folds", metrics?.fold_spread),
    buildColumn("Training rows", trainingMetrics),
    buildColumn("A constant", metrics?.baseline),
    { title: "Meaning", renderCell: (name) => html`<span class="muted">${METRICS[name][1]}</span>` },
  ];
  return html`<${Table}
    label="Every metric"
    columns=${columns.filter(Boolean)}
    rows=${listMetricNames(metrics ?? trainingMetrics)}
  />`;
}
