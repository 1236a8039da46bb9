// The leaderboard: the models of one dataset and target, ranked by a metric.

import { buildPath, getJson } from "../lib/api.js";
import { formatBytes, formatDuration, formatIdentifier } from "../lib/format.js";
import { useAction, useAsyncData } from "../lib/hooks.js";
import { runJob } from "../lib/jobs.js";
import { findMaximum } from "../lib/numbers.js";
import { html, useState } from "../lib/preact.js";
import { buildLink } from "../lib/router.js";
import { Bar } from "../widgets/bars.js";
import { Badge, Card } from "../widgets/layout.js";
import { usePaginatedList } from "../widgets/pagination.js";
import { Select, toOptions } from "../widgets/select.js";
import { AsyncContent, EmptyState, ErrorMessage, WarningList } from "../widgets/states.js";
import { Table } from "../widgets/table.js";
import { formatMetric, getMetricLabel, listMetricNames } from "./metrics.js";

/** `dataset` is a dataset ID. `children` are extra controls for the card header. */
export function Leaderboard({ dataset, children }) {
  const targets = useAsyncData((signal) => fetchTargets(dataset, signal), [dataset]);
  const [selectedTarget, setSelectedTarget] = useState();
  const renderLeaderboard = (targetNames) => {
    const target = selectedTarget ?? targetNames[0];
    const targetSelect = html`<${Select}
      label="Target"
      options=${toOptions(targetNames)}
      value=${target}
      onChange=${setSelectedTarget}
    />`;
    return html`<${LeaderboardCard} key=${target} dataset=${dataset} target=${target}
      >${children}${targetNames.length > 1 && targetSelect}<//
    >`;
  };
  const emptyState = html`
    <${EmptyState} title="No model has learnt from this dataset" text="Train two or more, and they are ranked here.">
      ${children}<a class="button" href=${buildLink(["train", dataset])}>Train the first</a>
    <//>
  `;
  return html`<${AsyncContent} state=${targets}
    >${(targetNames) => (targetNames.length ? renderLeaderboard(targetNames) : emptyState)}<//
  >`;
}

// This warning, from service/reports/leaderboard.py, tells API clients how to refit. The console has a button instead.
const isRefitWarning = (warning) => warning.includes("POST to this address");

async function fetchTargets(dataset, signal) {
  const { items } = await getJson("/v1/models", { query: { dataset, limit: 1000 }, signal });
  return [...new Set(items.map((model) => model.target))];
}

function LeaderboardCard({ dataset, target, children }) {
  const url = buildPath`/v1/datasets/${dataset}/leaderboard`;
  const [metric, setMetric] = useState();
  const entries = usePaginatedList(url, { target, metric }, { itemLabel: "standings" });
  const refit = useAction(() => runJob(url, { target }).then(entries.reload));
  const { data } = entries;
  const metricOptions = listMetricNames(data?.items[0]?.metrics ?? {}).map((name) => [name, getMetricLabel(name)]);
  const subtitle = data?.metric && `Predicting ${target}. ${data.higher_is_better ? "Higher" : "Lower"} is better.`;
  const actions = html`
    ${children}
    ${metricOptions.length > 0 && html`<${Select} label="Metric" options=${metricOptions} value=${metric ?? data.metric} onChange=${setMetric} />`}
  `;

  return html`
    <${Card} title="Leaderboard" subtitle=${subtitle} actions=${actions}>
      <${AsyncContent} state=${entries}>
        ${() => html`<${Table} label="Standings" columns=${buildColumns(data)} rows=${data.items} />${entries.pager}`}
      <//>
      ${
        data?.items.some((entry) => !entry.same_folds) &&
        html`
          <div class="notice">
            <p>Some were scored on other rows than the rest, so their places may be luck.</p>
            <button disabled=${refit.isPending} onClick=${refit.run}>
              ${refit.isPending ? "Scoring…" : "Score all on the same folds"}
            </button>
          </div>
        `
      }
      <${WarningList} warnings=${data?.warnings.filter((warning) => !isRefitWarning(warning))} />
      <${ErrorMessage} error=${refit.error} />
    <//>
  `;
}

function buildColumns({ metric, items }) {
  const maxScore = findMaximum(items.map(({ score }) => score ?? 0));
  const renderScore = ({ score, spread }) => html`
    ${formatMetric(metric, score)}${spread != null && html` <small>± ${formatMetric(metric, spread)}</small>`}
  `;
  const renderValidationMethod = ({ method, same_folds: hasSameFolds }) => html`
    ${formatIdentifier(method ?? "not scored")} ${!hasSameFolds && method && html`<${Badge}>other rows<//>`}
  `;
  return [
    { title: "#", renderCell: ({ rank }) => rank ?? "–" },
    { title: "Model", renderCell: ({ model }) => html`<a href=${buildLink(["models", model])}>${model}</a>` },
    { title: getMetricLabel(metric ?? "score"), numeric: true, renderCell: renderScore },
    {
      title: html`<span class="visually-hidden">As a bar</span>`,
      secondary: true,
      renderCell: ({ score }) => html`<${Bar} fraction=${score / maxScore} />`,
    },
    { title: "Algorithm", renderCell: ({ algorithm }) => formatIdentifier(algorithm) },
    { title: "Scored by", renderCell: renderValidationMethod },
    { title: "To train", numeric: true, renderCell: (entry) => formatDuration(entry.training_seconds) },
    {
      title: "To answer a row",
      numeric: true,
      renderCell: (entry) => formatDuration(entry.latency_microseconds / 1e6),
    },
    { title: "Size", numeric: true, renderCell: (entry) => formatBytes(entry.n_bytes) },
  ];
}
