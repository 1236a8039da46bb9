// Colors as CSS values. theme.css defines the Okabe-Ito palette, which is safe for color-blind users.

export const PALETTE_SIZE = 7;
export const NEUTRAL_COLOR = "var(--series-other)";

export const getSeriesColor = (index) =>
  index >= 0 && index < PALETTE_SIZE ? `var(--series-${index})` : NEUTRAL_COLOR;

/**
 * Returns a function from class label to color. Colors follow the order of `classes`. With more than PALETTE_SIZE
 * classes, those with the highest `getPriority(label)` get a color and the rest NEUTRAL_COLOR.
 */
export function createClassColorScale(classes, getPriority = () => 0) {
  const orderedClasses =
    classes.length > PALETTE_SIZE ? classes.toSorted((a, b) => getPriority(b) - getPriority(a)) : classes;
  return (label) => getSeriesColor(orderedClasses.indexOf(label));
}

/** Maps `value` in [-1, 1] to a diverging scale that is gray at 0. */
export function getDivergingColor(value) {
  const strength = Math.round(100 * Math.sqrt(Math.min(1, Math.abs(value) || 0)));
  return `color-mix(in oklab, var(${value < 0 ? "--negative" : "--positive"}) ${strength}%, ${NEUTRAL_COLOR})`;
}
