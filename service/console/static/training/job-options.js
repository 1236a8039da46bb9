// The optional fields of a training request, generated from the OpenAPI document.

import { SchemaFields } from "../forms/schema-fields.js";
import { copyWithField, resolveVariants, useOpenApi } from "../forms/schema.js";
import { html } from "../lib/preact.js";
import { Disclosure } from "../widgets/layout.js";
import { AsyncContent } from "../widgets/states.js";

const FIELDS_WITH_DEDICATED_CONTROLS = ["dataset", "target", "task", "algorithm", "params", "tune"];
const COLUMN_FIELDS = ["features", "ignore", "categorical", "weight", "group", "exposure", "column"];
const SUGGESTIONS = Object.fromEntries(COLUMN_FIELDS.map((name) => [name, "column-names"]));

export function JobOptions(props) {
  return html`
    <${Disclosure} summary="Search for better parameters"
      ><${TrainingSchemaLoader} component=${TuningFields} ...${props}
    /><//>
    <${Disclosure} summary="Name, columns, weights and validation"
      ><${TrainingSchemaLoader} component=${AdvancedFields} ...${props}
    /><//>
  `;
}

function TrainingSchemaLoader({ component: Component, ...props }) {
  return html`
    <${AsyncContent} state=${useOpenApi()}>
      ${({ components: { schemas } }) => html`
        <${Component}
          schemas=${schemas.TrainingRequest.properties}
          context=${{ definitions: schemas, suggestions: SUGGESTIONS }}
          ...${props}
        />
      `}
    <//>
  `;
}

function TuningFields({ schemas, context, values, onChange }) {
  const setTune = (tune) => onChange(copyWithField(values, "tune", tune));
  const [{ properties }] = resolveVariants(schemas.tune, context.definitions);
  return html`
    <label class="row">
      <input
        type="checkbox"
        checked=${Boolean(values.tune)}
        onChange=${({ target }) => setTune(target.checked ? {} : undefined)}
      />
      Try many sets of parameters, and keep the best
    </label>
    ${values.tune && html`<${SchemaFields} schemas=${properties} context=${context} values=${values.tune} onChange=${setTune} />`}
  `;
}

function AdvancedFields({ schemas, dataset, ...props }) {
  const remainingSchemas = Object.entries(schemas).filter(([name]) => !FIELDS_WITH_DEDICATED_CONTROLS.includes(name));
  return html`
    <${SchemaFields} schemas=${Object.fromEntries(remainingSchemas)} ...${props} />
    <datalist id="column-names">${dataset.columns.map(({ name }) => html`<option value=${name} />`)}</datalist>
  `;
}
