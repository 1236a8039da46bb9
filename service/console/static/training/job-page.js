// The page of one job: its progress while it is active, and then its result.

import { buildPath, postJson } from "../lib/api.js";
import { formatDuration, formatIdentifier } from "../lib/format.js";
import { useAction, useApiData } from "../lib/hooks.js";
import { isJobActive } from "../lib/jobs.js";
import { html } from "../lib/preact.js";
import { buildLink } from "../lib/router.js";
import { PrimaryMetrics, describeValidation } from "../models/metrics.js";
import { TrialsCard } from "../models/trials.js";
import { Card, PageHeader } from "../widgets/layout.js";
import { AsyncContent, ErrorMessage, LoadingIndicator, WarningList } from "../widgets/states.js";
import { useJobEvents } from "./job-events.js";
import { StatusBadge, getJobDurationSeconds, getJobTitle } from "./job-status.js";
import { LearningCurve, describeLearningCurve } from "./learning-curve.js";

export function JobPage({ id }) {
  const { job, curve, error } = useJobEvents(id);
  const errorMessage = html`<${ErrorMessage} error=${error}
    ><a class="button" href=${buildLink(["jobs"])}>See all jobs</a><//
  >`;
  if (!job) return error ? errorMessage : html`<${LoadingIndicator} />`;
  const subtitle = job.algorithm && `${formatIdentifier(job.algorithm)} · ${job.task} of ${job.request.target}`;
  const StatusCard = isJobActive(job) ? ActiveJobCard : job.status === "succeeded" ? SucceededJobCard : StoppedJobCard;
  return html`
    <${PageHeader}
      title=${getJobTitle(job)}
      subtitle=${subtitle}
      badges=${html`<span role="status"><${StatusBadge} status=${job.status} /></span>`}
    />
    ${errorMessage}
    <${StatusCard} job=${job} />
    <${WarningList} warnings=${job.warnings.filter((warning) => !isLiveAliasWarning(warning))} />
    ${job.request.tune && html`<${TrialsCard} url=${buildPath`/v1/jobs/${id}/trials`} isLive=${isJobActive(job)} />`}
    ${
      curve.length > 0 &&
      html`
        <${Card} title="Learning curve" subtitle=${describeLearningCurve(job.algorithm)}
          ><${LearningCurve} curve=${curve}
        /><//>
      `
    }
  `;
}

// This warning, from service/models/publishing.py, tells API clients how to set the `live` alias.
// ModelSummary links to the Versions tab instead.
const isLiveAliasWarning = (warning) => warning.includes("/aliases/live");

function ActiveJobCard({ job }) {
  const { fraction, stage, seconds_left: secondsLeft } = job.progress;
  const cancellation = useAction(() => postJson(buildPath`/v1/jobs/${job.id}/cancel`));
  const subtitle =
    job.status === "queued"
      ? "Waiting for a worker. If no other job is running, check that one has been started."
      : `${Math.floor(100 * fraction)}% done${secondsLeft == null ? "" : `, about ${formatDuration(Math.ceil(secondsLeft))} left`}`;
  const cancelButton = html`<button disabled=${cancellation.isPending} onClick=${cancellation.run}>Cancel</button>`;
  return html`
    <${Card} title=${formatIdentifier(stage)} subtitle=${subtitle} actions=${cancelButton}>
      <progress aria-label="Progress" value=${fraction} />
      <${ErrorMessage} error=${cancellation.error} />
    <//>
  `;
}

function SucceededJobCard({ job }) {
  const model = useApiData(job.model && buildPath`/v1/models/${job.model}`);
  const durationText = `It took ${formatDuration(getJobDurationSeconds(job))}.`;
  if (!job.model) {
    const predictionsLink =
      job.kind === "scoring" &&
      html`<a class="button primary" href=${buildLink(["datasets", job.result.dataset])}>See the predictions</a>`;
    return html`<${Card} title="Done" subtitle=${durationText} actions=${predictionsLink}>
      <pre tabindex="0">${JSON.stringify(job.result, null, 2)}</pre>
    <//>`;
  }
  const actions = html`
    <a class="button" href=${buildLink(["models", job.model, "performance"])}>See how good it is</a>
    <a class="button primary" href=${buildLink(["models", job.model])}>Try it</a>
  `;
  return html`
    <${Card} title="${job.model} is ready" subtitle=${durationText} actions=${actions}>
      <${AsyncContent} state=${model}>${(version) => html`<${ModelSummary} model=${version} />`}<//>
    <//>
  `;
}

function ModelSummary({ model }) {
  return html`
    ${model.metrics && html`<${PrimaryMetrics} metrics=${model.metrics} /><small>${describeValidation(model.metrics)}</small>`}
    ${
      !model.aliases.includes("live") &&
      html`
        <div class="notice">
          <p>It is not live: callers of ${model.name} do not get this version yet.</p>
          <a class="button" href=${buildLink(["models", model.model, "versions"])}>Compare versions</a>
        </div>
      `
    }
  `;
}

function StoppedJobCard({ job }) {
  const retrainLink = buildLink(["train", job.request.dataset], { target: job.request.target });
  const actions = job.kind === "training" && html`<a class="button primary" href=${retrainLink}>Train again</a>`;
  return html`
    <${Card} title=${job.error ? "It failed" : "It was cancelled"} subtitle="Nothing was stored." actions=${actions}>
      <${ErrorMessage} error=${job.error && { message: job.error }} />
    <//>
  `;
}
