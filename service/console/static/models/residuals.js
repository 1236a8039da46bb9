// A regressor's residual charts: observed against predicted, the residual histogram and quantile coverage.

import { getSeriesColor } from "../lib/colors.js";
import { formatCount, formatNumber, formatPercent } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Chart, createReferenceLine } from "../widgets/chart.js";
import { Card, StatGrid } from "../widgets/layout.js";

export function ResidualCharts({ residuals, target }) {
  const binMeans = residuals.by_prediction.map((bin) => ({ x: bin.predicted, y: bin.observed }));
  const diagonalEndpoints = [binMeans[0], binMeans.at(-1)].map(({ x }) => [x, x]);
  const fitSeries = [
    { label: "Groups of rows", kind: "points", color: getSeriesColor(0), points: binMeans },
    createReferenceLine(...diagonalEndpoints, "Perfect"),
  ];
  const bins = residuals.histogram.map((bin) => ({ ...bin, x: (bin.low + bin.high) / 2, y: bin.count }));
  const quantileCoverage = Object.entries(residuals.share_below).map(([level, fraction]) => [
    `Under ${level}`,
    formatPercent(fraction),
  ]);

  return html`
    <${Card}
      title="Predicted and true"
      subtitle="Rows are grouped by prediction. Off the diagonal, the model leans one way."
    >
      <${Chart}
        label="True against predicted"
        series=${fitSeries}
        x=${{ title: "Predicted" }}
        y=${{ title: `Mean ${target}` }}
      />
    <//>
    <${Card} title="Errors" subtitle="The truth less the prediction. Their mean is ${formatNumber(residuals.mean, 3)}.">
      <${Chart}
        label="Histogram of errors"
        series=${[{ kind: "bars", color: getSeriesColor(0), points: bins }]}
        x=${{ title: "Error", offset: true }}
        y=${{ title: "Rows", integerTicks: true }}
        formatTooltip=${(bin) => `${formatNumber(bin.low)} to ${formatNumber(bin.high)}: ${formatCount(bin.count)}`}
      />
    <//>
    ${
      quantileCoverage.length > 0 &&
      html`
        <${Card} title="Quantiles" subtitle="The share of rows under each predicted quantile."
          ><${StatGrid} items=${quantileCoverage}
        /><//>
      `
    }
  `;
}
