// The entry point: the site header, the API key prompt and the mapping from routes to pages.

import { ApiKeyPrompt } from "./api-key-prompt.js";
import { DatasetPage } from "./datasets/dataset-page.js";
import { DatasetsPage } from "./datasets/datasets-page.js";
import { apiKeyEvents, apiKeyStore, requestApiKey } from "./lib/api-key.js";
import { html, render, useEffect, useErrorBoundary, useRef, useState } from "./lib/preact.js";
import { buildLink, useRoute } from "./lib/router.js";
import { ModelPage } from "./models/model-page.js";
import { ModelsPage } from "./models/models-page.js";
import { JobPage } from "./training/job-page.js";
import { JobsPage } from "./training/jobs-page.js";
import { TrainPage } from "./training/train-page.js";
import { EmptyState, ErrorMessage } from "./widgets/states.js";

const SECTIONS = new Map([
  ["datasets", { label: "Datasets", IndexPage: DatasetsPage, DetailPage: DatasetPage }],
  ["train", { label: "Train", IndexPage: TrainPage, DetailPage: TrainPage }],
  ["jobs", { label: "Jobs", IndexPage: JobsPage, DetailPage: JobPage }],
  ["models", { label: "Models", IndexPage: ModelsPage, DetailPage: ModelPage }],
]);

function App() {
  const { segments, query } = useRoute();
  const [section = "datasets", id, tab] = segments;
  const [needsKey, setNeedsKey] = useState(false);
  const mainRef = useRef();
  const focusMainElement = () => mainRef.current.focus({ preventScroll: true });

  useEffect(() => apiKeyEvents.addEventListener("request", () => setNeedsKey(true)), []);
  useEffect(() => {
    // Move the focus on navigation only. On the first load it stays at the top of the document.
    if (mainRef.current.dataset.visited) focusMainElement();
    mainRef.current.dataset.visited = "true";
    scrollTo(0, 0);
  }, [section, id]);

  return html`
    <button class="skip-link" onClick=${focusMainElement}>Skip to the page</button>
    <${SiteHeader} section=${section} />
    <main ref=${mainRef} tabindex="-1">
      ${
        needsKey
          ? html`<${ApiKeyPrompt} onDone=${() => setNeedsKey(false)} />`
          : html`<${RoutedPage} key=${`${section}/${id}`} section=${section} id=${id} tab=${tab} query=${query} />`
      }
    </main>
  `;
}

function SiteHeader({ section }) {
  return html`
    <header class="site-header">
      <a class="brand" href="#/" aria-label="Treevote"><img src="/console/icon.svg" alt="" /><span>Treevote</span></a>
      <nav aria-label="Sections">
        ${[...SECTIONS].map(
          ([name, { label }]) =>
            html`<a href=${buildLink([name])} aria-current=${name === section && "page"}>${label}</a>`,
        )}
      </nav>
      ${apiKeyStore.get() && html`<button class="text-button" onClick=${requestApiKey}>Key</button>`}
      <a class="api-link" href="/docs">API</a>
    </header>
  `;
}

function RoutedPage({ section, ...routeProps }) {
  const [error, resetError] = useErrorBoundary(console.error);
  if (error) return html`<${ErrorMessage} error=${error} onRetry=${resetError} />`;
  const PageComponent = SECTIONS.get(section)?.[routeProps.id ? "DetailPage" : "IndexPage"];
  if (PageComponent) return html`<${PageComponent} ...${routeProps} />`;
  return html`<${EmptyState} title="There is no such page"><a class="button" href="#/">Go to the datasets</a><//>`;
}

render(html`<${App} />`, document.getElementById("app"));
