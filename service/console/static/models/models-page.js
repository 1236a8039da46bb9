// The Models page: a dataset's leaderboard and the list of all model versions.

import { html, useState } from "../lib/preact.js";
import { buildLink } from "../lib/router.js";
import { Card, PageHeader } from "../widgets/layout.js";
import { usePaginatedList } from "../widgets/pagination.js";
import { Select, buildDatasetOptions, useDatasets } from "../widgets/select.js";
import { AsyncContent, EmptyState } from "../widgets/states.js";
import { Leaderboard } from "./leaderboard.js";
import { VersionTable } from "./versions.js";

export function ModelsPage() {
  const models = usePaginatedList("/v1/models", {}, { itemLabel: "models" });
  const datasets = useDatasets().data?.items ?? [];
  const [selectedDataset, setSelectedDataset] = useState();
  const lastUsedDataset = models.data?.items.find((model) => datasets.some(({ id }) => id === model.dataset))?.dataset;
  const dataset = selectedDataset ?? lastUsedDataset;
  const trainLink = html`<a class="button primary" href=${buildLink(["train"])}>Train a model</a>`;
  const datasetSelect = html`<${Select}
    label="Dataset"
    options=${buildDatasetOptions(datasets)}
    value=${dataset}
    onChange=${setSelectedDataset}
  />`;

  return html`
    <${PageHeader}
      title="Models"
      subtitle="Each training adds a version. Callers of a bare name get the one that is live."
    >
      ${models.data?.items.length > 0 && trainLink}
    <//>
    <${AsyncContent} state=${models}>
      ${({ items }) =>
        items.length
          ? html`
              ${dataset && html`<${Leaderboard} key=${dataset} dataset=${dataset}>${datasetSelect}<//>`}
              <${Card} title="All versions" actions=${models.pager}><${VersionTable} versions=${items} /><//>
            `
          : html`<${EmptyState} title="No models yet" text="Pick a dataset and a column to predict.">${trainLink}<//>`}
    <//>
  `;
}
