// Loading of model reports. A report that exceeds the cost limit of a request runs as a job.

import { buildPath } from "../lib/api.js";
import { formatCount } from "../lib/format.js";
import { useAction, useApiData } from "../lib/hooks.js";
import { runJob } from "../lib/jobs.js";
import { html, useState } from "../lib/preact.js";
import { Card, Field } from "../widgets/layout.js";
import { DatasetSelect, Select, toOptions } from "../widgets/select.js";
import { AsyncContent, ErrorMessage, LoadingIndicator, WarningList } from "../widgets/states.js";

const ROW_SOURCE_LABELS = {
  held_out: "held-out rows",
  out_of_bag: "out-of-bag rows",
  training: "training rows",
  dataset: "rows of the dataset",
};

/** Fetches the report named `report` with `options`, and renders `children(data, reload)`. */
export function ReportLoader({ model, report, options, children }) {
  const state = useApiData(buildPath`/v1/models/${model.model}/${report.replace("_", "-")}`, options);
  const job = useAction(() =>
    runJob(buildPath`/v1/models/${model.model}/reports`, { report, ...options }).then(state.reload),
  );

  if (job.isPending) return html`<${LoadingIndicator}>Working it out as a job. It goes on if you leave.<//>`;
  // Matches the message of `check_cost` in service/reports/context.py.
  if (state.error?.status === 409 && state.error.message.includes("/reports")) {
    return html`
      <div class="notice">
        <p>This takes a while for so large a model.</p>
        <button onClick=${job.run}>Work it out as a job</button>
      </div>
      <${ErrorMessage} error=${job.error} />
    `;
  }
  const renderReport = (data) => html`
    <${WarningList} warnings=${data.warnings} />
    ${children(data, state.reload)}
    ${data.n_rows > 0 && html`<small>Measured on ${formatCount(data.n_rows)} ${ROW_SOURCE_LABELS[data.rows]}.</small>`}
  `;
  return html`<${AsyncContent} state=${state} loadingText="Working it out…">${renderReport}<//>`;
}

/** Renders `children(rowOptions)`. An imported model stores no rows, so the user first selects {dataset, target}. */
export function RowOptionsProvider({ model, children }) {
  const [rowOptions, setRowOptions] = useState(model.job ? {} : null);
  if (rowOptions) return children(rowOptions);
  return html`
    <${Card} title="Choose rows to measure on" subtitle="An imported model comes with none.">
      <${EvaluationDatasetForm} model=${model} submitLabel="Use these rows" onSubmit=${setRowOptions} />
    <//>
  `;
}

export function EvaluationDatasetForm({ model, submitLabel, onSubmit }) {
  const [dataset, setDataset] = useState();
  const [target, setTarget] = useState(model.target);
  const columnNames =
    useApiData(dataset && buildPath`/v1/datasets/${dataset}`).data?.columns.map(({ name }) => name) ?? [];
  const handleSubmit = (event) => {
    event.preventDefault();
    onSubmit({ dataset, target });
  };
  return html`
    <form class="row align-end" onSubmit=${handleSubmit}>
      <${Field} label="Dataset"><${DatasetSelect} required value=${dataset} onChange=${setDataset} /><//>
      <${Field} label="Its target">
        <${Select}
          required
          options=${toOptions(columnNames)}
          value=${target}
          onChange=${setTarget}
          placeholder="Choose a column…"
        />
      <//>
      <button>${submitLabel}</button>
    </form>
  `;
}
