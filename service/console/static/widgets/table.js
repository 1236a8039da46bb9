// A data table. A column is {title, renderCell(row, rowIndex), numeric, secondary}. Secondary columns are hidden on
// narrow viewports.

import { html } from "../lib/preact.js";

export function Table({ label, columns, rows, isHighlighted = () => false }) {
  const getColumnClass = (column) => ["numeric", "secondary"].filter((flag) => column[flag]).join(" ");
  return html`
    <div class="scroll-container" role="region" aria-label=${label} tabindex="0">
      <table>
        <thead>
          <tr>
            ${columns.map((column) => html`<th scope="col" class=${getColumnClass(column)}>${column.title}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${rows.map(
            (row, rowIndex) => html`
              <tr class=${isHighlighted(row) ? "highlighted" : undefined}>
                ${columns.map((column) => html`<td class=${getColumnClass(column)}>${column.renderCell(row, rowIndex)}</td>`)}
              </tr>
            `,
          )}
        </tbody>
      </table>
    </div>
  `;
}
