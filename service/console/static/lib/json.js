// JSON parsing that preserves the source text of numbers. The API reads 1 as a count and 1.0 as a fraction, and an ID
// can exceed 2^53.

export function parseExactJson(text) {
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && source !== String(value) ? JSON.rawJSON(source) : value,
  );
}

/** The text of an input element. It is serialized as JSON if it parses as JSON, and otherwise as a string. */
export class RawJsonInput {
  constructor(text) {
    this.text = text;
  }

  toJSON() {
    try {
      return parseExactJson(this.text);
    } catch {
      return this.text.trim();
    }
  }
}

/** Returns the text that represents `value` in an input element. */
export function formatInputValue(value) {
  if (value instanceof RawJsonInput) return value.text;
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}
