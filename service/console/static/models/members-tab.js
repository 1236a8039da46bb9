// A model's Members tab: the candidates that `auto` evaluated, with their losses and blend weights.

import { NEUTRAL_COLOR, getSeriesColor } from "../lib/colors.js";
import { formatIdentifier, formatNumber, formatPercent } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Bar } from "../widgets/bars.js";
import { renderInlineCode } from "../widgets/inline-code.js";
import { Badge, Card } from "../widgets/layout.js";
import { Table } from "../widgets/table.js";

const TRAINING_ROWS_NOTICE =
  "The neighbours member holds training rows. No prediction shows them, but a download does. To do without it, train with `nearest_neighbors` in the parameter `exclude`.";

export function MembersTab({ model }) {
  const lossName =
    { classification: "Log loss", ranking: "1 − NDCG" }[model.task] ?? (model.exposure ? "Deviance" : "RMSE");
  const columns = [
    { title: "Member", renderCell: ({ name }) => html`<b>${name}</b>` },
    { title: "Weight", numeric: true, renderCell: ({ weight }) => formatPercent(weight) },
    {
      title: html`<span class="visually-hidden">As a bar</span>`,
      secondary: true,
      renderCell: ({ weight, kept }) =>
        html`<${Bar} fraction=${weight} color=${kept ? getSeriesColor(0) : NEUTRAL_COLOR} />`,
    },
    { title: `${lossName} alone`, numeric: true, renderCell: (member) => formatNumber(member.loss) },
    { title: "Algorithm", secondary: true, renderCell: ({ algorithm }) => formatIdentifier(algorithm) },
    {
      title: "Outcome",
      renderCell: ({ kept, note }) =>
        kept ? html`<${Badge} variant="success">kept<//>` : html`<span class="muted wrapped-text">${note}</span>`,
    },
  ];
  const sortedMembers = model.members.toSorted(
    (a, b) => b.weight - a.weight || (a.loss ?? Infinity) - (b.loss ?? Infinity),
  );
  return html`
    <${Card}
      title="Members"
      subtitle="Each method was scored on rows that it had not seen, and the blend that did best there was kept."
    >
      <${Table} label="Methods tried" columns=${columns} rows=${sortedMembers} />
      ${model.holds_training_rows && html`<div class="notice"><p>${renderInlineCode(TRAINING_ROWS_NOTICE)}</p></div>`}
    <//>
  `;
}
