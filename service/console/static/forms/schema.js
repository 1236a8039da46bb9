// Utilities for the JSON Schemas of parameters.

import { useApiData } from "../lib/hooks.js";

export const useOpenApi = () => useApiData("/openapi.json", {}, { exactNumbers: true });

/** Returns the non-null `anyOf` variants of `schema`, with each `$ref` resolved from `definitions`. */
export function resolveVariants(schema, definitions) {
  return (schema.anyOf ?? [schema])
    .map((variant) => (variant.$ref ? definitions[variant.$ref.split("/").at(-1)] : variant))
    .filter((variant) => variant.type !== "null");
}

/** Returns every value that `variants` allow, or undefined if they are not enumerable. */
export function listAllowedValues(variants) {
  const lists = variants.map(
    (variant) => variant.enum ?? (variant.type === "boolean" ? [true, false] : variant.const && [variant.const]),
  );
  return lists.every(Boolean) ? lists.flat() : undefined;
}

export const isAlgorithmSchema = (variant) => Boolean(variant?.properties?.algorithm);

/** Returns a copy of `values` with `name` set to `value`. Undefined fields are omitted, so their defaults apply. */
export function copyWithField(values, name, value) {
  return Object.fromEntries(
    Object.entries({ ...values, [name]: value }).filter(([, fieldValue]) => fieldValue !== undefined),
  );
}
