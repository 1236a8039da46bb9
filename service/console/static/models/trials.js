// The trials of a running or finished hyperparameter search.

import { getJson } from "../lib/api.js";
import { getSeriesColor } from "../lib/colors.js";
import { formatDuration, formatNumber, formatQuantity } from "../lib/format.js";
import { useAsyncData, usePolling } from "../lib/hooks.js";
import { formatInputValue } from "../lib/json.js";
import { html, useState } from "../lib/preact.js";
import { StatusBadge } from "../training/job-status.js";
import { Chart } from "../widgets/chart.js";
import { Badge, Card } from "../widgets/layout.js";
import { Pager } from "../widgets/pagination.js";
import { AsyncContent } from "../widgets/states.js";
import { Table } from "../widgets/table.js";
import { getMetricLabel } from "./metrics.js";

const PAGE_SIZE = 15;

/** `tuning` is the model's search summary, absent on a job's page. With `isLive`, `url` is polled. */
export function TrialsCard({ url, tuning, isLive }) {
  const trials = useAsyncData((signal) => fetchAllTrials(url, signal), [url, isLive], { keepPreviousData: true });
  usePolling(trials, isLive);
  const subtitle = tuning
    ? `${formatQuantity(tuning.n_trials, "trial")}, best first. ${tuning.higher_is_better ? "Higher" : "Lower"} is better. These scores chose the winner, so they flatter it.`
    : "Each trial scores one set of parameters. Those that start badly are pruned.";
  return html`
    <${Card} title="Tuning trials" subtitle=${subtitle}>
      <${AsyncContent} state=${trials}>
        ${(items) =>
          items.length
            ? html`<${TrialScoreChart} trials=${items} tuning=${tuning} /><${TrialTable}
                  trials=${items}
                  tuning=${tuning}
                />`
            : html`<p class="muted">No trial has started.</p>`}
      <//>
    <//>
  `;
}

async function fetchAllTrials(url, signal) {
  const trials = [];
  for (let cursor; cursor !== null;) {
    const page = await getJson(url, { query: { limit: 1000, cursor }, signal });
    trials.push(...page.items);
    cursor = page.next;
  }
  return trials.toSorted((a, b) => a.number - b.number);
}

/** Pruned trials are omitted, because a partial score is not comparable with final scores. */
function TrialScoreChart({ trials, tuning }) {
  const points = trials.filter(({ score }) => score != null).map((trial) => ({ x: trial.number, y: trial.score }));
  if (!points.length) return null;
  const lines = [{ label: "A finished trial", kind: "points", color: getSeriesColor(0), clip: 6, points }];
  if (tuning) {
    const selectBetter = tuning.higher_is_better ? Math.max : Math.min;
    let bestScore = points[0].y;
    const bestScorePoints = points.map(({ x, y }) => ({ x, y: (bestScore = selectBetter(bestScore, y)) }));
    lines.push({ label: "Best so far", stepped: true, color: getSeriesColor(1), points: bestScorePoints });
  }
  const y = { title: getMetricLabel(tuning?.metric ?? "Score") };
  return html`<${Chart}
    label="Score by trial"
    series=${lines}
    x=${{ title: "Trial", integerTicks: true, max: trials.at(-1).number }}
    y=${y}
  />`;
}

function TrialTable({ trials, tuning }) {
  const [offset, setOffset] = useState(0);
  const isBest = (trial) => trial.number === tuning?.best_trial;
  const getSortKey = (trial) =>
    trial.status === "succeeded" ? trial.score * (tuning.higher_is_better ? -1 : 1) : Infinity;
  const sortedTrials = tuning
    ? trials.toSorted((a, b) => isBest(b) - isBest(a) || getSortKey(a) - getSortKey(b))
    : trials.toReversed();
  const parameterNames = [...new Set(trials.flatMap((trial) => Object.keys(trial.params)))];
  const formatParameter = (value) => (typeof value === "number" ? formatNumber(value, 3) : formatInputValue(value));
  const renderScore = (trial) =>
    trial.partial_score == null
      ? formatNumber(trial.score)
      : html`<small>stopped at ${formatNumber(trial.partial_score, 3)}</small>`;
  const columns = [
    {
      title: "Trial",
      renderCell: (trial) => html`${trial.number} ${isBest(trial) && html`<${Badge} variant="success">best<//>`}`,
    },
    { title: getMetricLabel(tuning?.metric ?? "Score"), numeric: true, renderCell: renderScore },
    {
      title: "Status",
      renderCell: ({ status, error }) =>
        html`<${StatusBadge} status=${status} /> ${error && html`<small class="wrapped-text">${error}</small>`}`,
    },
    { title: "Took", numeric: true, renderCell: ({ seconds }) => formatDuration(seconds) },
    trials.some(({ rounds }) => rounds) && { title: "Rounds", numeric: true, renderCell: ({ rounds }) => rounds },
    ...parameterNames.map((name) => ({
      title: html`<code>${name}</code>`,
      numeric: true,
      renderCell: ({ params }) => formatParameter(params[name]),
    })),
  ];
  return html`
    <${Table}
      label="Trials"
      columns=${columns.filter(Boolean)}
      rows=${sortedTrials.slice(offset, offset + PAGE_SIZE)}
      isHighlighted=${isBest}
    />
    <${Pager}
      itemLabel="trials"
      offset=${offset}
      pageSize=${PAGE_SIZE}
      total=${trials.length}
      onOffsetChange=${setOffset}
    />
  `;
}
