// Layout components.

import { useDocumentTitle } from "../lib/hooks.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { buildLink } from "../lib/router.js";

export function PageHeader({ title, badges, subtitle, children }) {
  useDocumentTitle(title);
  return html`
    <div class="page-header">
      <div>
        <div class="row">
          <h1>${title}</h1>
          ${badges}
        </div>
        ${subtitle && html`<p class="muted">${subtitle}</p>`}
      </div>
      ${children && html`<div class="row">${children}</div>`}
    </div>
  `;
}

export function Card({ title, subtitle, actions, children }) {
  return html`
    <section class="card stack" aria-label=${title}>
      <div class="card-header">
        <div>
          <h2>${title}</h2>
          ${subtitle && html`<p class="muted">${subtitle}</p>`}
        </div>
        ${actions && html`<div class="row">${actions}</div>`}
      </div>
      ${children}
    </section>
  `;
}

/** `tabs` are [name, label, component]. Renders the tab named `activeName`, or else the first, with `props`. */
export function Tabs({ baseSegments, tabs, activeName, ...props }) {
  const [activeTab, , TabComponent] = tabs.find(([name]) => name === activeName) ?? tabs[0];
  const navRef = useRef();
  useEffect(() => {
    navRef.current.scrollLeft = navRef.current.querySelector("[aria-current=page]").offsetLeft - 80;
  }, [activeTab]);
  return html`
    <nav class="tabs" aria-label="Views" ref=${navRef}>
      ${tabs.map(
        ([name, label]) =>
          html`<a href=${buildLink([...baseSegments, name])} aria-current=${name === activeTab && "page"}>${label}</a>`,
      )}
    </nav>
    <${TabComponent} ...${props} />
  `;
}

export function Field({ label, children }) {
  return html`<label class="field"><span>${label}</span>${children}</label>`;
}

/** A <details> element whose children are not rendered until it is first opened. */
export function Disclosure({ summary, open = false, children }) {
  const [wasOpened, setWasOpened] = useState(open);
  return html`
    <details open=${open} onToggle=${() => setWasOpened(true)}>
      <summary>${summary}</summary>
      ${wasOpened && html`<div class="stack">${children}</div>`}
    </details>
  `;
}

export const Badge = ({ variant = "", children }) => html`<span class="badge ${variant}">${children}</span>`;
export const Swatch = ({ color }) => html`<span class="swatch" style=${{ background: color }}></span>`;

/** `items` are [label, value, note] tuples. */
export function StatGrid({ items }) {
  return html`
    <dl class="stat-grid">
      ${items.map(
        ([label, value, note]) =>
          html`<div>
            <dt>${label}</dt>
            <dd>${value}${note && html`<small>${note}</small>`}</dd>
          </div>`,
      )}
    </dl>
  `;
}

/** `items` are [label, value] pairs. */
export function DescriptionList({ items }) {
  return html`<dl class="description-list">
    ${items.map(
      ([label, value]) =>
        html`<div>
          <dt>${label}</dt>
          <dd>${value}</dd>
        </div>`,
    )}
  </dl>`;
}
