// The Jobs page: all jobs, newest first.

import { formatDuration, formatIdentifier, formatPercent, formatTimestamp } from "../lib/format.js";
import { usePolling } from "../lib/hooks.js";
import { isJobActive } from "../lib/jobs.js";
import { html } from "../lib/preact.js";
import { buildLink } from "../lib/router.js";
import { PageHeader } from "../widgets/layout.js";
import { usePaginatedList } from "../widgets/pagination.js";
import { AsyncContent, EmptyState } from "../widgets/states.js";
import { Table } from "../widgets/table.js";
import { StatusBadge, getJobDurationSeconds, getJobTitle } from "./job-status.js";

const COLUMNS = [
  { title: "Job", renderCell: (job) => html`<a href=${buildLink(["jobs", job.id])}>${getJobTitle(job)}</a>` },
  {
    title: "Status",
    renderCell: (job) =>
      html`<${StatusBadge} status=${job.status} /> ${job.status === "running" && formatPercent(job.progress.fraction)}`,
  },
  { title: "Algorithm", secondary: true, renderCell: (job) => job.algorithm && formatIdentifier(job.algorithm) },
  {
    title: "Model",
    secondary: true,
    renderCell: ({ model }) => model && html`<a href=${buildLink(["models", model])}>${model}</a>`,
  },
  { title: "Took", numeric: true, secondary: true, renderCell: (job) => formatDuration(getJobDurationSeconds(job)) },
  { title: "Submitted", numeric: true, secondary: true, renderCell: (job) => formatTimestamp(job.created) },
];

export function JobsPage() {
  const jobs = usePaginatedList("/v1/jobs", {}, { itemLabel: "jobs" });
  usePolling(jobs, jobs.data?.items.some(isJobActive));
  const trainLink = html`<a class="button primary" href=${buildLink(["train"])}>Train a model</a>`;
  return html`
    <${PageHeader} title="Jobs" subtitle="Training and long reports. They go on when you close this page." />
    <${AsyncContent} state=${jobs}>
      ${({ items }) =>
        items.length
          ? html`<div class="card stack">
              <${Table} label="All jobs" columns=${COLUMNS} rows=${items} />${jobs.pager}
            </div>`
          : html`<${EmptyState} title="No jobs yet" text="Each model that you train is a job.">${trainLink}<//>`}
    <//>
  `;
}
