// Renders the `backticked` names in the service's messages as <code> elements.

import { html } from "../lib/preact.js";

export function renderInlineCode(text = "") {
  return text.split(/`([\w=.-]+)`/).map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));
}
