// A model's Diagnostics tab: a card for each section in the report, with the section's `advice` as its subtitle.

import { buildPath } from "../lib/api.js";
import { NEUTRAL_COLOR, getSeriesColor } from "../lib/colors.js";
import { formatCount, formatIdentifier, formatNumber, formatPercent } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { runJob } from "../lib/jobs.js";
import { html } from "../lib/preact.js";
import { BarList } from "../widgets/bars.js";
import { Chart } from "../widgets/chart.js";
import { Card, StatGrid } from "../widgets/layout.js";
import { ErrorMessage, LoadingIndicator } from "../widgets/states.js";
import { getMetricLabel } from "./metrics.js";
import { ReportLoader, RowOptionsProvider } from "./report.js";

const SECTIONS = {
  error_curve: ["Error as estimators are added", ErrorCurveSection],
  members: ["One member against all", MembersSection],
  averaging: ["What averaging removes", AveragingSection],
  majority: ["The majority", MajoritySection],
  adaboost: ["AdaBoost's rounds", AdaBoostSection],
  bag: ["The bag", BagSection],
};

export function DiagnosticsTab({ model }) {
  const renderSections = (report, reload) => html`
    <div class="card-grid">
      ${Object.entries(SECTIONS).map(
        ([name, [title, SectionComponent]]) =>
          report[name] &&
          html`<${Card} title=${title} subtitle=${report[name].advice}
            ><${SectionComponent}
              ...${report[name]}
              errorLabel=${formatIdentifier(getMetricLabel(report.error_measure))}
          /><//>`,
      )}
      ${model.job && html`<${BiasVarianceCard} model=${model} decomposition=${report.bias_variance} onDone=${reload} />`}
    </div>
  `;
  return html`
    <${RowOptionsProvider} model=${model}>
      ${(rowOptions) => html`<${ReportLoader} model=${model} report="diagnostics" options=${rowOptions}>${renderSections}<//>`}
    <//>
  `;
}

/** `items` are [label, value] pairs. The bar at `highlightedIndex`, normally the ensemble's, is colored. */
function ComparisonBars({ items, highlightedIndex, formatValue = (value) => formatNumber(value, 3) }) {
  const toBarItem = ([label, value], index) => ({
    label,
    value,
    text: formatValue(value),
    color: index === highlightedIndex ? getSeriesColor(0) : NEUTRAL_COLOR,
  });
  return html`<${BarList} items=${items.map(toBarItem)} />`;
}

function ErrorCurveSection({ points, errorLabel }) {
  const line = {
    kind: "lineWithPoints",
    color: getSeriesColor(0),
    points: points.map((point) => ({ x: point.n_estimators, y: point.error })),
  };
  const x = { title: "Estimators", integerTicks: true, format: formatCount };
  return html`<${Chart}
    label="Error by the number of estimators"
    series=${[line]}
    x=${x}
    y=${{ title: errorLabel }}
  />`;
}

function MembersSection({ errorLabel, ...section }) {
  const items = [
    ["A typical member", section.member_error],
    ["The best member", section.best_member_error],
    ["The ensemble", section.ensemble_error],
  ];
  return html`
    <h3>${errorLabel}</h3>
    <${ComparisonBars} items=${items} highlightedIndex=${2} />
    <${StatGrid} items=${[["Disagreement between two members", formatNumber(section.disagreement, 3)]]} />
  `;
}

function AveragingSection(section) {
  const items = [
    ["One member", section.member_variance],
    ["The ensemble", section.ensemble_variance],
    ["Endless members", section.floor],
  ];
  return html`
    <h3>Variance of the errors</h3>
    <${ComparisonBars} items=${items} highlightedIndex=${1} />
    <${StatGrid} items=${[["Correlation of members' errors", formatNumber(section.correlation, 2)]]} />
  `;
}

function MajoritySection(section) {
  const items = [
    ["One voter", section.member_error],
    [`These ${formatCount(section.n_voters)} voters`, section.real_error],
    ["If independent", section.independent_error],
  ];
  return html`<h3>Wrong answers</h3>
    <${ComparisonBars} items=${items} highlightedIndex=${1} formatValue=${formatPercent} />`;
}

function AdaBoostSection({ rounds, heaviest_rows: heaviestRows, training_error_bound: errorBound }) {
  const buildSeries = (label, field, index) => ({
    label,
    color: getSeriesColor(index),
    points: rounds.map((round) => ({ x: round.round, y: round[field] })),
  });
  const lines = [
    buildSeries("The round's weighted error", "error", 0),
    errorBound != null && buildSeries("Bound on the training error", "bound", 1),
  ];
  const toBarItem = ({ row, weight }) => ({
    label: `Row ${formatCount(row)}`,
    value: weight,
    text: formatPercent(weight),
  });
  return html`
    <${Chart}
      label="Error by round"
      series=${lines.filter(Boolean)}
      x=${{ title: "Round", integerTicks: true }}
      y=${{ title: "Error", min: 0 }}
    />
    <h3>The heaviest rows, which may be outliers or wrongly labelled</h3>
    <${BarList}
      items=${heaviestRows
        .slice(0, 5)
        .toSorted((a, b) => b.weight - a.weight)
        .map(toBarItem)}
    />
  `;
}

function BagSection(section) {
  return html`<${StatGrid} items=${[["Rows that an estimator leaves out", formatPercent(section.left_out_share)]]} />`;
}

function BiasVarianceCard({ model, decomposition, onDone }) {
  const job = useAction(() =>
    runJob(buildPath`/v1/models/${model.model}/reports`, { report: "bias_variance" }).then(onDone),
  );
  const subtitle =
    decomposition?.advice ??
    "Is the error from a model too simple, or from one too sensitive to its rows? Refits on resampled rows tell.";
  const startControl = job.isPending
    ? html`<${LoadingIndicator}>Refitting…<//>`
    : html`<div><button onClick=${job.run}>Refit and measure</button></div>`;
  return html`
    <${Card} title="Bias and variance" subtitle=${subtitle}>
      ${
        decomposition
          ? html`<${ComparisonBars}
              highlightedIndex=${2}
              items=${[
                ["Bias² and noise", decomposition.bias_squared],
                ["Variance", decomposition.variance],
                ["Squared error", decomposition.error],
              ]}
            />`
          : startControl
      }
      <${ErrorMessage} error=${job.error} />
    <//>
  `;
}
