// A dataset's Columns tab: a card for each column, with its histogram or its most frequent values.

import { formatCount, formatNumber, formatPercent, formatQuantity } from "../lib/format.js";
import { findMaximum } from "../lib/numbers.js";
import { html } from "../lib/preact.js";
import { buildLink } from "../lib/router.js";
import { BarList } from "../widgets/bars.js";
import { Badge } from "../widgets/layout.js";
import { useTruncatedList } from "../widgets/pagination.js";

const MAX_TOP_VALUES = 4;

const formatBound = (value) => (typeof value === "number" ? formatNumber(value) : value.slice(0, 10));

export function ColumnsTab({ dataset }) {
  const { pageItems, controls } = useTruncatedList(dataset.columns, { pageSize: 24 });
  return html`
    ${controls}
    <div class="columns">
      ${pageItems.map((column) => html`<${ColumnCard} key=${column.name} column=${column} dataset=${dataset} />`)}
    </div>
  `;
}

function ColumnCard({ column, dataset }) {
  const missingText = column.missing
    ? `${formatCount(column.missing)} missing (${formatPercent(column.missing / dataset.n_rows)})`
    : "none missing";
  const statistics = [
    formatQuantity(column.distinct, "value"),
    missingText,
    column.infinite && `${formatCount(column.infinite)} infinite`,
  ];
  const trainingLink = buildLink(["train", dataset.id], { target: column.name });
  return html`
    <article class="card column">
      <div class="column-header">
        <h2 title=${column.name}>${column.name}</h2>
        <${Badge}>${column.type}<//>
      </div>
      <small>${statistics.filter(Boolean).join(" · ")}</small>
      <div class="column-chart">
        ${column.histogram && html`<${Histogram} column=${column} />`}
        ${column.top && html`<${BarList} items=${column.top.slice(0, MAX_TOP_VALUES).map(toBarItem)} maxValue=${dataset.n_rows} />`}
      </div>
      ${!["datetime", "time"].includes(column.type) && column.distinct > 1 && html`<a href=${trainingLink} aria-label="Predict this: ${column.name}">Predict this →</a>`}
    </article>
  `;
}

const toBarItem = ({ value, count: rowCount }) => ({
  label: String(value),
  value: rowCount,
  text: formatCount(rowCount),
  color: "var(--series-2)",
});

function Histogram({ column }) {
  const { edges, counts } = column.histogram;
  const maxCount = findMaximum(counts);
  const renderBar = (rowCount, binIndex) => html`
    <span
      title="${formatBound(edges[binIndex])} to ${formatBound(edges[binIndex + 1])}: ${formatQuantity(rowCount, "row")}"
      style=${{ height: `${rowCount && Math.max(3, (100 * rowCount) / maxCount)}%` }}
    ></span>
  `;
  return html`
    <div class="histogram" role="img" aria-label="Histogram of ${column.name}">${counts.map(renderBar)}</div>
    <small class="range">
      <span>${formatBound(column.min)}</span
      >${column.mean != null && html`<span>mean ${formatNumber(column.mean)}</span>`}
      <span>${formatBound(column.max)}</span>
    </small>
  `;
}
