// Loading, empty, error and warning states.

import { apiKeyStore, requestApiKey } from "../lib/api-key.js";
import { html } from "../lib/preact.js";
import { renderInlineCode } from "./inline-code.js";

export function LoadingIndicator({ children = "Loading…" }) {
  return html`<p class="loading" role="status"><span class="spinner"></span>${children}</p>`;
}

export function EmptyState({ title, text, children }) {
  return html`
    <div class="empty">
      <h2>${title}</h2>
      ${text && html`<p class="muted">${text}</p>`} ${children && html`<div class="row">${children}</div>`}
    </div>
  `;
}

export function ErrorMessage({ error, onRetry, children }) {
  if (!error) return null;
  const isRetryable = !error.status || error.status === 429 || error.status >= 500;
  return html`
    <div class="notice error" role="alert">
      <p>${renderInlineCode(error.message)}</p>
      ${onRetry && isRetryable && html`<button type="button" onClick=${() => onRetry()}>Try again</button>`}
      ${error.status === 403 && apiKeyStore.get() && html`<button type="button" onClick=${requestApiKey}>Use another key</button>`}
      ${children}
    </div>
  `;
}

const MAX_VISIBLE_WARNINGS = 5;

export function WarningList({ warnings, children }) {
  if (!warnings?.length) return null;
  const renderList = (items) =>
    html`<ul>
      ${items.map((warning) => html`<li>${renderInlineCode(warning)}</li>`)}
    </ul>`;
  const collapsedWarnings = warnings.slice(MAX_VISIBLE_WARNINGS);
  return html`
    <div class="notice warning" role="note" aria-label="Warnings">
      <div>
        ${renderList(warnings.slice(0, MAX_VISIBLE_WARNINGS))}
        ${
          collapsedWarnings.length > 0 &&
          html`<details>
            <summary>${collapsedWarnings.length} more</summary>
            ${renderList(collapsedWarnings)}
          </details>`
        }
      </div>
      ${children}
    </div>
  `;
}

/** Renders `children(data)` once the `useAsyncData` `state` has data. `errorAction` is rendered with an error. */
export function AsyncContent({ state, loadingText, errorAction, children }) {
  if (state.error) return html`<${ErrorMessage} error=${state.error} onRetry=${state.reload}>${errorAction}<//>`;
  return state.data === undefined ? html`<${LoadingIndicator} children=${loadingText} />` : children(state.data);
}
