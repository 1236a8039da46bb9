// The page of one dataset: its parse options and warnings, and tabs for its columns, rows and leaderboard.

import { buildPath, deleteResource } from "../lib/api.js";
import { formatIdentifier, formatQuantity, formatTimestamp } from "../lib/format.js";
import { useAction, useApiData } from "../lib/hooks.js";
import { html } from "../lib/preact.js";
import { buildLink, navigateTo } from "../lib/router.js";
import { Leaderboard } from "../models/leaderboard.js";
import { DescriptionList, PageHeader, Tabs } from "../widgets/layout.js";
import { AsyncContent, ErrorMessage, WarningList } from "../widgets/states.js";
import { ColumnsTab } from "./columns-tab.js";
import { RowsTab } from "./rows-tab.js";

const TABS = [
  ["columns", "Columns", ColumnsTab],
  ["rows", "Rows", RowsTab],
  ["leaderboard", "Leaderboard", ({ dataset }) => html`<${Leaderboard} dataset=${dataset.id} />`],
];
const SEPARATOR_NAMES = { ",": "comma", ".": "point", ";": "semicolon", "\t": "tab", " ": "space" };

export function DatasetPage({ id, tab }) {
  const backLink = html`<a class="button" href=${buildLink(["datasets"])}>See all datasets</a>`;
  return html`
    <${AsyncContent} state=${useApiData(buildPath`/v1/datasets/${id}`)} errorAction=${backLink}>
      ${(dataset) => html`<${DatasetDetails} dataset=${dataset} tab=${tab} />`}
    <//>
  `;
}

function DatasetDetails({ dataset, tab }) {
  const deletion = useAction(async () => {
    if (!confirm(`Delete the dataset ${dataset.name}? Its models stay.`)) return;
    await deleteResource(buildPath`/v1/datasets/${dataset.id}`);
    navigateTo(["datasets"]);
  });
  const sizeText = `${formatQuantity(dataset.n_rows, "row")} · ${formatQuantity(dataset.columns.length, "column")}`;
  return html`
    <${PageHeader} title=${dataset.name} subtitle="${sizeText} · ${formatTimestamp(dataset.created)}">
      <button onClick=${deletion.run}>Delete</button>
      <a class="button primary" href=${buildLink(["train", dataset.id])}>Train a model</a>
    <//>
    <${ErrorMessage} error=${deletion.error} />
    ${dataset.reading && html`<${ParseSummary} reading=${dataset.reading} />`}
    <${WarningList} warnings=${dataset.warnings} />
    <${Tabs} baseSegments=${["datasets", dataset.id]} tabs=${TABS} activeName=${tab} dataset=${dataset} />
  `;
}

function ParseSummary({ reading }) {
  const formatOption = (name, value) =>
    (["delimiter", "decimal"].includes(name) && SEPARATOR_NAMES[value]) || [value].flat().join(", ");
  return html`
    <section class="row space-between" aria-label="How it was read">
      <${DescriptionList}
        items=${Object.entries(reading).map(([name, value]) => [formatIdentifier(name), formatOption(name, value)])}
      />
      <a href=${buildLink(["datasets"], { again: true })}>Read it another way</a>
    </section>
  `;
}
