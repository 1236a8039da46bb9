// The HTTP client for the public API. A failed request throws an ApiError whose message is the problem's `detail`.

import { apiKeyStore, getAuthorizationHeaders, requestApiKey } from "./api-key.js";
import { parseExactJson } from "./json.js";

const NETWORK_ERROR_MESSAGE = "The service did not answer. Check that it is running, and try again.";

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A template tag that URL-encodes each interpolated value, except for colons. */
export function buildPath(strings, ...values) {
  const escaped = values.map((value) => encodeURIComponent(value).replaceAll("%3A", ":"));
  return String.raw({ raw: strings }, ...escaped);
}

/** Appends `query` to `url`. An array repeats its parameter; null and undefined omit it. */
export function appendQuery(url, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((item) => [name, item]));
  return pairs.length ? `${url}?${new URLSearchParams(pairs)}` : url;
}

/** Returns the ApiError for a response. A 401 also clears the stored API key and prompts for another. */
function handleErrorResponse(status, text) {
  if (status === 401) {
    apiKeyStore.clear();
    requestApiKey();
  }
  try {
    return new ApiError(status, JSON.parse(text).detail);
  } catch {
    return new ApiError(status, `The service answered ${status}. Try again shortly.`);
  }
}

export async function sendRequest(method, url, { query, body, signal } = {}) {
  const headers = { ...getAuthorizationHeaders(), ...(body && { "Content-Type": "application/json" }) };
  const options = { method, headers, signal, body: JSON.stringify(body) };
  const response = await fetch(appendQuery(url, query), options).catch(() => {
    throw new ApiError(0, NETWORK_ERROR_MESSAGE);
  });
  if (!response.ok) throw handleErrorResponse(response.status, await response.text());
  return response;
}

/** With `options.exactNumbers`, the response is parsed by `parseExactJson`. */
async function requestJson(method, url, options = {}) {
  const response = await sendRequest(method, url, options);
  return options.exactNumbers ? parseExactJson(await response.text()) : response.json();
}

export const getJson = (url, options) => requestJson("GET", url, options);
export const postJson = (url, body, options) => requestJson("POST", url, { ...options, body });
export const putJson = (url, body) => requestJson("PUT", url, { body });
export const deleteResource = (url) => sendRequest("DELETE", url);

/** Uploads `file` as multipart form data. Uses XMLHttpRequest, because fetch does not report upload progress. */
export function uploadFile(url, file, { query, signal, onProgress }) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    xhr.open("POST", appendQuery(url, query));
    for (const header of Object.entries(getAuthorizationHeaders())) xhr.setRequestHeader(...header);
    xhr.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    xhr.onload = () =>
      xhr.status < 400
        ? resolve(JSON.parse(xhr.responseText))
        : reject(handleErrorResponse(xhr.status, xhr.responseText));
    xhr.onerror = () => reject(new ApiError(0, NETWORK_ERROR_MESSAGE));
    xhr.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => xhr.abort());
    const form = new FormData();
    form.append("file", file);
    xhr.send(form);
  });
}

/** Yields one array of server-sent events per chunk. EventSource cannot send an Authorization header. */
export async function* readEventBatches(url, signal) {
  const response = await sendRequest("GET", url, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (buffer + chunk.value).split("\n\n");
    buffer = blocks.pop();
    const matches = blocks.map((block) => /^event: (\w+)\ndata: ([^\n]*)/.exec(block)).filter(Boolean);
    yield matches.map(([, name, data]) => ({ name, data: JSON.parse(data) }));
  }
}
