"""The predictions of each estimator for rows that it was not trained on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from engine.arrays import Bools, Floats, Ints
from engine.evaluation.evaluation_set import EvaluationSet
from engine.inference.links import apply_link
from engine.inference.votes import VoteArrays
from engine.metrics.predictions import LabeledPredictions
from engine.model.ensemble import Ensemble, Member, iter_parts

MAX_ELEMENTS = 1 << 20
MAX_ROWS = 5_000
MIN_ROWS = 200


@dataclass(frozen=True, eq=False)
class EstimatorPredictions:
    votes: VoteArrays
    combined: LabeledPredictions  # the ensemble's outputs
    member_outputs: Floats  # [rows, members, outputs]
    vote_mask: Bools  # [rows, estimators]: whether the row is out-of-sample for the estimator

    @classmethod
    def from_eval_set(cls, eval_set: EvaluationSet, fraction: float = 1.0) -> Self:
        """Predict a sample of the rows, using `fraction` of a fixed size budget."""
        max_rows = MAX_ELEMENTS // _count_elements_per_row(eval_set.predictor.ensemble)
        eval_set = eval_set.sample_rows(max(2, int(fraction * np.clip(max_rows, MIN_ROWS, MAX_ROWS))))
        votes = eval_set.predictor.predict_votes(eval_set.data.values, eval_set.data.offset)
        combined = LabeledPredictions.from_data(
            eval_set.data, votes.outputs if eval_set.bag is None else eval_set.predict_outputs()
        )
        return cls(votes, combined, _compute_member_outputs(votes), eval_set.get_vote_mask())

    @property
    def member_mask(self) -> Bools:
        """[rows, members]: whether the row is out-of-sample for the member."""
        return np.ones(self.member_outputs.shape[:2], bool) if self.votes.members else self.vote_mask

    def select_member(self, member: int) -> LabeledPredictions:
        rows = np.flatnonzero(self.member_mask[:, member])
        return replace(self.combined, outputs=self.member_outputs[:, member]).take(rows)

    def predict_staged(self, sizes: Ints) -> list[LabeledPredictions]:
        """Return the predictions of the first n estimators, for each n in `sizes`, on the rows that they cover."""
        votes, weights = self.votes, self.vote_mask * self.votes.weights
        is_average = is_score_average(votes.ensemble)
        totals, weight_sums, start, staged = np.zeros_like(votes.base), np.zeros(len(weights)), 0, []
        for size in sizes:
            totals += np.einsum("re,res->rs", weights[:, start:size], votes.values[:, start:size])
            weight_sums += weights[:, start:size].sum(axis=1)
            start, rows = size, np.flatnonzero(self.vote_mask[:, :size].any(axis=1))
            if votes.ensemble.rule == "weighted_median":
                medians = _compute_weighted_medians(votes.values[:, :size, 0], votes.weights[:size])
                scores = medians[:, None]
            else:
                scale = (
                    votes.weights.sum() / np.where(weight_sums, weight_sums, 1)[:, None] if is_average else 1
                )
                scores = votes.base + totals * scale
            staged.append(replace(self.combined, outputs=_link_scores(votes.ensemble, scores)).take(rows))
        return staged

    def count_class_votes(self) -> Floats:
        """Return the number of members that vote for each class, as [rows, classes]."""
        n_rows, _, n_classes = self.member_outputs.shape
        flat_indices = self.member_outputs.argmax(axis=2) + n_classes * np.arange(n_rows)[:, None]
        counts = np.bincount(flat_indices[self.member_mask], minlength=n_rows * n_classes)
        return counts.reshape(n_rows, n_classes).astype(float)


def _count_elements_per_row(ensemble: Ensemble) -> int:
    ensembles = (part for part in iter_parts(ensemble) if isinstance(part, Ensemble))
    return sum(len(part.estimators) * len(part.base) for part in ensembles)


def is_score_average(ensemble: Ensemble) -> bool:
    """Return whether a subset of the estimators approximates the ensemble once its weights are rescaled."""
    bodies = (estimator.body for estimator in ensemble.estimators)
    return ensemble.independent and not any(isinstance(b, Member) and b.mixing is not None for b in bodies)


def _link_scores(ensemble: Ensemble, scores: Floats) -> Floats:
    return apply_link(ensemble.link, np.sort(scores) if ensemble.quantiles else scores, ensemble.scale)


def _compute_member_outputs(votes: VoteArrays) -> Floats:
    """Return each member's outputs. A boosting round predicts the base plus its step before shrinkage."""
    if votes.members:
        return np.stack([inner.outputs for _, inner in votes.members], axis=1)
    scores = votes.values + (0 if votes.ensemble.rule == "weighted_median" else votes.base[:, None])
    outputs = _link_scores(votes.ensemble, scores.reshape(-1, scores.shape[2])).reshape(*scores.shape[:2], -1)
    for index, inner in votes.nested.items():
        outputs[:, index] = inner.outputs
    return outputs


def _compute_weighted_medians(values: Floats, weights: Floats) -> Floats:
    order = values.argsort(axis=1)
    cumulative = weights[order].cumsum(axis=1)
    rows = np.arange(len(values))
    medians: Floats = values[rows, order[rows, (cumulative >= cumulative[:, -1:] / 2).argmax(axis=1)]]
    return medians
