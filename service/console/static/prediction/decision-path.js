// The decision path of the input row through one tree of an estimator, as a list of splits and as a diagram.

import { buildPath, postJson } from "../lib/api.js";
import { formatCell, formatNumber, formatQuantity } from "../lib/format.js";
import { useAsyncData } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { createValueFormatter, formatCondition } from "../trees/node-values.js";
import { TreeBrowser, useBreadcrumbs } from "../trees/tree-browser.js";
import { TreeSelect } from "../trees/tree-select.js";
import { Swatch } from "../widgets/layout.js";
import { Pager } from "../widgets/pagination.js";
import { AsyncContent } from "../widgets/states.js";

const STEPS_PER_PAGE = 40;

export function DecisionPath({ estimator: { index }, member, context, prediction }) {
  const fetchPath = async (signal) => {
    const url = buildPath`/v1/models/${context.model.model}/estimators/${index}/path`;
    const { paths } = await postJson(url, { rows: [context.row] }, { query: { member }, signal });
    return { index, trees: paths[0].trees };
  };
  const state = useAsyncData(fetchPath, [index, context.row], { keepPreviousData: true, debounceMilliseconds: 80 });
  return html`
    <div class="stack" aria-busy=${state.isLoading}>
      <${AsyncContent} state=${state}
        >${(data) => html`<${DecisionPathDetails} ...${data} ...${{ member, context, prediction }} />`}<//
      >
    </div>
  `;
}

function DecisionPathDetails({ index, trees, member, context: { model, getClassColor }, prediction }) {
  const [selectedTree, setSelectedTree] = useState();
  const defaultTree = model.classes.length ? Math.max(0, model.classes.indexOf(prediction)) : trees.length >> 1;
  const tree = Math.min(trees.length - 1, selectedTree ?? defaultTree);
  const decisionPath = trees[tree];
  const [breadcrumbs, setBreadcrumbs] = useBreadcrumbs(index, tree);
  const leaf = createValueFormatter({ classes: model.classes, getClassColor, tree, values: [decisionPath.value] })(
    decisionPath.value,
  );
  const showSubtreeAtDepth = (depth) => setBreadcrumbs(decisionPath.steps.slice(0, depth + 1).map(({ id }) => id));
  return html`
    <div class="row space-between">
      <h3>The row's path: ${formatQuantity(decisionPath.steps.length, "split")}</h3>
      <${TreeSelect} model=${model} treeCount=${trees.length} value=${tree} onChange=${setSelectedTree} />
    </div>
    <${PathSteps}
      decisionPath=${decisionPath}
      leafText=${leaf.text}
      color=${model.classes.length > 0 && leaf.color}
      onSelect=${showSubtreeAtDepth}
    />
    <${TreeBrowser}
      treeLocation=${{ model, member, index, tree }}
      breadcrumbs=${breadcrumbs}
      onNavigate=${setBreadcrumbs}
      getClassColor=${getClassColor}
      decisionPath=${decisionPath}
    />
  `;
}

function PathSteps({ decisionPath: { steps, cover }, leafText, color, onSelect }) {
  const [requestedOffset, setOffset] = useState(0);
  const offset = requestedOffset < steps.length ? requestedOffset : 0;
  const formatRowValue = ({ value }) =>
    typeof value === "number" ? formatNumber(value, 7) : formatCell(value ?? "missing");
  const renderStep = (step, stepIndex) => html`
    <li>
      <button
        title="${step.condition}. Click to draw the tree from here."
        onClick=${() => onSelect(offset + stepIndex)}
      >
        <span>${step.feature} <b>${formatCondition(step)}</b></span>
        <small>this row: ${formatRowValue(step)}</small>
      </button>
    </li>
  `;
  return html`
    <ol class="path" aria-label="Path">
      ${steps.slice(offset, offset + STEPS_PER_PAGE).map(renderStep)}
      <li class="path-leaf">
        <span>${color && html`<${Swatch} color=${color} />`} <b>${leafText}</b></span>
        <small>leaf of weight ${formatNumber(cover, 3)}</small>
      </li>
    </ol>
    <${Pager}
      itemLabel="splits"
      offset=${offset}
      pageSize=${STEPS_PER_PAGE}
      total=${steps.length}
      onOffsetChange=${setOffset}
    />
  `;
}
