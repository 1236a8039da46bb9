// Array reductions. The arrays can be too long to spread into the arguments of Math.max.

export const computeSum = (values) => values.reduce((total, value) => total + value, 0);
export const findMinimum = (values) => values.reduce((minimum, value) => Math.min(minimum, value), Infinity);
export const findMaximum = (values) => values.reduce((maximum, value) => Math.max(maximum, value), -Infinity);
export const findMaximumIndex = (values) =>
  values.reduce((bestIndex, value, index) => (value > values[bestIndex] ? index : bestIndex), 0);
export const clampValue = (value, minimum, maximum) => Math.max(minimum, Math.min(maximum, value));
