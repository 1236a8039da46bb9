// Formatting of tree nodes: split conditions, and values (class probabilities, raw scores or regression outputs).

import { NEUTRAL_COLOR, getDivergingColor } from "../lib/colors.js";
import { formatNumber, formatPercent, formatSigned } from "../lib/format.js";
import { computeSum, findMaximum, findMaximumIndex } from "../lib/numbers.js";

const isDistribution = (value) =>
  value.every((probability) => probability >= 0) && Math.abs(computeSum(value) - 1) < 1e-6;

/**
 * Returns a function from a node value to {text, color}, for the tree at index `tree` within its estimator.
 * For regression, the color scale spans `values` and is centered on `values[0]`.
 */
export function createValueFormatter({ classes, getClassColor, tree, values }) {
  if (!classes.length) {
    const getCenteredValue = (value) => value[value.length >> 1] - values[0][value.length >> 1];
    const maxDeviation = findMaximum(values.map((value) => Math.abs(getCenteredValue(value))));
    return (value) => ({
      text: value.map((output) => formatNumber(output)).join(", "),
      color: getDivergingColor(getCenteredValue(value) / maxDeviation),
    });
  }
  return (value) => {
    if (value.length === classes.length) {
      const bestIndex = findMaximumIndex(value);
      const valueText = isDistribution(value) ? formatPercent(value[bestIndex]) : formatSigned(value[bestIndex]);
      return {
        text: `${classes[bestIndex]} ${value[bestIndex] === 1 ? "" : valueText}`,
        color: getClassColor(classes[bestIndex]),
      };
    }
    const [score] = value;
    if (classes.length === 2) {
      const label = classes[score > 0 ? 1 : 0];
      return { text: `${formatSigned(Math.abs(score))} ${label}`, color: getClassColor(label) };
    }
    return {
      text: `${formatSigned(score)} ${classes[tree]}`,
      color: score > 0 ? getClassColor(classes[tree]) : NEUTRAL_COLOR,
    };
  };
}

const THRESHOLD_PATTERN = /^(<=|>) (-?[\d.]+(?:e[-+]\d+)?)(?= |$)/;
const TIMESTAMP_PATTERN = /^(. \d{4}-\d\d-\d\d)T(?:00:00:00|([\d:.]+))\+00:00/;
// Matches only single-quoted names without escapes. Other sets are displayed unchanged.
const CATEGORY_SET_PATTERN = /^(not )?in \{('[^'\\]*'(?:, '[^'\\]*')*)\}/;

/** Formats a split's `condition` without its `feature` name, with thresholds rounded to 7 significant digits. */
export function formatCondition({ feature, condition }) {
  const isParenthesized = condition.startsWith(`(${feature} `);
  const predicate = isParenthesized ? condition.slice(feature.length + 2, -1) : condition.slice(feature.length + 1);
  return predicate
    .replace(THRESHOLD_PATTERN, (_, operator, threshold) => `${operator} ${formatNumber(Number(threshold), 7)}`)
    .replace(/^<=/, "≤")
    .replace(TIMESTAMP_PATTERN, (_, day, time) => (time ? `${day} ${time}` : day))
    .replace(CATEGORY_SET_PATTERN, (_, negation, quoted) => {
      const names = quoted.slice(1, -1).split("', '");
      if (!negation) return `is ${names.join(" or ")}`;
      return `is not ${names.join(" nor ")}${isParenthesized ? "," : ""}`;
    });
}
