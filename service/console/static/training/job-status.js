// A job's status badge, title and duration.

import { formatIdentifier } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Badge } from "../widgets/layout.js";

const BADGE_VARIANTS = { succeeded: "success", failed: "danger", running: "running" };

export const StatusBadge = ({ status }) => html`<${Badge} variant=${BADGE_VARIANTS[status]}>${status}<//>`;

export const getJobTitle = (job) => (job.kind === "training" ? `Training ${job.name}` : formatIdentifier(job.kind));

export const getJobDurationSeconds = ({ started, finished }) =>
  started && finished ? (new Date(finished) - new Date(started)) / 1000 : null;
