// Job status and polling.

import { ApiError, buildPath, getJson, postJson } from "./api.js";

export const isJobActive = (job) => job.status === "queued" || job.status === "running";

/** Submits a job to `url`, long-polls until it ends and returns its result. Throws unless it succeeded. */
export async function runJob(url, body) {
  const query = { wait: 30 };
  let job = await postJson(url, body, { query });
  while (isJobActive(job)) job = await getJson(buildPath`/v1/jobs/${job.id}`, { query });
  if (job.status !== "succeeded") throw new ApiError(0, job.error ?? "The job was cancelled.");
  return job.result;
}
