// A model's Performance tab: metrics, evaluation curves and evaluation on another dataset.

import { buildPath } from "../lib/api.js";
import { useAction, useApiData } from "../lib/hooks.js";
import { runJob } from "../lib/jobs.js";
import { html } from "../lib/preact.js";
import { LearningCurve, describeLearningCurve } from "../training/learning-curve.js";
import { Card, Disclosure } from "../widgets/layout.js";
import { AsyncContent, ErrorMessage, LoadingIndicator, WarningList } from "../widgets/states.js";
import { ClassCurves } from "./class-curves.js";
import { MetricTable, PrimaryMetrics, describeValidation } from "./metrics.js";
import { EvaluationDatasetForm } from "./report.js";
import { ResidualCharts } from "./residuals.js";

export function PerformanceTab({ model }) {
  const evaluation = useAction((rowOptions) => runJob(buildPath`/v1/models/${model.model}/evaluations`, rowOptions));
  const storedCurves = useApiData(model.metrics && buildPath`/v1/models/${model.model}/curves`);
  const { metrics } = evaluation.result ?? model;
  const curves = evaluation.result ? { data: evaluation.result.curves } : storedCurves;
  const positiveClassNote =
    model.positive_class == null ? "" : ` Precision, recall and F1 are those of ${model.positive_class}.`;
  const subtitle = metrics
    ? describeValidation(metrics) + positiveClassNote
    : "It has no score on unseen rows. Score it on a dataset below.";

  return html`
    <${WarningList} warnings=${model.warnings} />
    <${Card} title="Metrics" subtitle=${subtitle}>
      ${metrics && html`<${PrimaryMetrics} metrics=${metrics} />`}
      ${
        (metrics || model.training_metrics) &&
        html`
          <${Disclosure} summary="Every metric"
            ><${MetricTable} metrics=${metrics} trainingMetrics=${model.training_metrics}
          /><//>
        `
      }
      <${Disclosure} summary="Score it on another dataset" open=${!model.metrics}>
        <${EvaluationDatasetForm} model=${model} submitLabel="Score" onSubmit=${evaluation.run} />
        ${evaluation.isPending && html`<${LoadingIndicator}>Scoring…<//>`}
        <${ErrorMessage} error=${evaluation.error} />
      <//>
    <//>
    <${AsyncContent} state=${curves}
      >${(data) => data && html`<${EvaluationCurves} model=${model} curves=${data} />`}<//
    >
  `;
}

function EvaluationCurves({ model, curves }) {
  return html`
    <div class="card-grid">
      ${curves.classes && html`<${ClassCurves} model=${model} curves=${curves} />`}
      ${curves.residuals && html`<${ResidualCharts} residuals=${curves.residuals} target=${model.target} />`}
      ${
        curves.learning_curve?.length > 0 &&
        html`
          <${Card} title="Learning curve" subtitle=${curves.stop_reason ?? describeLearningCurve(model.algorithm)}>
            <${LearningCurve} curve=${curves.learning_curve} />
          <//>
        `
      }
    </div>
  `;
}
