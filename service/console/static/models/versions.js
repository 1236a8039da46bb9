// The version table, and a model's Versions tab, which sets the `live` alias and deletes versions.

import { buildPath, deleteResource, putJson } from "../lib/api.js";
import { formatCount, formatIdentifier, formatTimestamp } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { buildLink, navigateTo } from "../lib/router.js";
import { Badge, Card } from "../widgets/layout.js";
import { usePaginatedList } from "../widgets/pagination.js";
import { AsyncContent, ErrorMessage } from "../widgets/states.js";
import { Table } from "../widgets/table.js";
import { formatMetric, getMetricLabel, listMetricNames } from "./metrics.js";

export function AliasBadges({ version }) {
  return version.aliases.map((alias) => html`<${Badge} variant=${alias === "live" ? "success" : ""}>${alias}<//>`);
}

function renderPrimaryMetric({ metrics }) {
  const [name] = listMetricNames(metrics ?? {});
  return name ? html`<small>${getMetricLabel(name)}</small> ${formatMetric(name, metrics[name])}` : "–";
}

export function VersionTable({ versions, currentReference, renderActions }) {
  const renderVersionLink = (version) =>
    html`<a href=${buildLink(["models", version.model])}>${version.model}</a> <${AliasBadges} version=${version} />`;
  const columns = [
    { title: "Version", renderCell: renderVersionLink },
    { title: "Algorithm", secondary: true, renderCell: ({ algorithm }) => formatIdentifier(algorithm) },
    { title: "Target", secondary: true, renderCell: ({ target }) => target },
    { title: "Score", numeric: true, renderCell: renderPrimaryMetric },
    { title: "Estimators", numeric: true, secondary: true, renderCell: (version) => formatCount(version.n_estimators) },
    { title: "Made", numeric: true, secondary: true, renderCell: ({ created }) => formatTimestamp(created) },
    renderActions && {
      title: html`<span class="visually-hidden">Actions</span>`,
      numeric: true,
      renderCell: renderActions,
    },
  ];
  return html`<${Table}
    label="Versions"
    columns=${columns.filter(Boolean)}
    rows=${versions}
    isHighlighted=${({ model }) => model === currentReference}
  />`;
}

export function VersionsTab({ model, onChange }) {
  const versions = usePaginatedList("/v1/models", { name: model.name }, { itemLabel: "versions" });
  const [requestedVersion, setRequestedVersion] = useState();
  const promotion = useAction(async (version, force) => {
    setRequestedVersion(version);
    const liveAlias = await putJson(buildPath`/v1/models/${model.name}/aliases/live`, { version, force });
    versions.reload();
    onChange();
    return liveAlias;
  });
  const deletion = useAction(async (reference) => {
    if (!confirm(`Delete ${reference} for good?`)) return;
    await deleteResource(buildPath`/v1/models/${reference}`);
    if (reference === model.model) navigateTo(["models"]);
    else versions.reload();
  });
  const renderActions = ({ model: reference, version, aliases }) =>
    html`<div class="actions">
      ${!aliases.includes("live") && html`<button aria-label="Make ${reference} live" onClick=${() => promotion.run(version, false)}>Make live</button>`}
      ${!aliases.length && html`<button class="text-button" aria-label="Delete ${reference}" onClick=${() => deletion.run(reference)}>Delete</button>`}
    </div>`;
  // The error has no code of its own, so it is matched by the message in service/api/routes/models.py.
  const canForce = promotion.error?.status === 409 && promotion.error.message.includes('"force"');

  return html`
    <${Card}
      title="Versions of ${model.name}"
      subtitle="Callers of the bare name get the live version. To roll back, make an older one live."
      actions=${versions.pager}
    >
      ${promotion.result && html`<p class="notice" role="status">${promotion.result.model} is now live.</p>`}
      <${ErrorMessage} error=${promotion.error}>
        ${canForce && html`<button onClick=${() => promotion.run(requestedVersion, true)}>Make it live anyway</button>`}
      <//>
      <${ErrorMessage} error=${deletion.error} />
      <${AsyncContent} state=${versions}
        >${({ items }) => html`<${VersionTable} versions=${items} currentReference=${model.model} renderActions=${renderActions} />`}<//
      >
    <//>
  `;
}
