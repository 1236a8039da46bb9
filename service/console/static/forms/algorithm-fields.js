// Fields for an algorithm's parameters, which can contain nested algorithms with their own parameters.

import { formatIdentifier } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Disclosure } from "../widgets/layout.js";
import { Select } from "../widgets/select.js";
import { SchemaFields } from "./schema-fields.js";

export function AlgorithmParameters({ algorithm, values, onChange, algorithms }) {
  const overrideCount = Object.keys(values ?? {}).length;
  const context = { algorithms, definitions: algorithm.definitions, AlgorithmField, AlgorithmListField };
  return html`
    <${Disclosure}
      summary="Parameters of ${formatIdentifier(algorithm.name)}${overrideCount ? ` (${overrideCount} set)` : ""}"
    >
      <${SchemaFields}
        key=${algorithm.name}
        schemas=${algorithm.params}
        values=${values}
        onChange=${onChange}
        context=${context}
      />
    <//>
  `;
}

function AlgorithmField({ value, onChange, context: { algorithms }, children }) {
  const options = algorithms.map(({ name }) => [name, formatIdentifier(name)]);
  return html`
    <div class="algorithm-field stack">
      <div class="row">
        <${Select}
          label="Method"
          options=${options}
          value=${value.algorithm}
          onChange=${(algorithm) => onChange({ algorithm })}
        />
        ${children}
      </div>
      <${AlgorithmParameters}
        algorithm=${algorithms.find(({ name }) => name === value.algorithm)}
        algorithms=${algorithms}
        values=${value.params}
        onChange=${(params) => onChange({ ...value, params })}
      />
    </div>
  `;
}

function AlgorithmListField({ value: members, onChange, context }) {
  const renderMember = (value, index) => html`
    <${AlgorithmField}
      value=${value}
      context=${context}
      onChange=${(updatedMember) => onChange(members.with(index, updatedMember))}
    >
      <button type="button" onClick=${() => onChange(members.toSpliced(index, 1))}>Remove</button>
    <//>
  `;
  return html`
    ${members.map(renderMember)}
    <div>
      <button type="button" onClick=${() => onChange([...members, { algorithm: "decision_tree" }])}>
        Add a member
      </button>
    </div>
  `;
}
