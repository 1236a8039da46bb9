// Single-selection controls. `options` are [value, label] pairs, and a value can be of any type.

import { useApiData } from "../lib/hooks.js";
import { html } from "../lib/preact.js";

export function Select({ options, value, onChange, placeholder, label, ...attributes }) {
  const selectedIndex = options.findIndex(([option]) => option === value);
  const handleChange = (event) => onChange(options[event.target.value][0]);
  return html`
    <select
      aria-label=${label}
      value=${selectedIndex < 0 ? "" : String(selectedIndex)}
      onChange=${handleChange}
      ...${attributes}
    >
      ${selectedIndex < 0 && html`<option value="" disabled>${placeholder}</option>`}
      ${options.map(([, text], index) => html`<option value=${String(index)}>${text}</option>`)}
    </select>
  `;
}

export function SegmentedControl({ options, value, onChange, label }) {
  return html`
    <div class="segmented-control" role="group" aria-label=${label}>
      ${options.map(
        ([option, text]) =>
          html`<button type="button" aria-pressed=${option === value} onClick=${() => onChange(option)}>
            ${text}
          </button>`,
      )}
    </div>
  `;
}

export const toOptions = (values) => values.map((value) => [value, String(value)]);

/** `datasets` are newest first. Where several share a name, the labels of the older ones include the ID. */
export function buildDatasetOptions(datasets) {
  const newestIdByName = new Map(datasets.toReversed().map(({ id, name }) => [name, id]));
  return datasets.map(({ id, name }) => [id, newestIdByName.get(name) === id ? name : `${name} (${id})`]);
}

export const useDatasets = () => useApiData("/v1/datasets", { limit: 1000 });

export function DatasetSelect(props) {
  const options = buildDatasetOptions(useDatasets().data?.items ?? []);
  return html`<${Select} options=${options} placeholder="Choose a dataset…" ...${props} />`;
}
