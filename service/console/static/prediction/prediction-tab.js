// A model's "Try it" tab: an editable input row and the model's prediction for it.

import { useDatasetRows } from "../datasets/rows-tab.js";
import { buildPath, postJson } from "../lib/api.js";
import { createClassColorScale } from "../lib/colors.js";
import { useApiData, useAsyncData } from "../lib/hooks.js";
import { getByLabel } from "../lib/labels.js";
import { html, useMemo, useState } from "../lib/preact.js";
import { Card } from "../widgets/layout.js";
import { ErrorMessage, LoadingIndicator, WarningList } from "../widgets/states.js";
import { CodeSnippets } from "./code-snippets.js";
import { ContributionsCard } from "./contributions.js";
import { EnsembleVotes } from "./ensemble-votes.js";
import { PredictionSummary } from "./prediction-summary.js";
import { RowForm, listInputColumns } from "./row-form.js";

const DEBOUNCE_OPTIONS = { keepPreviousData: true, debounceMilliseconds: 150 };

export function PredictionTab({ model }) {
  const dataset = useApiData(model.dataset && buildPath`/v1/datasets/${model.dataset}`);
  const [rowIndex, setRowIndex] = useState(0);
  const rows = useDatasetRows(model.dataset, rowIndex, 1);
  const [edits, setEdits] = useState({ sourceRow: null, values: new Map() });
  if ([dataset, rows].some(({ data, error }) => data === undefined && !error)) return html`<${LoadingIndicator} />`;

  // If the model has no dataset, or it was deleted, the form starts empty.
  const sourceRow = rows.data?.items[0];
  const changes = edits.sourceRow === sourceRow ? edits.values : new Map();
  const getValue = (name) =>
    changes.has(name) ? changes.get(name) : sourceRow && Object.hasOwn(sourceRow, name) ? sourceRow[name] : null;
  const row = Object.fromEntries(listInputColumns(model).map(({ name }) => [name, getValue(name)]));

  return html`
    <div class="prediction-tab">
      <${RowForm}
        model=${model}
        dataset=${dataset.data}
        rowIndex=${rows.data?.offset}
        row=${row}
        changes=${changes}
        onEdit=${(name, value) => setEdits({ sourceRow, values: new Map(changes).set(name, value) })}
        onReset=${() => setEdits({ sourceRow: null })}
        onRowChange=${setRowIndex}
      />
      <${PredictionResults}
        model=${model}
        row=${row}
        actualValue=${changes.size ? undefined : sourceRow?.[model.target]}
      />
    </div>
  `;
}

/** Each `query` is a separate request, so that slow or rejected contributions do not delay the votes. */
function usePrediction(model, row, query) {
  const fetchPrediction = async (signal) => {
    if (!query) return null;
    const response = await postJson(buildPath`/v1/models/${model.model}/predict`, { rows: [row] }, { query, signal });
    return { ...response.predictions[0], warnings: response.warnings, row };
  };
  return useAsyncData(fetchPrediction, [row], DEBOUNCE_OPTIONS);
}

function PredictionResults({ model, row, actualValue }) {
  const votesState = usePrediction(model, row, { votes: true });
  const contributionsState = usePrediction(model, row, { contributions: true });
  const intervalState = usePrediction(model, row, model.task === "regression" && model.metrics && { interval: 0.9 });
  const result = votesState.data;
  const getClassColor = useMemo(
    () => createClassColorScale(model.classes, (label) => result && getByLabel(result.probabilities, label)),
    [result],
  );
  const ensembleVotes = useMemo(
    () =>
      result &&
      html`<${EnsembleVotes} result=${result} member=${[]} context=${{ model, getClassColor, row: result.row }} />`,
    [result],
  );
  const getStalenessClass = ({ isLoading, error }) => (error ? "stale" : isLoading ? "pending" : "");

  return html`
    <div class="prediction-results stack gap-large" aria-busy=${votesState.isLoading || contributionsState.isLoading}>
      <${ErrorMessage}
        error=${votesState.error}
        onRetry=${() => [votesState, contributionsState, intervalState].forEach((state) => state.reload())}
      />
      ${!result && !votesState.error && html`<${LoadingIndicator}>Asking the model…<//>`}
      ${
        result &&
        html`
          <div class="prediction-header ${getStalenessClass(votesState)}">
            <${PredictionSummary}
              ...${{ model, result, getClassColor }}
              actualValue=${!votesState.isLoading ? actualValue : undefined}
              interval=${!intervalState.error && intervalState.data?.interval}
            />
          </div>
          <${WarningList} warnings=${result.warnings.map(({ message }) => message)} />
          <div class=${getStalenessClass(votesState)}><${Card} title="The vote">${ensembleVotes}<//></div>
          <div class=${getStalenessClass(contributionsState)}>
            <${ContributionsCard}
              model=${model}
              state=${votesState.error ? { data: contributionsState.data } : contributionsState}
              votes=${result.votes}
            />
          </div>
        `
      }
      <${CodeSnippets} model=${model} row=${row} />
    </div>
  `;
}
