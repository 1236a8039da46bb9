// The page of one model version, with its tabs.

import { buildPath } from "../lib/api.js";
import { formatIdentifier, formatQuantity } from "../lib/format.js";
import { useApiData } from "../lib/hooks.js";
import { html } from "../lib/preact.js";
import { buildLink } from "../lib/router.js";
import { PredictionTab } from "../prediction/prediction-tab.js";
import { TreesTab } from "../trees/trees-tab.js";
import { PageHeader, Tabs } from "../widgets/layout.js";
import { AsyncContent } from "../widgets/states.js";
import { DetailsTab } from "./details-tab.js";
import { DiagnosticsTab } from "./diagnostics-tab.js";
import { FeatureImportanceTab } from "./feature-importance-tab.js";
import { MembersTab } from "./members-tab.js";
import { PerformanceTab } from "./performance-tab.js";
import { TrialsCard } from "./trials.js";
import { AliasBadges, VersionsTab } from "./versions.js";

export function ModelPage({ id, tab }) {
  const state = useApiData(buildPath`/v1/models/${id}`);
  const backLink = html`<a class="button" href=${buildLink(["models"])}>See all models</a>`;
  const renderPage = (model) => html`
    <${PageHeader}
      title=${model.model}
      badges=${html`<${AliasBadges} version=${model} />`}
      subtitle="${formatIdentifier(model.algorithm)} · predicts ${model.target} · ${formatQuantity(model.n_estimators, model.members ? "member" : "estimator")}"
    />
    <${Tabs}
      key=${model.model}
      baseSegments=${["models", id]}
      tabs=${listTabs(model)}
      activeName=${tab}
      model=${model}
      onChange=${state.reload}
    />
  `;
  return html`<${AsyncContent} state=${state} errorAction=${backLink}>${renderPage}<//>`;
}

function listTabs(model) {
  return [
    ["try", "Try it", PredictionTab],
    ["performance", "Performance", PerformanceTab],
    model.members && ["members", "Members", MembersTab],
    model.tuning && ["tuning", "Tuning", TuningTab],
    ["columns", "Columns", FeatureImportanceTab],
    ["trees", "Trees", TreesTab],
    ["diagnostics", "Diagnostics", DiagnosticsTab],
    ["versions", "Versions", VersionsTab],
    ["details", "Details", DetailsTab],
  ].filter(Boolean);
}

function TuningTab({ model }) {
  return html`<${TrialsCard} url=${buildPath`/v1/models/${model.model}/trials`} tuning=${model.tuning} />`;
}
