// A classifier's confusion matrix and its ROC, precision-recall, calibration and threshold curves.

import { PALETTE_SIZE, createClassColorScale, getSeriesColor } from "../lib/colors.js";
import { formatCount, formatPercent } from "../lib/format.js";
import { computeSum, findMaximum } from "../lib/numbers.js";
import { html } from "../lib/preact.js";
import { Chart, createReferenceLine } from "../widgets/chart.js";
import { Card } from "../widgets/layout.js";

const MAX_MATRIX_CLASSES = 12;
// With more classes, the names do not fit, so the matrix columns are labeled with letters.
const MAX_NAMED_COLUMNS = 4;

const createPercentAxis = (title) => ({ title, min: 0, max: 1, format: formatPercent });

function toBubbleSeries(line) {
  const maxCount = findMaximum(line.points.map((point) => point.count));
  const points = line.points.map((point) => ({ ...point, radius: 1.5 + 7 * Math.sqrt(point.count / maxCount) }));
  return { ...line, kind: "bubbles", clip: 10, points };
}

export function ClassCurves({ model, curves }) {
  const getMostFrequentClasses = (limit) => {
    const mostFrequent = curves.classes.toSorted((a, b) => b.count - a.count).slice(0, limit);
    return curves.classes.filter((classCurves) => mostFrequent.includes(classCurves));
  };
  // In binary classification the two classes' curves are symmetric, so only the positive class is plotted.
  const visibleClasses =
    model.classes.length === 2
      ? curves.classes.filter(({ label }) => label === curves.positive_class)
      : getMostFrequentClasses(PALETTE_SIZE);
  const getClassColor = createClassColorScale(model.classes, (label) =>
    visibleClasses.some((classCurves) => classCurves.label === label),
  );
  const classNote =
    visibleClasses.length === 1
      ? ` For ${visibleClasses[0].label}.`
      : visibleClasses.length < model.classes.length
        ? " The commonest classes."
        : "";
  const buildSeries = (field, x, y) =>
    visibleClasses.map((classCurves) => ({
      label: String(classCurves.label),
      clip: 6,
      color: getClassColor(classCurves.label),
      points: classCurves[field].map((point) => ({ ...point, x: point[x], y: point[y] })),
    }));
  const renderChartCard = (title, subtitle, series, x, y) => html`
    <${Card} title=${title} subtitle=${subtitle + classNote}
      ><${Chart}
        label=${title}
        series=${series}
        x=${createPercentAxis(x)}
        y=${createPercentAxis(y)}
        interactionAxis="xy"
    /><//>
  `;
  const roc = [
    ...buildSeries("roc", "false_positive_rate", "true_positive_rate"),
    createReferenceLine([0, 0], [1, 1], "Chance"),
  ];
  const calibration = [
    ...buildSeries("calibration", "predicted", "observed").map(toBubbleSeries),
    createReferenceLine([0, 0], [1, 1], "Perfect"),
  ];

  return html`
    ${
      curves.confusion_matrix &&
      html`
        <${ConfusionMatrix}
          matrix=${curves.confusion_matrix}
          classes=${model.classes}
          visibleClasses=${getMostFrequentClasses(MAX_MATRIX_CLASSES)}
        />
      `
    }
    ${renderChartCard("ROC curve", "The nearer to the top left, the better.", roc, "False positives", "True positives")}
    ${renderChartCard("Precision and recall", "The nearer to the top right, the better.", buildSeries("precision_recall", "recall", "precision"), "Recall", "Precision")}
    ${renderChartCard("Calibration", "On the diagonal, a probability means what it says. Small dots hold few rows, and stray by chance.", calibration, "Predicted", "Observed")}
    ${curves.thresholds && html`<${ThresholdChart} rows=${curves.thresholds} label=${curves.positive_class} />`}
  `;
}

const getColumnLetter = (index) => String.fromCharCode("A".charCodeAt(0) + index);

function ConfusionMatrix({ matrix, classes, visibleClasses }) {
  const classIndices = visibleClasses.map(({ label }) => classes.indexOf(label));
  const renderCell = (actualIndex, predictedIndex) => {
    const fraction = matrix[actualIndex][predictedIndex] / computeSum(matrix[actualIndex]) || 0;
    const strength = fraction && 12 + 38 * fraction;
    const background = `color-mix(in oklab, ${getSeriesColor(actualIndex === predictedIndex ? 0 : 1)} ${strength}%, var(--surface-inset))`;
    return html`<td style=${{ background }} title="${formatPercent(fraction)} of ${classes[actualIndex]}">
      ${formatCount(matrix[actualIndex][predictedIndex])}
    </td>`;
  };
  const isCompact = visibleClasses.length > MAX_NAMED_COLUMNS;
  const renderColumnHeader = (predictedIndex, index) =>
    html`<th scope="col" title=${classes[predictedIndex]}>
      ${isCompact ? getColumnLetter(index) : String(classes[predictedIndex])}
    </th>`;
  const renderRowHeader = (actualIndex, index) =>
    html`<th scope="row" title=${classes[actualIndex]}>
      ${isCompact && html`<b>${getColumnLetter(index)} </b>`}${String(classes[actualIndex])}
    </th>`;
  const subtitle = `A row for each true class, a column for each answer.${visibleClasses.length < classes.length ? " The commonest classes." : ""}`;
  return html`
    <${Card} title="Confusion matrix" subtitle=${subtitle}>
      <div class="scroll-container" role="region" aria-label="Counts" tabindex="0">
        <table class="confusion-matrix ${isCompact ? "compact" : ""}">
          <thead>
            <tr>
              <td></td>
              ${classIndices.map(renderColumnHeader)}
            </tr>
          </thead>
          <tbody>
            ${classIndices.map(
              (actualIndex, index) =>
                html`<tr>
                  ${renderRowHeader(actualIndex, index)}${classIndices.map((predictedIndex) => renderCell(actualIndex, predictedIndex))}
                </tr>`,
            )}
          </tbody>
        </table>
      </div>
    <//>
  `;
}

function ThresholdChart({ rows, label }) {
  const lines = ["Precision", "Recall", "Accuracy"].map((name, index) => ({
    label: name,
    clip: 6,
    color: getSeriesColor(index),
    points: rows.map((row) => ({ x: row.threshold, y: row[name.toLowerCase()] })),
  }));
  return html`
    <${Card} title="By threshold" subtitle="If ${label} were answered from this probability on.">
      <${Chart}
        label="Metrics by threshold"
        series=${lines}
        x=${createPercentAxis("Threshold")}
        y=${createPercentAxis()}
      />
    <//>
  `;
}
