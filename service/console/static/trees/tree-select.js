// Selection of a tree within an estimator, such as a boosting round with one tree per class.

import { html } from "../lib/preact.js";
import { Select } from "../widgets/select.js";

export function TreeSelect({ model, treeCount, ...selectProps }) {
  if (treeCount < 2) return null;
  const getTreeLabel = (tree) =>
    treeCount === model.classes.length ? `The tree for ${model.classes[tree]}` : `Tree ${tree + 1} of ${treeCount}`;
  return html`<${Select}
    label="Tree"
    options=${Array.from({ length: treeCount }, (_, tree) => [tree, getTreeLabel(tree)])}
    ...${selectProps}
  />`;
}

/** Returns a member's key in the API's `member` parameter: its name, or its index if `siblings` share that name. */
export function getMemberKey({ name, index }, siblings) {
  return siblings.filter((sibling) => sibling.name === name).length > 1 ? String(index) : name;
}
