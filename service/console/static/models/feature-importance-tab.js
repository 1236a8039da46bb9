// A model's Columns tab: feature importances and partial dependence.

import { PALETTE_SIZE, createClassColorScale, getSeriesColor } from "../lib/colors.js";
import { formatIdentifier, formatNumber, formatPercent } from "../lib/format.js";
import { findMaximum, findMinimum } from "../lib/numbers.js";
import { html, useEffect, useState } from "../lib/preact.js";
import { BarList } from "../widgets/bars.js";
import { Chart } from "../widgets/chart.js";
import { Card } from "../widgets/layout.js";
import { useTruncatedList } from "../widgets/pagination.js";
import { SegmentedControl, Select, toOptions } from "../widgets/select.js";
import { ReportLoader, RowOptionsProvider } from "./report.js";

const IMPORTANCE_METHODS = {
  impurity: ["Split gains", "Each column's share of what the splits gained. It favours columns with many values."],
  permutation: ["Shuffling", "How much worse the model scores when the column is shuffled."],
  shap: ["SHAP", "The mean size of the column's contributions to answers."],
};
const NON_TREE_ALGORITHMS = ["linear", "nearest_neighbors"];

export function FeatureImportanceTab({ model }) {
  return html`<${RowOptionsProvider} model=${model}
    >${(rowOptions) => html`<${FeatureReports} model=${model} rowOptions=${rowOptions} />`}<//
  >`;
}

function FeatureReports({ model, rowOptions }) {
  // Impurity importance is not offered if any member has no trees, because it would ignore that member.
  const members = model.members?.filter(({ kept }) => kept) ?? [model];
  const methods = Object.keys(IMPORTANCE_METHODS).slice(
    members.some(({ algorithm }) => NON_TREE_ALGORITHMS.includes(algorithm)) ? 1 : 0,
  );
  const [method, setMethod] = useState(methods[0]);
  const [feature, setFeature] = useState();
  const featureSelect = html`<${Select}
    label="Column"
    options=${toOptions(model.features)}
    value=${feature}
    onChange=${setFeature}
    placeholder="Choose a column…"
  />`;
  const options = methods.map((name) => [name, IMPORTANCE_METHODS[name][0]]);
  return html`
    <div class="card-grid">
      <${Card} title="Importance" subtitle=${IMPORTANCE_METHODS[method][1]}>
        <${SegmentedControl} label="Method" options=${options} value=${method} onChange=${setMethod} />
        <${ReportLoader}
          key=${method}
          model=${model}
          report="importance"
          options=${{ method, ...(method !== "impurity" && rowOptions) }}
        >
          ${(report) => html`<${ImportanceBars} report=${report} selected=${feature} onSelect=${setFeature} />`}
        <//>
      <//>
      <${Card}
        title="Partial dependence"
        subtitle="The mean answer as one column moves and the rest stay."
        actions=${featureSelect}
      >
        ${
          feature !== undefined &&
          html`
            <${ReportLoader}
              key=${feature}
              model=${model}
              report="partial_dependence"
              options=${{ feature, ...rowOptions }}
            >
              ${(report) => html`<${PartialDependenceChart} model=${model} report=${report} />`}
            <//>
          `
        }
      <//>
    </div>
  `;
}

function ImportanceBars({ report: { items, method, unit }, selected, onSelect }) {
  useEffect(() => onSelect(selected ?? items[0]?.feature), []);
  const { pageItems, controls } = useTruncatedList(items, { pageSize: 15, getName: (item) => item.feature });
  const toBarItem = ({ feature, importance }) => ({
    label: feature,
    value: importance,
    text: method === "impurity" ? formatPercent(importance) : formatNumber(importance, 3),
  });
  return html`
    ${controls}
    <${BarList}
      items=${pageItems.map(toBarItem)}
      maxValue=${items[0]?.importance}
      selected=${selected}
      onSelect=${onSelect}
    />
    ${method !== "impurity" && html`<small>${formatIdentifier(unit)}.</small>`}
  `;
}

function PartialDependenceChart({ model, report: { feature, outputs, items } }) {
  const { type } = model.columns.find(({ name }) => name === feature);
  const isClassifier = model.task === "classification";
  const isContinuous = type === "number" || type === "datetime";
  const gridPoints = isContinuous ? items.filter(({ value }) => value !== null) : items;
  const labels = gridPoints.map(({ value }) => String(value ?? "(missing)"));
  const getX = ({ value }, index) => (type === "datetime" ? Date.parse(value) : isContinuous ? value : labels[index]);

  const allSeries = outputs.map((label, outputIndex) => ({
    label,
    points: gridPoints.map((item, index) => ({ x: getX(item, index), y: item.outputs[outputIndex] })),
  }));
  const computeYRange = ({ points }) => findMaximum(points.map(({ y }) => y)) - findMinimum(points.map(({ y }) => y));
  const largestRangeSeries = allSeries.toSorted((a, b) => computeYRange(b) - computeYRange(a)).slice(0, PALETTE_SIZE);
  const isBinary = isClassifier && outputs.length === 2;
  const visibleSeries = allSeries.filter((line) =>
    isBinary ? line.label === model.positive_class : largestRangeSeries.includes(line),
  );
  const getClassColor = createClassColorScale(model.classes, (label) =>
    visibleSeries.some((line) => line.label === label),
  );
  const lines = visibleSeries.map(({ label, points }, index) => ({
    label: String(label),
    kind: isContinuous ? "lineWithPoints" : "bars",
    color: isClassifier ? getClassColor(label) : getSeriesColor(index),
    points,
  }));

  const formatDate = (time) => new Date(time).toISOString().slice(0, 10);
  const x = {
    title: feature,
    ...(!isContinuous && { labels, offset: true }),
    ...(type === "datetime" && { format: formatDate }),
  };
  const probabilityAxis = {
    title: lines.length > 1 ? "Probability" : `Probability of ${lines[0].label}`,
    min: 0,
    format: formatPercent,
  };
  return html`<${Chart}
    label="Dependence on ${feature}"
    size="tall"
    series=${lines}
    x=${x}
    y=${isClassifier ? probabilityAxis : { title: model.target }}
  />`;
}
