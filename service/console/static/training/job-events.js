// A job's status and learning curve, from its server-sent events.

import { buildPath, readEventBatches } from "../lib/api.js";
import { useEffect, useState } from "../lib/preact.js";

const RECONNECT_DELAY_MILLISECONDS = 2000;

/** Returns {job, curve, error}. Reconnects if the stream fails, because a job survives a restart of the service. */
export function useJobEvents(jobId) {
  const [state, setState] = useState({ curve: [] });
  useEffect(() => {
    const controller = new AbortController();
    subscribeToJob(jobId, controller.signal, (change) => setState((previous) => ({ ...previous, ...change })));
    return () => controller.abort();
  }, [jobId]);
  return state;
}

async function subscribeToJob(jobId, signal, updateState) {
  while (!signal.aborted) {
    try {
      if (await readJobEvents(jobId, signal, updateState)) return;
    } catch (error) {
      const isClientError = error.status >= 400 && error.status < 500;
      updateState({
        error: isClientError ? error : { message: "The connection was lost. The job goes on; reconnecting…" },
      });
      if (isClientError) return;
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_DELAY_MILLISECONDS));
  }
}

/** Returns true after the job's "end" event, and false if the stream closes before it. */
async function readJobEvents(jobId, signal, updateState) {
  let curve = [];
  for await (const batch of readEventBatches(buildPath`/v1/jobs/${jobId}/events`, signal)) {
    for (const { name, data } of batch) {
      if (name !== "curve") updateState({ job: data, error: undefined });
      // A round number that does not increase means that a new attempt has restarted the curve.
      else if (data.round <= curve.at(-1)?.round) curve = [data];
      else curve.push(data);
    }
    updateState({ curve: [...curve] });
    if (batch.at(-1)?.name === "end") return true;
  }
  return false;
}
