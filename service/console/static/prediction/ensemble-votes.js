// The votes of one ensemble on a row, and the details of the selected estimator.
// `result` is the ensemble's prediction with its `votes`, `context` is {model, row, getClassColor}, and `member` is the
// path of member keys from the model to this ensemble.

import { formatCount, formatNumber } from "../lib/format.js";
import { html, useState } from "../lib/preact.js";
import { getMemberKey } from "../trees/tree-select.js";
import { ClassVoteChart } from "./class-vote-chart.js";
import { CumulativeScoreChart } from "./cumulative-score-chart.js";
import { DecisionPath } from "./decision-path.js";
import { MemberList } from "./member-list.js";
import { formatPrediction } from "./prediction-summary.js";
import { VoteHistogram } from "./vote-histogram.js";

const MAX_LISTED_MEMBERS = 16;

export function EnsembleVotes({ result, member, context }) {
  const { estimators, members } = result.votes;
  const createMemberRenderer = (siblings) => (memberResult) =>
    html`<${EnsembleVotes}
      key=${getMemberKey(memberResult, siblings)}
      result=${memberResult}
      member=${[...member, getMemberKey(memberResult, siblings)]}
      context=${context}
    />`;
  const renderMemberList = (items) =>
    html`<${MemberList}
      members=${items}
      prediction=${result.prediction}
      context=${context}
      renderMember=${createMemberRenderer(items)}
      isNested=${member.length > 0}
    />`;

  if (!estimators.length) return html`<p class="muted">It has no estimators: every row gets the same answer.</p>`;
  if (estimators.length <= MAX_LISTED_MEMBERS && estimators.every(({ votes }) => votes))
    return renderMemberList(estimators);
  return html`
    ${
      members &&
      html`<h3>First the members answer</h3>
        ${renderMemberList(members)}
        <h3>Then trees weigh their answers</h3>`
    }
    <${EstimatorVotes} ...${{ result, member, context }} renderMember=${createMemberRenderer(estimators)} />
  `;
}

function EstimatorVotes({ result, member, context, renderMember }) {
  const { estimators, tally, spread, link, rule } = result.votes;
  const [selectedIndex, setSelectedIndex] = useState(estimators.length === 1 ? 0 : null);
  const estimator = estimators[selectedIndex];
  const isBoosted = rule === "sum" && (link !== "identity" || (!tally && spread === undefined));
  const chartProps = { result, context, selected: estimator, onSelect: setSelectedIndex };

  const renderSelectedEstimator = () => {
    if (estimator.votes) return renderMember(estimator);
    if (!estimator.leaves?.length)
      return html`<p class="muted">
        This estimator is not a tree, so the row takes no path. The contributions explain it.
      </p>`;
    return html`<${DecisionPath}
      estimator=${estimator}
      member=${member}
      context=${context}
      prediction=${result.prediction}
    />`;
  };
  if (estimators.length === 1) return renderSelectedEstimator();
  return html`
    ${tally && html`<${ClassVoteChart} ...${chartProps} />`}
    ${!tally && !isBoosted && html`<${VoteHistogram} ...${chartProps} />`}
    ${isBoosted && html`<${CumulativeScoreChart} ...${chartProps} showRoundScores=${!tally} />`}
    <${EstimatorSlider}
      estimators=${estimators}
      selected=${estimator}
      model=${context.model}
      isAdditive=${isBoosted && !tally}
      onSelect=${setSelectedIndex}
    />
    ${estimator && renderSelectedEstimator()}
  `;
}

/** Selects an estimator. An alternative to clicking the chart, for keyboards and small screens. */
function EstimatorSlider({ estimators, selected, model, isAdditive, onSelect }) {
  const [classifierVerb, regressorVerb] = isAdditive ? ["pushes toward", "proposes a step of"] : ["votes", "answers"];
  const verb = model.classes.length ? classifierVerb : regressorVerb;
  const voteText =
    selected && `Estimator ${formatCount(selected.index)} ${verb} ${formatPrediction(model, selected.vote)}`;
  const weightText = `${isAdditive ? "at a learning rate of" : "with weight"} ${formatNumber(selected?.weight, 3)}`;
  const handleSelect = ({ target }) => onSelect(target.valueAsNumber);
  return html`
    <div class="estimator-slider">
      <p>
        ${
          selected
            ? html`<b>${voteText}</b> <span class="muted">${weightText}</span>`
            : html`<span class="muted">Click a mark, or slide, to follow the row through that estimator.</span>`
        }
      </p>
      <input
        type="range"
        aria-label="Estimator"
        aria-valuetext=${voteText || "None chosen"}
        min="0"
        max=${estimators.length - 1}
        value=${selected?.index ?? 0}
        onInput=${handleSelect}
        onClick=${handleSelect}
        onKeyDown=${(event) => event.key === "Enter" && handleSelect(event)}
      />
    </div>
  `;
}
