// A semicircular dot chart of class votes, one dot per estimator. All dots of a color form one SVG path, so the size of
// the DOM does not depend on the number of estimators.

import { NEUTRAL_COLOR } from "../lib/colors.js";
import { formatCount, formatPercent } from "../lib/format.js";
import { getByLabel } from "../lib/labels.js";
import { computeSum, findMaximum, findMaximumIndex } from "../lib/numbers.js";
import { html, useMemo } from "../lib/preact.js";
import { Legend } from "../widgets/chart.js";

const OUTER_RADIUS = 100;
const INNER_RADIUS = 44;
const MAX_DOT_RADIUS = 10;

/** Returns `dotCount` evenly spaced positions on concentric semicircles, from left to right, and the dot radius. */
function computeDotLayout(dotCount) {
  const ringCount = Math.round(
    Math.sqrt((dotCount * (OUTER_RADIUS - INNER_RADIUS)) / ((Math.PI * (OUTER_RADIUS + INNER_RADIUS)) / 2)),
  );
  const ringSpacing = (OUTER_RADIUS - INNER_RADIUS) / ringCount;
  const radii = Array.from({ length: ringCount }, (_, ringIndex) => INNER_RADIUS + (ringIndex + 0.5) * ringSpacing);
  const countDotsInInnerRings = (innerRingCount) =>
    Math.round((dotCount * computeSum(radii.slice(0, innerRingCount))) / computeSum(radii));
  const positions = radii.flatMap((radius, ringIndex) => {
    const length = countDotsInInnerRings(ringIndex + 1) - countDotsInInnerRings(ringIndex);
    return Array.from({ length }, (_, dotIndex) => {
      const angle = Math.PI * (length > 1 ? dotIndex / (length - 1) : 0.5);
      return { angle, x: -radius * Math.cos(angle), y: -radius * Math.sin(angle) };
    });
  });
  return {
    positions: positions.sort((a, b) => a.angle - b.angle),
    dotRadius: Math.min(MAX_DOT_RADIUS, 0.43 * ringSpacing, (0.43 * Math.PI * computeSum(radii)) / dotCount),
  };
}

const buildCirclePath = ({ x, y, r }) =>
  `M${(x - r).toFixed(2)} ${y.toFixed(2)}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

function buildLegendItems(classes, tally, getClassColor) {
  const groupsByColor = Map.groupBy(classes, getClassColor);
  const toLegendItem = ([color, labels]) => ({
    color,
    label: color === NEUTRAL_COLOR ? "Other classes" : String(labels[0]),
    valueText: formatCount(computeSum(labels.map((label) => getByLabel(tally, label) ?? 0))),
  });
  return [...groupsByColor]
    .map(toLegendItem)
    .toSorted((a, b) => (a.color === NEUTRAL_COLOR) - (b.color === NEUTRAL_COLOR));
}

export function ClassVoteChart({
  result: { prediction, votes },
  context: { model, getClassColor },
  selected,
  onSelect,
}) {
  const { estimators, tally } = votes;
  const maxWeight = findMaximum(estimators.map(({ weight }) => weight));
  const isWeighted = estimators.some(({ weight }) => weight < maxWeight * (1 - 1e-9));

  const { dots, paths } = useMemo(() => {
    const { positions, dotRadius } = computeDotLayout(estimators.length);
    const orderedClasses = model.classes.toSorted(
      (a, b) => (getClassColor(a) === NEUTRAL_COLOR) - (getClassColor(b) === NEUTRAL_COLOR),
    );
    const rankByLabel = new Map(orderedClasses.map((label, rank) => [label, rank]));
    const dots = estimators
      .toSorted((a, b) => rankByLabel.get(a.vote) - rankByLabel.get(b.vote))
      .map(({ index, vote, weight }, dotIndex) => {
        const r = Number((dotRadius * Math.sqrt(Math.max(0.05, weight / maxWeight))).toFixed(2));
        return { ...positions[dotIndex], index, vote, r };
      });
    const groupsByColor = Map.groupBy(dots, ({ vote }) => getClassColor(vote));
    return {
      dots,
      paths: [...groupsByColor].map(
        ([fill, group]) => html`<path d=${group.map(buildCirclePath).join("")} style=${{ fill }} />`,
      ),
    };
  }, [votes]);

  const handleClick = ({ currentTarget, clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(currentTarget.getScreenCTM().inverse());
    onSelect(dots[findMaximumIndex(dots.map((dot) => -Math.hypot(dot.x - x, dot.y - y)))].index);
  };
  const selectedDot = selected && dots.find(({ index }) => index === selected.index);
  const agreementText = formatCount(getByLabel(tally, prediction) ?? 0);

  return html`
    <figure class="class-vote-chart">
      <svg
        viewBox="-104 -104 208 117"
        role="img"
        aria-label="${agreementText} of ${formatCount(estimators.length)} estimators vote ${prediction}"
        onClick=${handleClick}
      >
        ${paths} ${selectedDot && html`<circle cx=${selectedDot.x} cy=${selectedDot.y} r=${selectedDot.r + 1.2} />`}
        <text class="agreement-count" y="-9">${agreementText}</text>
        <text y="1">of ${formatCount(estimators.length)} agree</text>
      </svg>
      <${Legend} items=${buildLegendItems(model.classes, tally, getClassColor)} />
      <figcaption>
        Each mark is one estimator.${isWeighted && " Larger ones have more say."}
        ${votes.agreement < 0.5 && ` Only ${formatPercent(votes.agreement)} chose the answer.`}
        ${votes.threshold != null && " Each votes for its most probable class; the threshold applies to the model's probability."}
      </figcaption>
    </figure>
  `;
}
