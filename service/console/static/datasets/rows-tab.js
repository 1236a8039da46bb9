// A dataset's Rows tab, paginated by both rows and columns.

import { buildPath, getJson } from "../lib/api.js";
import { formatCell, formatCount } from "../lib/format.js";
import { useAsyncData } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { Card } from "../widgets/layout.js";
import { Pager, useTruncatedList } from "../widgets/pagination.js";
import { AsyncContent } from "../widgets/states.js";
import { Table } from "../widgets/table.js";

const PAGE_SIZE = 25;

/** Loads `limit` rows from `offset`. Returns a `useAsyncData` state whose data is {offset, items}. */
export function useDatasetRows(datasetId, offset, limit) {
  const loadRows = async (signal) => {
    if (!datasetId) return null;
    const { items } = await getJson(buildPath`/v1/datasets/${datasetId}/rows`, {
      query: { cursor: offset, limit },
      signal,
      exactNumbers: true,
    });
    return { offset, items };
  };
  return useAsyncData(loadRows, [datasetId, offset], { keepPreviousData: true });
}

export function RowsTab({ dataset }) {
  const [offset, setOffset] = useState(0);
  const rows = useDatasetRows(dataset.id, offset, PAGE_SIZE);
  const { pageItems, controls } = useTruncatedList(dataset.columns, { pageSize: 20 });
  const columns = pageItems.map(({ name, type }) => ({
    title: name,
    numeric: type === "number",
    renderCell: (row) => (row[name] === null ? html`<i class="muted">missing</i>` : formatCell(row[name])),
  }));
  const rowNumberColumn = {
    title: "Row",
    renderCell: (_, rowIndex) => html`<span class="muted">${formatCount(rows.data.offset + rowIndex)}</span>`,
  };
  const pager = html`<${Pager}
    itemLabel="rows"
    offset=${offset}
    pageSize=${PAGE_SIZE}
    total=${dataset.n_rows}
    onOffsetChange=${setOffset}
  />`;
  return html`
    <${Card} title="Rows" actions=${pager}>
      ${controls}
      <${AsyncContent} state=${rows}
        >${({ items }) => html`<${Table} label="Cells" columns=${[rowNumberColumn, ...columns]} rows=${items} />`}<//
      >
    <//>
  `;
}
