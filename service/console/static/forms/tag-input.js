// An input for a list of strings, such as column names. A string can contain any character, so there is no delimiter.

import { html, useId } from "../lib/preact.js";

export function TagInput({ values = [], onChange, suggestions, list, ...attributes }) {
  const datalistId = useId();
  const setValues = (newValues) => onChange(newValues.length ? newValues : undefined);
  const addValue = ({ target }) => {
    if (target.value) setValues([...new Set([...values, target.value])]);
    target.value = "";
  };
  const handleKeyDown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    addValue(event);
  };
  const renderChip = (value) => html`
    <button
      type="button"
      class="chip"
      aria-label="Remove ${value}"
      onClick=${() => setValues(values.filter((item) => item !== value))}
    >
      ${value} ×
    </button>
  `;

  return html`
    <input
      placeholder="Type one, then Enter"
      list=${suggestions ? datalistId : list}
      onChange=${addValue}
      onKeyDown=${handleKeyDown}
      ...${attributes}
    />
    ${suggestions && html`<datalist id=${datalistId}>${suggestions.map((item) => html`<option value=${item} />`)}</datalist>`}
    ${values.length > 0 && html`<div class="row">${values.map(renderChip)}</div>`}
  `;
}
