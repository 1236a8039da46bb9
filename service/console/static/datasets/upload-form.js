// The dataset upload form, with its progress bar and parse options.

import { SchemaFields } from "../forms/schema-fields.js";
import { useOpenApi } from "../forms/schema.js";
import { sendRequest, uploadFile } from "../lib/api.js";
import { formatBytes, formatPercent } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { formatInputValue } from "../lib/json.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { navigateTo } from "../lib/router.js";
import { Disclosure } from "../widgets/layout.js";
import { AsyncContent, ErrorMessage } from "../widgets/states.js";

// Retained across pages, so that an incorrectly parsed file can be uploaded again with other options.
let lastFile = null;

export function UploadForm({ isReupload }) {
  const [options, setOptions] = useState({});
  const [sentFraction, setSentFraction] = useState(0);
  const abortControllerRef = useRef();
  const isMountedRef = useRef(true);
  useEffect(() => () => (isMountedRef.current = false), []);

  const upload = useAction(async (file) => {
    lastFile = file;
    abortControllerRef.current = new AbortController();
    setSentFraction(0);
    const toQueryValue = (value) => (Array.isArray(value) ? value : formatInputValue(value));
    const query = Object.fromEntries(Object.entries(options).map(([name, value]) => [name, toQueryValue(value)]));
    const dataset = await uploadFile("/v1/datasets", file, {
      query,
      signal: abortControllerRef.current.signal,
      onProgress: setSentFraction,
    });
    if (isMountedRef.current) navigateTo(["datasets", dataset.id]);
  });
  const exampleUpload = useAction(async () => {
    const response = await sendRequest("GET", "/console/penguins.csv");
    await upload.run(new File([await response.blob()], "penguins.csv"));
  });

  return html`
    <div class="card stack">
      ${
        upload.isPending
          ? html`<${UploadProgress}
              file=${lastFile}
              sentFraction=${sentFraction}
              onCancel=${() => abortControllerRef.current.abort()}
            />`
          : html`<${DropZone} onFile=${upload.run} onExample=${exampleUpload.run} />`
      }
      <${ErrorMessage} error=${upload.error ?? exampleUpload.error} />
      <${Disclosure} summary="Reading options" open=${isReupload}>
        ${lastFile && !upload.isPending && html`<div><button onClick=${() => upload.run(lastFile)}>Send ${lastFile.name} again</button></div>`}
        <${ParseOptions} values=${options} onChange=${setOptions} />
      <//>
    </div>
  `;
}

function DropZone({ onFile, onExample }) {
  const [isDragOver, setIsDragOver] = useState(false);
  const fileInputRef = useRef();
  const handleFiles = ([file]) => file && onFile(file);
  const handleDrag = (event) => {
    event.preventDefault();
    setIsDragOver(event.type === "dragover");
  };
  const handleDrop = (event) => {
    handleDrag(event);
    handleFiles(event.dataTransfer.files);
  };
  return html`
    <div
      class="drop-zone ${isDragOver ? "drag-over" : ""}"
      onDragOver=${handleDrag}
      onDragLeave=${handleDrag}
      onDrop=${handleDrop}
    >
      <h2>Drop a file here</h2>
      <p class="muted">CSV, Excel, Parquet, Arrow or JSON, compressed or not</p>
      <input ref=${fileInputRef} type="file" hidden onChange=${(event) => handleFiles(event.target.files)} />
      <div class="row">
        <button class="primary" onClick=${() => fileInputRef.current.click()}>Choose a file</button>
        <button onClick=${onExample}>Use the penguins example</button>
      </div>
      <small>Penguin data by Kristen Gorman and the Palmer Station LTER (CC0)</small>
    </div>
  `;
}

function UploadProgress({ file, sentFraction, onCancel }) {
  const isSent = sentFraction >= 1;
  return html`
    <div class="drop-zone">
      <h2>${file.name}</h2>
      ${isSent ? html`<progress key="reading" aria-label="Reading" />` : html`<progress aria-label="Upload" value=${sentFraction} />`}
      <p class="muted" role="status">
        ${isSent ? "Reading the table…" : `${formatPercent(sentFraction)} of ${formatBytes(file.size)} sent`}
      </p>
      ${!isSent && html`<button onClick=${onCancel}>Cancel</button>`}
    </div>
  `;
}

function ParseOptions(props) {
  return html`
    <${AsyncContent} state=${useOpenApi()}>
      ${({ paths, components }) => {
        const schemas = Object.fromEntries(
          paths["/v1/datasets"].post.parameters.map(({ name, schema }) => [name, schema]),
        );
        return html`<${SchemaFields} schemas=${schemas} context=${{ definitions: components.schemas }} ...${props} />`;
      }}
    <//>
  `;
}
