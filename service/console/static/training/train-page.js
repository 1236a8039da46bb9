// The Train page, which submits a training job. Only the dataset and the target are required.

import { AlgorithmParameters } from "../forms/algorithm-fields.js";
import { buildPath, getJson, postJson } from "../lib/api.js";
import { formatIdentifier, formatQuantity } from "../lib/format.js";
import { useAction, useApiData } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { buildLink, navigateTo } from "../lib/router.js";
import { Badge, Card, Field, PageHeader } from "../widgets/layout.js";
import { Select, buildDatasetOptions, toOptions, useDatasets } from "../widgets/select.js";
import { AsyncContent, EmptyState, ErrorMessage } from "../widgets/states.js";
import { JobOptions } from "./job-options.js";

const TASK_OPTIONS = [
  [undefined, "Decide from the column"],
  ["classification", "Classification"],
  ["regression", "Regression"],
  ["ranking", "Ranking"],
];

export function TrainPage({ id, query }) {
  const datasets = useDatasets();
  const datasetId = id ?? datasets.data?.items[0]?.id;
  const dataset = useApiData(datasetId && buildPath`/v1/datasets/${datasetId}`);
  const algorithms = useApiData("/v1/algorithms", {}, { exactNumbers: true });
  const error = datasets.error ?? dataset.error ?? algorithms.error;
  const reloadAll = () => [datasets, dataset, algorithms].forEach((state) => state.reload());
  const uploadLink = html`<a class="button" href=${buildLink(["datasets"])}>Upload a dataset</a>`;

  if (datasets.data && !datasetId) {
    return html`<${EmptyState} title="There is nothing to train on yet" text="A model learns from a table."
      >${uploadLink}<//
    >`;
  }
  return html`
    <${PageHeader} title="Train a model" subtitle="Pick the column to predict, and go. All the rest has a default." />
    <${AsyncContent}
      state=${{ error, reload: reloadAll, data: datasets.data && algorithms.data && dataset.data }}
      errorAction=${uploadLink}
    >
      ${() => html`
        <${TrainingForm}
          datasets=${datasets.data.items}
          dataset=${dataset.data}
          algorithms=${algorithms.data.items}
          initialTarget=${query.get("target")}
        />
      `}
    <//>
  `;
}

function TrainingForm({ datasets, dataset, algorithms, initialTarget }) {
  const [target, setTarget] = useState(initialTarget);
  const [task, setTask] = useState();
  const [algorithm, setAlgorithm] = useState(algorithms.find((candidate) => candidate.is_default));
  const [params, setParams] = useState({});
  const [options, setOptions] = useState({});
  const training = useAction(async (selectedTask = task) => {
    setTask(selectedTask);
    const name = options.name ?? (await chooseModelName(dataset.name, target));
    const fields = {
      dataset: dataset.id,
      target,
      task: selectedTask,
      name,
      algorithm: algorithm.name,
      params: params[algorithm.name],
    };
    const job = await postJson("/v1/jobs", { ...fields, ...options });
    navigateTo(["jobs", job.id]);
  });
  const targetOptions = toOptions(dataset.columns.map((column) => column.name));
  const column = dataset.columns.find(({ name }) => name === target);
  // Matches the message in service/encoding/targets.py.
  const isTaskAmbiguous = training.error?.message.includes("classes or amounts");

  return html`
    <form class="stack gap-large" onSubmit=${training.handleSubmit}>
      <${Card} title="What to predict">
        <div class="fields">
          <${Field} label="Dataset">
            <${Select}
              options=${buildDatasetOptions(datasets)}
              value=${dataset.id}
              onChange=${(datasetId) => navigateTo(["train", datasetId])}
            />
            <small>${formatQuantity(dataset.n_rows, "row")}, ${formatQuantity(dataset.columns.length, "column")}</small>
          <//>
          <${Field} label="Target">
            <${Select}
              required
              options=${targetOptions}
              value=${target}
              onChange=${setTarget}
              placeholder="Choose a column…"
            />
            <small
              >${column ? `A ${column.type} with ${formatQuantity(column.distinct, "value")}` : "The other columns predict it"}</small
            >
          <//>
          <${Field} label="Task">
            <${Select} options=${TASK_OPTIONS} value=${task} onChange=${setTask} />
            <small>A class, a number or an order</small>
          <//>
        </div>
      <//>
      <${Card} title="How to learn it">
        <${AlgorithmRadioGroup} algorithms=${algorithms} value=${algorithm} onChange=${setAlgorithm} />
        <${AlgorithmParameters}
          algorithm=${algorithm}
          algorithms=${algorithms}
          values=${params[algorithm.name]}
          onChange=${(values) => setParams({ ...params, [algorithm.name]: values })}
        />
        <${JobOptions} dataset=${dataset} values=${options} onChange=${setOptions} />
      <//>
      <div class="action-bar">
        <${ErrorMessage} error=${training.error}>
          ${
            isTaskAmbiguous &&
            html`<button type="button" onClick=${() => training.run("classification")}>As classes</button>
              <button type="button" onClick=${() => training.run("regression")}>As amounts</button>`
          }
        <//>
        ${!training.error && html`<p class="muted">${target ? `${formatIdentifier(algorithm.name)}, to predict ${target}` : "Choose a target above"}</p>`}
        <button class="primary large" disabled=${training.isPending}>Train</button>
      </div>
    </form>
  `;
}

function AlgorithmRadioGroup({ algorithms, value, onChange }) {
  const renderOption = (algorithm) => html`
    <label class="option">
      <input
        type="radio"
        name="algorithm"
        checked=${algorithm.name === value.name}
        onChange=${() => onChange(algorithm)}
      />
      <b
        >${formatIdentifier(algorithm.name)} ${algorithm.is_default && html`<${Badge} variant="success">default<//>`}</b
      >
      <small>${algorithm.summary}</small>
    </label>
  `;
  const sortedAlgorithms = algorithms.toSorted((a, b) => b.is_default - a.is_default);
  return html`<div class="options" role="radiogroup" aria-label="Algorithm">
    ${sortedAlgorithms.map(renderOption)}
  </div>`;
}

/** All versions of a model share one target. If `datasetName` is in use for another, `target` is appended to it. */
async function chooseModelName(datasetName, target) {
  const [newest] = (await getJson("/v1/models", { query: { name: datasetName, limit: 1 } })).items;
  if (!newest || newest.target === target) return datasetName;
  return `${datasetName.slice(0, 63)}-${target.slice(0, 64)}`.replace(/[:@/\\?#%\p{C}]/gu, "_").trim();
}
