// Navigation through a tree of any size, which is fetched and rendered three or four levels at a time.

import { buildPath } from "../lib/api.js";
import { formatQuantity } from "../lib/format.js";
import { useApiData, useElementWidth } from "../lib/hooks.js";
import { html, useRef, useState } from "../lib/preact.js";
import { AsyncContent } from "../widgets/states.js";
import { createValueFormatter } from "./node-values.js";
import { TreeDiagram, isLeaf } from "./tree-diagram.js";

// Container widths in pixels.
const FOUR_LEVEL_MIN_WIDTH = 950;
const SCROLL_HINT_MAX_WIDTH = 520;

/** State: the node IDs from the tree's root to the displayed subtree's root. Resets if `index` or `tree` changes. */
export function useBreadcrumbs(index, tree) {
  const [state, setState] = useState({});
  const breadcrumbs = state.index === index && state.tree === tree ? state.breadcrumbs : [0];
  return [breadcrumbs, (nodeIds) => setState({ index, tree, breadcrumbs: nodeIds })];
}

/** `treeLocation` is {model, member, index, tree}. The nodes of the optional `decisionPath` are highlighted. */
export function TreeBrowser({
  treeLocation: { model, member, index, tree },
  breadcrumbs,
  onNavigate,
  getClassColor,
  decisionPath,
}) {
  const containerRef = useRef();
  const width = useElementWidth(containerRef);
  const levelCount = width < FOUR_LEVEL_MIN_WIDTH ? 3 : 4;
  const query = { member, tree, root: breadcrumbs.at(-1), max_depth: breadcrumbs.length - 1 + levelCount };
  const state = useApiData(width ? buildPath`/v1/models/${model.model}/estimators/${index}` : null, query, {
    keepPreviousData: true,
  });
  const navigateToNode = (nodeIds) => {
    // The clicked button may be unmounted by the next render, which would lose the focus.
    containerRef.current.focus({ preventScroll: true });
    onNavigate(nodeIds);
  };

  const renderTree = (estimator) => {
    const { nodes } = estimator;
    const [subtreeRoot] = nodes;
    const isCurrent = estimator.index === index && subtreeRoot.tree === tree;
    const isOnPath = (node) =>
      isCurrent &&
      (isLeaf(node) ? node.leaf === decisionPath.leaf : decisionPath.steps.some(({ id }) => id === node.id));
    const formatValue = createValueFormatter({
      classes: model.classes,
      getClassColor,
      tree: subtreeRoot.tree,
      values: nodes.map(({ value }) => value),
    });
    const openNode = (node) =>
      state.isLoading || navigateToNode([...breadcrumbs.slice(0, -1), ...findPathToNode(nodes, node)]);
    const sizeText = `${subtreeRoot.depth ? `From depth ${subtreeRoot.depth}: ` : ""}${formatQuantity(subtreeRoot.n_leaves ?? 1, "leaf", "leaves")}.`;
    const hints = [
      sizeText,
      !model.classes.length && nodes.length > 1 && "Blue leads higher, and orange lower.",
      nodes.filter(isLeaf).length < subtreeRoot.n_leaves && "Choose a split to go further down.",
      width < SCROLL_HINT_MAX_WIDTH && nodes.length > 3 && "The drawing scrolls sideways.",
    ];
    return html`
      <div class="row space-between tree-toolbar">
        <small>${hints.filter(Boolean).join(" ")}</small>
        ${
          breadcrumbs.length > 1 &&
          html`
            <div class="row">
              <button onClick=${() => navigateToNode(breadcrumbs.slice(0, -1))}>‹ Up</button>
              <button onClick=${() => navigateToNode([0])}>To the root</button>
            </div>
          `
        }
      </div>
      <${TreeDiagram}
        nodes=${nodes}
        width=${width}
        formatValue=${formatValue}
        isOnPath=${decisionPath && isOnPath}
        onOpen=${openNode}
      />
    `;
  };
  return html`
    <div ref=${containerRef} class="tree-browser" tabindex="-1" aria-busy=${state.isLoading}>
      <${AsyncContent} state=${{ ...state, data: state.data ?? undefined }}>${renderTree}<//>
    </div>
  `;
}

/** Returns the node IDs from `nodes[0]` to `node`. */
function findPathToNode(nodes, node) {
  const parent = nodes.find(({ left, right }) => left === node.id || right === node.id);
  return parent ? [...findPathToNode(nodes, parent), node.id] : [node.id];
}
