// Conversion of raw scores to model outputs.

import { computeSum, findMaximum } from "../lib/numbers.js";

const LINK_FUNCTIONS = {
  identity: (scores) => scores,
  exp: (scores) => scores.map(Math.exp),
  sigmoid: ([score]) => [1 / (1 + Math.exp(score)), 1 / (1 + Math.exp(-score))],
  softmax(scores) {
    const maxScore = findMaximum(scores);
    const exponentials = scores.map((score) => Math.exp(score - maxScore));
    const total = computeSum(exponentials);
    return exponentials.map((exponential) => exponential / total);
  },
};

/** Applies `scale` and the `link` function to `scores`. Returns class probabilities or regression outputs. */
export const computeOutputs = ({ link, scale }, scores) => LINK_FUNCTIONS[link](scores.map((score) => scale * score));

/** Returns the score of the class `label`. For regression, returns the only score or the middle quantile's. */
export function selectScore(classes, label, scores) {
  if (!classes.length) return scores[scores.length >> 1];
  const classIndex = classes.indexOf(label);
  // A binary model has one score, that of the second class. The first class's score is its negation.
  return scores.length > 1 ? scores[classIndex] : classIndex ? scores[0] : -scores[0];
}
