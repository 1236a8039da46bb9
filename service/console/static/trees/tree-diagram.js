// A left-to-right diagram of a subtree. The width of an edge is proportional to its child node's cover.

import { formatNumber, formatQuantity } from "../lib/format.js";
import { clampValue, findMaximum } from "../lib/numbers.js";
import { html } from "../lib/preact.js";
import { formatCondition } from "./node-values.js";

// All dimensions are in pixels.
const ROW_HEIGHT = 52;
const COLUMN_GAP = 52;
const MIN_COLUMN_GAP = 40;
// Padding for outlines and shadows.
const MARGIN = 5;
const MIN_NODE_WIDTH = 145;
const MAX_NODE_WIDTH = 200;
const MAX_EDGE_WIDTH = 22;

export const isLeaf = (node) => "leaf" in node;

/** Assigns a grid column and row to each node. Terminal nodes get a row each; a split is centered on its children. */
function computeLayout(nodes) {
  const nodesById = new Map(nodes.map((node) => [node.id, node]));
  const layoutNodes = [];
  let rowCount = 0;
  const visitNode = (node, column, side) => {
    const layoutNode = { node, column, side };
    layoutNodes.push(layoutNode);
    layoutNode.children = nodesById.has(node.left)
      ? ["left", "right"].map((childSide) => visitNode(nodesById.get(node[childSide]), column + 1, childSide))
      : [];
    layoutNode.row = layoutNode.children.length
      ? (layoutNode.children[0].row + layoutNode.children[1].row) / 2
      : rowCount++;
    return layoutNode;
  };
  visitNode(nodes[0], 0);
  return { layoutNodes, rowCount };
}

/** `formatValue` comes from `createValueFormatter`. The optional `isOnPath(node)` highlights a decision path. */
export function TreeDiagram({ nodes, width, formatValue, isOnPath, onOpen }) {
  const { layoutNodes, rowCount } = computeLayout(nodes);
  const columnCount = findMaximum(layoutNodes.map(({ column }) => column)) + 1;
  const availableWidth = width - 2 * MARGIN;
  const nodeWidth = clampValue(
    (availableWidth - COLUMN_GAP * (columnCount - 1)) / columnCount,
    MIN_NODE_WIDTH,
    MAX_NODE_WIDTH,
  );
  const columnStride =
    nodeWidth +
    clampValue((availableWidth - nodeWidth * columnCount) / (columnCount - 1 || 1), MIN_COLUMN_GAP, 3 * COLUMN_GAP);
  const getLeftX = ({ column }) => MARGIN + column * columnStride;
  const getCenterY = ({ row }) => (row + 0.5) * ROW_HEIGHT;
  const getPathClass = (node) => (!isOnPath ? "" : isOnPath(node) ? "on-path" : "off-path");
  const getEdgeWidth = ({ node }) => Math.max(1.5, (MAX_EDGE_WIDTH * node.cover) / nodes[0].cover || 0);

  const renderEdge = (parent, child, childIndex) => {
    const sibling = parent.children[1 - childIndex];
    const [x1, y1] = [getLeftX(parent) + nodeWidth, getCenterY(parent) + (childIndex - 0.5) * getEdgeWidth(sibling)];
    const [x2, y2] = [getLeftX(child), getCenterY(child)];
    const controlX = (x1 + x2) / 2;
    const style = { stroke: formatValue(child.node.value).color, strokeWidth: `${getEdgeWidth(child)}px` };
    const labelY = y2 + (childIndex ? getEdgeWidth(child) / 2 + 12 : -getEdgeWidth(child) / 2 - 4);
    return html`
      <g class=${getPathClass(child.node)}>
        <path d="M${x1} ${y1}C${controlX} ${y1} ${controlX} ${y2} ${x2} ${y2}" style=${style} />
        <text x=${x2 - 4} y=${labelY}>${childIndex ? "no" : "yes"}</text>
      </g>
    `;
  };
  const renderNode = (layoutNode) => {
    const style = { left: `${getLeftX(layoutNode)}px`, top: `${getCenterY(layoutNode)}px`, width: `${nodeWidth}px` };
    return html`<${TreeNode}
      key=${layoutNode.node.id}
      ...${{ layoutNode, style, formatValue, onOpen }}
      pathClass=${getPathClass(layoutNode.node)}
    />`;
  };

  return html`
    <div class="scroll-container" key=${nodes[0].id}>
      <div
        class="tree"
        style=${{ height: `${rowCount * ROW_HEIGHT}px`, width: `${(columnCount - 1) * columnStride + nodeWidth + 2 * MARGIN}px` }}
      >
        <svg aria-hidden="true">
          ${layoutNodes.map((parent) => parent.children.map((child, childIndex) => renderEdge(parent, child, childIndex)))}
        </svg>
        ${layoutNodes.map(renderNode)}
      </div>
    </div>
  `;
}

function TreeNode({ layoutNode: { node, side, children }, style, pathClass, formatValue, onOpen }) {
  const { text, color } = formatValue(node.value);
  const branchLabel = side && html`<span class="visually-hidden">If ${side === "left" ? "yes" : "no"}: </span>`;
  if (isLeaf(node)) {
    return html`
      <div class="node leaf ${pathClass}" style=${{ ...style, "--leaf-color": color }} title=${text}>
        ${branchLabel}<b>${text}</b><small>weight ${formatNumber(node.cover, 3)}</small>
      </div>
    `;
  }
  const title = `${node.condition}\nMissing values: ${node.missing === "left" ? "yes" : "no"}\n${formatQuantity(node.n_leaves, "leaf", "leaves")} below`;
  return html`
    <button class="node ${pathClass}" style=${style} title=${title} onClick=${() => onOpen(node)}>
      ${branchLabel}<small>${node.feature}</small><b>${formatCondition(node)}</b>
      ${!children.length && html`<span class="expand-icon" aria-hidden="true">›</span>`}
    </button>
  `;
}
