// A model's Details tab: metadata, resolved parameters and export buttons.

import { buildPath, sendRequest } from "../lib/api.js";
import { formatBytes, formatCount, formatIdentifier, formatTimestamp } from "../lib/format.js";
import { useAction, useApiData } from "../lib/hooks.js";
import { formatInputValue } from "../lib/json.js";
import { html } from "../lib/preact.js";
import { buildLink } from "../lib/router.js";
import { Card, DescriptionList, Disclosure } from "../widgets/layout.js";
import { AsyncContent, ErrorMessage } from "../widgets/states.js";

const EXPORT_FORMATS = [
  ["native", "treevote", "Download"],
  ["onnx", "onnx", "Download as ONNX"],
];
const EXPORT_FORMATS_WITH_TRAINING_ROWS = [["native", "treevote", "Download, with training rows"]];

export function DetailsTab({ model }) {
  const exactModel = useApiData(model.job && buildPath`/v1/models/${model.model}`, {}, { exactNumbers: true });
  const download = useAction(async (format, extension) => {
    const query = { format, include_training_rows: model.holds_training_rows };
    const response = await sendRequest("GET", buildPath`/v1/models/${model.model}/export`, { query });
    downloadBlob(await response.blob(), `${model.name}-${model.version}.${extension}`);
  });
  const actions = (model.holds_training_rows ? EXPORT_FORMATS_WITH_TRAINING_ROWS : EXPORT_FORMATS).map(
    ([format, extension, label]) =>
      html`<button disabled=${download.isPending} onClick=${() => download.run(format, extension)}>${label}</button>`,
  );
  const metadata = [
    ["Task", model.task],
    ["Columns", formatCount(model.columns.length)],
    model.classes.length && ["Classes", formatCount(model.classes.length)],
    model.positive_class != null && ["Positive class", String(model.positive_class)],
    model.threshold != null && ["Threshold", model.threshold],
    ["Size", formatBytes(model.n_bytes)],
    ["Made", formatTimestamp(model.created)],
    model.dataset && ["Dataset", html`<a href=${buildLink(["datasets", model.dataset])}>${model.dataset}</a>`],
    model.job && ["Job", html`<a href=${buildLink(["jobs", model.job])}>${model.job}</a>`],
  ];

  return html`
    <${Card}
      title="This version"
      actions=${actions}
      subtitle=${model.holds_training_rows && "Its files hold training rows. Share them as you would the data."}
    >
      <${ErrorMessage} error=${download.error} />
      <${DescriptionList} items=${metadata.filter(Boolean)} />
    <//>
    ${
      model.job &&
      html`
        <${Card} title="Parameters" subtitle="As resolved. A job given these trains the same model.">
          <${AsyncContent} state=${exactModel}>${({ params }) => html`<${ResolvedParameters} params=${params} />`}<//>
        <//>
      `
    }
  `;
}

/** Lists `params`. The parameters of each nested algorithm are in a collapsed section. */
function ResolvedParameters({ params }) {
  const entries = Object.entries(params ?? {});
  const findNestedAlgorithms = (value) => [value].flat().filter((item) => item?.algorithm);
  const simpleEntries = entries.filter(([, value]) => !findNestedAlgorithms(value).length);
  const renderNestedAlgorithm = (name, config) => html`
    <${Disclosure} summary=${html`<code>${name}</code> · ${config.name ?? formatIdentifier(config.algorithm)}`}>
      <${ResolvedParameters} params=${{ algorithm: config.algorithm, ...config.params }} />
    <//>
  `;
  return html`
    <div class="parameters">
      <${DescriptionList}
        items=${simpleEntries.map(([name, value]) => [html`<code>${name}</code>`, formatInputValue(value)])}
      />
    </div>
    ${entries.flatMap(([name, value]) => findNestedAlgorithms(value).map((config) => renderNestedAlgorithm(name, config)))}
  `;
}

function downloadBlob(blob, filename) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  URL.revokeObjectURL(href);
}
