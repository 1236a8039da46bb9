// A model's Trees tab, which shows any estimator of the model or of its members.

import { buildPath } from "../lib/api.js";
import { createClassColorScale } from "../lib/colors.js";
import { formatNumber, formatPercent } from "../lib/format.js";
import { useApiData } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { Card, Field } from "../widgets/layout.js";
import { Select } from "../widgets/select.js";
import { AsyncContent } from "../widgets/states.js";
import { LinearTerms } from "./linear-terms.js";
import { TreeBrowser, useBreadcrumbs } from "./tree-browser.js";
import { TreeSelect, getMemberKey } from "./tree-select.js";

export function TreesTab({ model }) {
  return html`
    <${Card} title="Inside an estimator">
      <div class="estimator-browser"><${EstimatorBrowser} model=${model} member=${[]} /></div>
    <//>
  `;
}

/** Selects an estimator of the ensemble at the path `member`. Recurses if that estimator is itself a member. */
function EstimatorBrowser({ model, member }) {
  const url = buildPath`/v1/models/${model.model}/estimators`;
  const firstPage = useApiData(url, { member });
  const [requestedIndex, setRequestedIndex] = useState();
  const firstWithTrees = firstPage.data?.items.find(({ n_trees: treeCount }) => treeCount > 0);
  const index = requestedIndex ?? firstWithTrees?.index ?? 0;
  const selectedPage = useApiData(
    firstPage.data && url,
    { member, limit: 1, cursor: index },
    { keepPreviousData: true },
  );

  const renderSelector = ({ items, total }) => {
    if (items.length === total && items.every(({ name }) => name)) {
      const options = items.map((item) => [
        item.index,
        getMemberKey(item, items) === item.name ? item.name : `${item.name} ${item.index}`,
      ]);
      return html`<${Field} label=${member.length ? "Within it" : "Member"}
        ><${Select} options=${options} value=${index} onChange=${setRequestedIndex}
      /><//>`;
    }
    const handleInput = ({ target }) =>
      target.value !== "" && target.checkValidity() && setRequestedIndex(target.valueAsNumber);
    return (
      total > 1 &&
      html`
        <${Field} label="Estimator, 0 to ${total - 1}"
          ><input type="number" min="0" max=${total - 1} defaultValue="0" onInput=${handleInput}
        /><//>
      `
    );
  };
  const renderEstimator = ({ items: [estimator] }) => {
    if (!estimator) return html`<p class="muted full-width">It has no estimators: every row gets the same answer.</p>`;
    if (estimator.kind !== "member")
      return html`<${EstimatorDetails} model=${model} member=${member} estimator=${estimator} />`;
    const key = getMemberKey(estimator, firstPage.data.items);
    return html`<${EstimatorBrowser} key=${key} model=${model} member=${[...member, key]} />`;
  };
  return html`<${AsyncContent} state=${firstPage}
    >${(page) => html`${renderSelector(page)}<${AsyncContent} state=${selectedPage}>${renderEstimator}<//>`}<//
  >`;
}

function EstimatorDetails({ model, member, estimator: { index, kind, weight, error, n_trees: treeCount } }) {
  const [tree, setTree] = useState(0);
  const treeLocation = { model, member, index, tree: Math.min(tree, treeCount - 1) };
  const [breadcrumbs, setBreadcrumbs] = useBreadcrumbs(index, treeLocation.tree);
  return html`
    <${TreeSelect} model=${model} treeCount=${treeCount} value=${treeLocation.tree} onChange=${setTree} />
    ${(weight !== 1 || error != null) && html`<p class="muted estimator-stats">Weight ${formatNumber(weight, 3)}${error != null && ` · weighted error ${formatPercent(error)}`}</p>`}
    <div class="full-width">
      ${
        kind === "trees" &&
        html`<p class="muted">
            A row starts at the left. Thicker branches carried more of the training rows, and a leaf's weight is that of
            the rows in it.
          </p>
          <${TreeBrowser}
            treeLocation=${treeLocation}
            breadcrumbs=${breadcrumbs}
            onNavigate=${setBreadcrumbs}
            getClassColor=${createClassColorScale(model.classes)}
          />`
      }
      ${kind === "linear" && html`<${LinearTerms} treeLocation=${treeLocation} />`}
      ${kind === "neighbors" && html`<p class="muted">This one has no tree. It answers as the most similar training rows do.</p>`}
    </div>
  `;
}
