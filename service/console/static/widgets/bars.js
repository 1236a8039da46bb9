// Horizontal bars. A BarList item is {label, value, text, color}. With `onSelect`, each label is a button.

import { clampValue, findMaximum } from "../lib/numbers.js";
import { html } from "../lib/preact.js";

export function Bar({ fraction, color = "var(--series-0)" }) {
  const width = `${100 * clampValue(fraction || 0, 0, 1)}%`;
  return html`<span class="track"><span style=${{ width, background: color }}></span></span>`;
}

export function BarList({ items, maxValue = findMaximum(items.map((item) => item.value)), selected, onSelect }) {
  const renderLabel = ({ label }) =>
    onSelect
      ? html`<button class="name" title=${label} aria-pressed=${label === selected} onClick=${() => onSelect(label)}>
          ${label}
        </button>`
      : html`<span class="name" title=${label}>${label}</span>`;
  return html`
    <ul class="bars">
      ${items.map(
        (item) => html`
          <li>
            ${renderLabel(item)}<${Bar} fraction=${item.value / maxValue} color=${item.color} /><span class="value"
              >${item.text}</span
            >
          </li>
        `,
      )}
    </ul>
  `;
}
