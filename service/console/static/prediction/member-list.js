// The members of an ensemble with their predictions. `renderMember` renders the votes of the selected member.

import { PALETTE_SIZE } from "../lib/colors.js";
import { formatPercent } from "../lib/format.js";
import { getByLabel } from "../lib/labels.js";
import { computeSum, findMaximum, findMaximumIndex } from "../lib/numbers.js";
import { html, useState } from "../lib/preact.js";
import { getMemberKey } from "../trees/tree-select.js";
import { Swatch } from "../widgets/layout.js";
import { formatPrediction } from "./prediction-summary.js";

const hasTrees = ({ leaves, votes }) => leaves?.length > 0 || Boolean(votes?.estimators.some(hasTrees));

/** With `isNested`, members of a member, such as the fold models of `auto`, are rendered as one row of chips. */
export function MemberList({ members, prediction, context, renderMember, isNested }) {
  // Initially select the highest-weighted member that has trees, because only trees have a decision path.
  const [selectedIndex, setSelectedIndex] = useState(() =>
    findMaximumIndex(members.map((member) => (hasTrees(member) ? (member.weight ?? 1) : -1))),
  );
  const labeledMembers = members.map((member, index) => ({
    ...member,
    label: getMemberKey(member, members) === member.name ? member.name : `${member.name} ${member.index}`,
    buttonProps: { "aria-pressed": index === selectedIndex, onClick: () => setSelectedIndex(index) },
  }));
  return html`
    <${isNested ? MemberChips : MemberRows} members=${labeledMembers} prediction=${prediction} ...${context} />
    ${!isNested && html`<h3>Inside ${labeledMembers[selectedIndex].label}</h3>`} ${renderMember(members[selectedIndex])}
  `;
}

function MemberChips({ members, model, getClassColor }) {
  const renderChip = ({ label, prediction, probabilities, buttonProps }) => html`
    <button class="member-chip" ...${buttonProps}>
      <small>${label}</small>
      ${probabilities && html`<${Swatch} color=${getClassColor(prediction)} />`}
      <span>${formatPrediction(model, prediction)}</span>
    </button>
  `;
  return html`<div class="row">${members.map(renderChip)}</div>`;
}

function MemberRows({ members, prediction, model, getClassColor }) {
  // With a meta-learner, the weights do not sum to 1.
  const areWeightsNormalized = Math.abs(computeSum(members.map(({ weight }) => weight)) - 1) < 1e-6;
  const maxDeviation = findMaximum(members.map((member) => Math.abs(member.prediction - prediction)));
  const renderBar = ({ probabilities, prediction: memberPrediction }) =>
    probabilities
      ? html`<${ProbabilityBar}
          probabilities=${probabilities}
          classes=${model.classes}
          getClassColor=${getClassColor}
        />`
      : html`<${DeviationBar} deviation=${(memberPrediction - prediction) / maxDeviation || 0} />`;
  const renderRow = (member) => html`
    <button class="member" ...${member.buttonProps}>
      <span class="member-name">
        <b>${member.label}</b>
        ${areWeightsNormalized && html`<small>${formatPercent(member.weight)} of the say</small>`}
      </span>
      ${renderBar(member)}
      <span class="member-prediction">
        <b>${formatPrediction(model, member.prediction)}</b>
        ${member.probabilities && html`<small>${formatPercent(getByLabel(member.probabilities, member.prediction))}</small>`}
      </span>
    </button>
  `;
  const barDescription = model.classes.length ? "its probabilities" : "how far it is from the blend";
  return html`
    <p class="muted">Each member answers alone, and its bar shows ${barDescription}. Choose one to look inside.</p>
    <div class="members">${members.toSorted((a, b) => b.weight - a.weight).map(renderRow)}</div>
  `;
}

function ProbabilityBar({ probabilities, classes, getClassColor }) {
  const allSegments = classes.map((label) => ({ label, probability: getByLabel(probabilities, label) }));
  const visibleSegments =
    allSegments.length > PALETTE_SIZE
      ? allSegments.toSorted((a, b) => b.probability - a.probability).slice(0, PALETTE_SIZE)
      : allSegments;
  const renderSegment = ({ label, probability }) =>
    html`<span
      title="${label}: ${formatPercent(probability)}"
      style=${{ width: `${100 * probability}%`, background: getClassColor(label) }}
    ></span>`;
  return html`<span class="track probability-bar">${visibleSegments.map(renderSegment)}</span>`;
}

/** `deviation` is the member's prediction minus the ensemble's, scaled to [-1, 1] by the largest such difference. */
function DeviationBar({ deviation }) {
  const style = { left: `${50 + 50 * Math.min(0, deviation)}%`, width: `${50 * Math.abs(deviation)}%` };
  return html`<span class="deviation-bar ${deviation < 0 ? "negative" : "positive"}"
    ><span class="range-bar"><span style=${style}></span></span
  ></span>`;
}
