// Display formatting for numbers, timestamps and identifiers.

import { formatInputValue } from "./json.js";

const MISSING_TEXT = "–";
const INTEGER_FORMAT = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TIMESTAMP_FORMAT = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" });

export const formatCount = (value) => INTEGER_FORMAT.format(value);
export const formatQuantity = (value, singular, plural = `${singular}s`) =>
  `${formatCount(value)} ${value === 1 ? singular : plural}`;
export const formatTimestamp = (isoTimestamp) => TIMESTAMP_FORMAT.format(new Date(isoTimestamp));

/** Rounds to `digits` significant digits. The integer part keeps all its digits, below 1e15. */
export function formatNumber(value, digits = 4) {
  if (value == null) return MISSING_TEXT;
  const magnitude = Math.abs(value);
  if (magnitude && (magnitude < 1e-4 || magnitude >= 1e15)) return value.toExponential(digits - 2);
  if (magnitude >= 1e4 || magnitude >= 10 ** digits) return formatCount(value);
  return String(Number(value.toPrecision(digits)));
}

export const formatSigned = (value, formatMagnitude = (magnitude) => formatNumber(magnitude, 3)) =>
  `${value < 0 ? "−" : "+"}${formatMagnitude(Math.abs(value))}`;

/** A `fraction` that would round to 0% or 100% without being within 1e-9 of it is shown as <0.1% or >99.9%. */
export function formatPercent(fraction) {
  if (fraction == null) return MISSING_TEXT;
  if (fraction > 1e-9 && fraction < 0.0005) return "<0.1%";
  if (fraction < 1 - 1e-9 && fraction >= 0.9995) return ">99.9%";
  return `${Number((100 * fraction).toFixed(1))}%`;
}

export function formatDuration(seconds) {
  if (seconds == null) return MISSING_TEXT;
  if (seconds < 1e-3) return `${formatNumber(seconds * 1e6, 2)} µs`;
  if (seconds < 1) return `${formatNumber(seconds * 1e3, 2)} ms`;
  if (seconds < 120) return `${formatNumber(seconds, 2)} s`;
  return seconds < 7200 ? `${formatCount(seconds / 60)} min` : `${formatNumber(seconds / 3600, 2)} h`;
}

export function formatBytes(byteCount) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(byteCount, 1)) / 3));
  return `${formatNumber(byteCount / 1000 ** power, 3)} ${["B", "kB", "MB", "GB"][power]}`;
}

/** Converts a snake_case API identifier to sentence case: random_forest becomes "Random forest". */
export function formatIdentifier(name) {
  if (name === "adaboost") return "AdaBoost";
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

/** Formats a dataset cell at full precision. */
export function formatCell(value) {
  if (value == null) return "";
  return JSON.isRawJSON(value) ? value.rawJSON.replace(/\.0$/, "") : formatInputValue(value);
}
