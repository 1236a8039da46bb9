// The form that edits the input row, with a control for each input column. An empty control is a missing value.

import { formatCell, formatCount } from "../lib/format.js";
import { RawJsonInput } from "../lib/json.js";
import { html, useId } from "../lib/preact.js";
import { Card } from "../widgets/layout.js";
import { useTruncatedList } from "../widgets/pagination.js";
import { Select, toOptions } from "../widgets/select.js";

const MAX_SELECT_OPTIONS = 40;

export function listInputColumns({ columns, exposure }) {
  const isListed = exposure == null || columns.some(({ name }) => name === exposure);
  return isListed ? columns : [{ name: exposure, type: "number" }, ...columns];
}

export function RowForm({ model, dataset, rowIndex, row, changes, onEdit, onReset, onRowChange }) {
  const { pageItems, controls } = useTruncatedList(listInputColumns(model), { pageSize: 12 });
  const profiles = new Map(dataset?.columns.map((profile) => [profile.name, profile]));
  const subtitle = dataset
    ? `Row ${formatCount(rowIndex)} of ${dataset.name}${changes.size ? ", edited" : ". Change any value."}`
    : "There is no dataset to take a row from. Type values in; a blank is a missing value.";
  const selectRandomRow = () =>
    onRowChange((rowIndex + 1 + Math.floor(Math.random() * (dataset.n_rows - 1))) % dataset.n_rows);

  return html`
    <div class="row-form">
      <${Card} title="The row" subtitle=${subtitle}>
        <div class="row">
          ${dataset && html`<button onClick=${selectRandomRow}>Another row</button>`}
          <button class="text-button" aria-disabled=${!changes.size} onClick=${onReset}>Undo edits</button>
        </div>
        ${controls}
        ${pageItems.map(
          (column) => html`
            <${ColumnField}
              key=${column.name}
              column=${column}
              profile=${profiles.get(column.name)}
              value=${row[column.name]}
              isChanged=${changes.has(column.name)}
              onChange=${(value) => onEdit(column.name, value)}
            />
          `,
        )}
      <//>
    </div>
  `;
}

function ColumnField({ isChanged, ...props }) {
  const id = useId();
  const Control =
    { number: NumberInput, boolean: BooleanInput, category: CategoryInput }[props.column.type] ?? TextInput;
  return html`
    <div class="field ${isChanged ? "changed" : ""}">
      <label for=${id}>${props.column.name}</label><${Control} id=${id} ...${props} />
    </div>
  `;
}

function TextInput({ id, value, onChange, list, parseText = (text) => text }) {
  const handleInput = ({ target }) => onChange(target.value.trim() === "" ? null : parseText(target.value));
  return html`<input
    id=${id}
    value=${formatCell(value)}
    title=${formatCell(value)}
    placeholder="missing"
    list=${list}
    autocomplete="off"
    onInput=${handleInput}
  />`;
}

function NumberInput(props) {
  const { column, profile, value, onChange } = props;
  const textInput = html`<${TextInput} ...${props} parseText=${(text) => new RawJsonInput(text)} />`;
  if (profile?.type !== "number" || !(profile.max > profile.min)) return textInput;
  const { min, max } = profile;
  const decimalStep = 10 ** Math.floor(Math.log10((max - min) / 50));
  const step =
    Number.isInteger(min) && Number.isInteger(max) && profile.distinct <= max - min + 1
      ? Math.max(1, decimalStep)
      : decimalStep;
  return html`
    <div class="slider-field">
      ${textInput}
      <input
        type="range"
        aria-label="Slide ${column.name}"
        min=${Number((Math.floor(min / step) * step).toPrecision(12))}
        max=${Number((Math.ceil(max / step) * step).toPrecision(12))}
        step=${step}
        value=${formatCell(value) || profile.mean}
        onInput=${({ target }) => onChange(target.valueAsNumber)}
      />
    </div>
  `;
}

function BooleanInput({ id, value, onChange }) {
  return html`<${Select}
    id=${id}
    options=${[...toOptions([true, false]), [null, "(missing)"]]}
    value=${value}
    onChange=${onChange}
  />`;
}

function CategoryInput(props) {
  const { id, column, value, onChange } = props;
  const text = value === null ? null : formatCell(value);
  if (column.n_categories > 0 && column.n_categories <= MAX_SELECT_OPTIONS) {
    const options = [...toOptions([...new Set([...column.categories, text ?? []].flat())]), [null, "(missing)"]];
    return html`<${Select} id=${id} options=${options} value=${text} onChange=${onChange} />`;
  }
  const matchingCategories = column.categories.filter((category) =>
    category.toLowerCase().includes(text?.toLowerCase() ?? ""),
  );
  return html`
    <${TextInput} ...${props} list="${id}-categories" />
    <datalist id="${id}-categories">
      ${matchingCategories.slice(0, MAX_SELECT_OPTIONS).map((category) => html`<option value=${category} />`)}
    </datalist>
  `;
}
