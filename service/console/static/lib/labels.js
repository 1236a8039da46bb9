// Class labels, which can be strings, numbers or booleans.

/** Looks up `label` in an object keyed by stringified labels. The service writes "1.0" where JavaScript writes "1". */
export function getByLabel(object, label) {
  if (Object.hasOwn(object, label)) return object[label];
  return object[Object.keys(object).find((key) => Number(key) === label)];
}
