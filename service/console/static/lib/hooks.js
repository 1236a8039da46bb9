// Hooks for asynchronous data, user actions and browser state.

import { appendQuery, getJson } from "./api.js";
import { useEffect, useLayoutEffect, useState } from "./preact.js";

/**
 * Calls `load(signal)` whenever `dependencies` change, and aborts the previous call.
 * Returns {data, error, isLoading, reload}. With `keepPreviousData`, `data` keeps its value when `dependencies` change.
 * `debounceMilliseconds` delays each call once the first has finished.
 */
export function useAsyncData(load, dependencies, { keepPreviousData = false, debounceMilliseconds = 0 } = {}) {
  const [attempt, setAttempt] = useState(0);
  const [result, setResult] = useState({});
  const requestKey = JSON.stringify(dependencies);

  useEffect(() => {
    const controller = new AbortController();
    const storeResult = (dataOrError) =>
      controller.signal.aborted || setResult({ ...dataOrError, requestKey, attempt });
    const runLoad = async () => {
      try {
        storeResult({ data: await load(controller.signal) });
      } catch (error) {
        storeResult({ error });
      }
    };
    const timer = setTimeout(runLoad, result.requestKey ? debounceMilliseconds : 0);
    return () => {
      clearTimeout(timer);
      controller.abort();
    };
  }, [requestKey, attempt]);

  const isCurrent = result.requestKey === requestKey;
  const isLoading = !isCurrent || result.attempt !== attempt;
  return {
    data: isCurrent || keepPreviousData ? result.data : undefined,
    error: isLoading ? undefined : result.error,
    isLoading,
    reload: () => setAttempt((count) => count + 1),
  };
}

/** `useAsyncData` for a GET request. If `url` is null or undefined, no request is sent and `data` is that value. */
export function useApiData(url, query, options = {}) {
  const fullUrl = url && appendQuery(url, query);
  return useAsyncData(
    (signal) => fullUrl && getJson(fullUrl, { signal, exactNumbers: options.exactNumbers }),
    [fullUrl],
    options,
  );
}

/** Tracks an async, user-triggered `action`. Returns {isPending, result, error, run, handleSubmit}. */
export function useAction(action) {
  const [state, setState] = useState({});
  const run = async (...args) => {
    setState({ isPending: true });
    try {
      setState({ result: await action(...args) });
    } catch (error) {
      setState(error.name === "AbortError" ? {} : { error });
    }
  };
  const handleSubmit = (event) => {
    event.preventDefault();
    run();
  };
  return { ...state, run, handleSubmit };
}

/** Reloads a `useAsyncData` state every `intervalMilliseconds` while `isEnabled`. */
export function usePolling(state, isEnabled, intervalMilliseconds = 1500) {
  useEffect(() => {
    if (!isEnabled || state.isLoading) return;
    const timer = setTimeout(state.reload, intervalMilliseconds);
    return () => clearTimeout(timer);
  }, [isEnabled, state.isLoading]);
}

export function useElementWidth(elementRef) {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => contentRect.width && setWidth(contentRect.width));
    observer.observe(elementRef.current);
    return () => observer.disconnect();
  }, []);
  return width;
}

export function useDocumentTitle(title) {
  useEffect(() => {
    document.title = `${title} · Treevote`;
  }, [title]);
}
