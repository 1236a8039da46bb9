// The coefficient table of a linear estimator.

import { buildPath } from "../lib/api.js";
import { PALETTE_SIZE } from "../lib/colors.js";
import { formatSigned } from "../lib/format.js";
import { useApiData } from "../lib/hooks.js";
import { html } from "../lib/preact.js";
import { useTruncatedList } from "../widgets/pagination.js";
import { AsyncContent } from "../widgets/states.js";
import { Table } from "../widgets/table.js";

export function LinearTerms({ treeLocation: { model, member, index } }) {
  const state = useApiData(buildPath`/v1/models/${model.model}/estimators/${index}`, { member });
  return html`<${AsyncContent} state=${state}
    >${({ terms }) => html`<${TermTable} terms=${terms} classes=${model.classes} />`}<//
  >`;
}

function buildTermRows({ feature, slope, categories }) {
  const categoryRows = Object.entries(categories).map(([category, values]) => ({
    name: `${feature} is ${category}`,
    values,
  }));
  return categoryRows.length ? categoryRows : [{ name: `${feature}, for each unit`, values: slope }];
}

function TermTable({ terms, classes }) {
  const rows = terms.flatMap(buildTermRows);
  const { pageItems, controls } = useTruncatedList(rows, { pageSize: 20, itemLabel: "terms" });
  const outputCount = rows[0]?.values.length ?? 0;
  const outputTitles = classes.length ? classes.slice(-outputCount).map((label) => `Toward ${label}`) : ["Adds"];
  const columns = [
    { title: "Term", renderCell: ({ name }) => name },
    ...outputTitles.slice(0, PALETTE_SIZE).map((title, outputIndex) => ({
      title,
      numeric: true,
      renderCell: ({ values }) => formatSigned(values[outputIndex]),
    })),
  ];
  return html`
    <div class="stack">
      <p class="muted">This one is linear: a sum of terms, with no tree.</p>
      ${controls}<${Table} label="Terms" columns=${columns} rows=${pageItems} />
    </div>
  `;
}
