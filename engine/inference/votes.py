"""Every estimator's contribution to the predictions for some rows, as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.arrays import Array, Floats, Ints
from engine.inference.compiler import EnsembleLayout
from engine.inference.runner import ProgramRunner
from engine.model.ensemble import Ensemble, Member


@dataclass(frozen=True, eq=False)
class VoteArrays:
    """Under the rule `sum`, score = base + weights @ values, row by row."""

    ensemble: Ensemble
    base: Floats  # [rows, scores], with the offset under the link `exp`
    score: Floats  # [rows, scores]
    outputs: Floats  # [rows, outputs]
    weights: Floats  # [estimators]
    values: Floats  # [rows, estimators, scores]
    leaves: Array  # int32 [rows, trees]; estimator e has columns tree_starts[e] to tree_starts[e + 1]
    tree_starts: Array
    # The votes inside each estimator that is a member, by its index.
    nested: dict[int, VoteArrays]
    # The members whose outputs are features here, as under a tree meta-model.
    members: tuple[tuple[Member, VoteArrays], ...]
    # With quantiles, [rows, scores]: the argsort of the scores. All the arrays above are in sorted order.
    order: Ints | None

    def _get_member_outputs(self) -> dict[int, Floats]:
        """Return the members' outputs by estimator index, before their `reading` and `mixing` are applied."""
        width = self.ensemble.n_outputs
        return {
            index: inner.outputs for index, inner in self.nested.items() if inner.outputs.shape[1] == width
        }

    @cached_property
    def choices(self) -> Ints:
        """[rows, estimators]: the class that each estimator votes for or pushes toward."""
        binary = self.ensemble.link == "sigmoid"
        choices: Ints = (self.values[:, :, 0] > 0).astype(np.intp) if binary else self.values.argmax(axis=2)
        for index, outputs in self._get_member_outputs().items():
            choices[:, index] = outputs.argmax(axis=1)
        return choices

    @cached_property
    def tally(self) -> Ints:
        """[rows, classes]: the number of estimators that vote for each class, if they are `independent`."""
        n_rows, n_classes = self.outputs.shape
        indices = self.choices + n_classes * np.arange(n_rows)[:, None]
        return np.bincount(indices.ravel(), minlength=n_rows * n_classes).reshape(n_rows, n_classes)

    def compute_agreement(self, predicted: Ints) -> Floats:
        """Return [rows]: the fraction of estimators that vote for the `predicted` class."""
        return self.tally[np.arange(len(predicted)), predicted] / len(self.weights)

    @cached_property
    def spread(self) -> Floats:
        """[rows]: the weighted standard deviation of the estimators' predictions, in averaged regression."""
        values = self.values[:, :, 0].copy()
        for index, outputs in self._get_member_outputs().items():
            values[:, index] = outputs[:, 0]
        weights = np.abs(self.weights) if self.weights.any() else np.ones(len(self.weights))
        weights /= weights.sum()
        variance: Floats = (values - (values @ weights)[:, None]) ** 2 @ weights
        return np.sqrt(variance)


def read_votes(layout: EnsembleLayout, runner: ProgramRunner, buffer: Floats, offset: Floats) -> VoteArrays:
    """Read the votes from a `buffer` on which the whole program has run."""
    ensemble, n_rows, width = layout.ensemble, len(buffer), len(layout.ensemble.base)
    values = np.zeros((n_rows, len(ensemble.estimators), width))
    leaves = np.empty((n_rows, layout.tree_starts[-1]), np.int32)
    if layout.forest is not None:
        flat = values.reshape(n_rows, len(ensemble.estimators) * width)
        runner.read_trees(layout.forest, buffer, leaves, flat)
    for index, slot in layout.values.items():
        values[:, index] = buffer[:, slot : slot + width]
    base, order = np.empty((n_rows, width)), None
    base[:] = ensemble.base + offset[:, None] if ensemble.link == "exp" else ensemble.base
    if ensemble.quantiles:
        order = buffer[:, layout.unsorted : layout.unsorted + width].argsort(axis=1, kind="stable")
        base, values = np.take_along_axis(base, order, 1), np.take_along_axis(values, order[:, None], 2)
    return VoteArrays(
        ensemble=ensemble,
        base=base,
        score=buffer[:, layout.score : layout.score + width].copy(),
        outputs=buffer[:, layout.outputs : layout.outputs + ensemble.n_outputs].copy(),
        weights=layout.weights,
        values=values,
        leaves=leaves,
        tree_starts=layout.tree_starts,
        nested={index: read_votes(inner, runner, buffer, offset) for index, inner in layout.nested.items()},
        members=tuple(
            (member, read_votes(inner, runner, buffer, offset)) for member, inner in layout.members
        ),
        order=order,
    )
