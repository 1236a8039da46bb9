// The home page: the upload form and the list of datasets.

import { formatCount, formatTimestamp } from "../lib/format.js";
import { useDocumentTitle } from "../lib/hooks.js";
import { html } from "../lib/preact.js";
import { buildLink } from "../lib/router.js";
import { Card } from "../widgets/layout.js";
import { usePaginatedList } from "../widgets/pagination.js";
import { AsyncContent } from "../widgets/states.js";
import { Table } from "../widgets/table.js";
import { UploadForm } from "./upload-form.js";

const INTRO_STEPS = [
  ["Bring a table", "See how it was read, and what each column holds."],
  ["Pick a column to predict", "Watch an ensemble of trees learn it."],
  ["See the vote", "Change a row, and follow each tree to its answer."],
];

const COLUMNS = [
  { title: "Name", renderCell: ({ id, name }) => html`<a href=${buildLink(["datasets", id])}>${name}</a>` },
  { title: "Rows", numeric: true, renderCell: (dataset) => formatCount(dataset.n_rows) },
  { title: "Uploaded", numeric: true, renderCell: (dataset) => formatTimestamp(dataset.created) },
];

export function DatasetsPage({ query }) {
  useDocumentTitle("Datasets");
  const datasets = usePaginatedList("/v1/datasets", {}, { itemLabel: "datasets" });
  return html`
    <div class="hero">
      <div class="stack">
        <h1>From a table to an explained prediction</h1>
        <ol class="steps">
          ${INTRO_STEPS.map(([title, text]) => html`<li><b>${title}</b><span class="muted">${text}</span></li>`)}
        </ol>
      </div>
      <${UploadForm} isReupload=${query.has("again")} />
    </div>
    <${Card} title="Datasets" actions=${datasets.pager}>
      <${AsyncContent} state=${datasets}>
        ${({ items }) =>
          items.length
            ? html`<${Table} label="All datasets" columns=${COLUMNS} rows=${items} />`
            : html`<p class="muted">There are none yet. Drop a file above, or take the penguins example.</p>`}
      <//>
    <//>
  `;
}
