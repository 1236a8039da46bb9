// Form fields generated from JSON Schemas. `values` contains only the fields that the user has set.
// `context` is {definitions, suggestions, algorithms, AlgorithmField, AlgorithmListField}. `suggestions` maps a field
// name to a datalist ID. The last three are provided by algorithm-fields.js, which imports this module.

import { RawJsonInput, formatInputValue } from "../lib/json.js";
import { html, useId } from "../lib/preact.js";
import { renderInlineCode } from "../widgets/inline-code.js";
import { Select } from "../widgets/select.js";
import { copyWithField, isAlgorithmSchema, listAllowedValues, resolveVariants } from "./schema.js";
import { TagInput } from "./tag-input.js";

export function SchemaFields({ schemas, values = {}, onChange, context }) {
  return html`
    <div class="fields">
      ${Object.entries(schemas).map(([name, schema]) => {
        const handleChange = (value) => onChange(copyWithField(values, name, value));
        return html`<${SchemaField}
          key=${name}
          ...${{ name, schema, context }}
          value=${values[name]}
          onChange=${handleChange}
        />`;
      })}
    </div>
  `;
}

function SchemaField(props) {
  const { name, schema, context, value } = props;
  const id = useId();
  const variants = resolveVariants(schema, context.definitions);
  const exampleText = schema.examples && html` For example: <code>${formatInputValue(schema.examples[0])}</code>`;
  const helpText = html`<small id="${id}-help"
    >${renderInlineCode(schema.description ?? variants[0].description)}${exampleText}</small
  >`;
  const group = renderGroup(variants[0], props);
  if (group)
    return html`<fieldset>
      <legend>${name}</legend>
      ${helpText}${group}
    </fieldset>`;
  return html`
    <div class="field ${value === undefined ? "" : "changed"}">
      <label for=${id}><code>${name}</code></label>
      ${renderControl(variants, props, { id, "aria-describedby": `${id}-help`, list: context.suggestions?.[name] })}${helpText}
    </div>
  `;
}

function renderGroup(variant, { schema, value, onChange, context }) {
  const fieldProps = { value: value ?? schema.default, onChange, context };
  if (isAlgorithmSchema(variant)) return html`<${context.AlgorithmField} ...${fieldProps} />`;
  if (variant.items && isAlgorithmSchema(resolveVariants(variant.items, context.definitions)[0]))
    return html`<${context.AlgorithmListField} ...${fieldProps} />`;
  if (!variant.properties) return null;
  const handleChange = (values) => onChange(Object.keys(values).length ? values : undefined);
  return html`<${SchemaFields}
    schemas=${variant.properties}
    values=${value}
    onChange=${handleChange}
    context=${context}
  />`;
}

function renderControl(variants, { schema, value, onChange }, { list, ...attributes }) {
  const defaultText = schema.default == null ? "" : formatInputValue(schema.default);
  const allowedValues = listAllowedValues(variants);
  if (allowedValues) {
    const options = [
      [undefined, defaultText ? `Default: ${defaultText}` : "Default"],
      ...allowedValues.map((option) => [option, formatInputValue(option)]),
    ];
    return html`<${Select} options=${options} value=${value} onChange=${onChange} ...${attributes} />`;
  }
  if (variants.length === 1 && variants[0].items?.type === "string") {
    const suggestions = variants[0].items.enum;
    return html`<${TagInput}
      values=${value}
      onChange=${onChange}
      suggestions=${suggestions}
      list=${list}
      ...${attributes}
    />`;
  }
  const isText = variants.every((variant) => variant.type === "string");
  const handleChange = ({ target: { value: text } }) =>
    onChange(text === "" ? undefined : isText ? text : new RawJsonInput(text));
  return html`
    <input
      value=${formatInputValue(value)}
      placeholder=${defaultText || getPlaceholder(variants)}
      onInput=${handleChange}
      list=${list}
      autocomplete="off"
      ...${attributes}
    />
  `;
}

function getPlaceholder([variant]) {
  return { array: "A JSON list: […]", object: "A JSON object: {…}" }[variant.type] ?? "";
}
