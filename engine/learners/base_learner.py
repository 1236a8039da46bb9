"""The base learner of bagging and AdaBoost, which is fitted repeatedly with different row weights."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from engine.arrays import Array, Floats, Ints
from engine.data.problem import Problem
from engine.growing.cart.grower import CartGrower
from engine.inference.predictor import Predictor
from engine.learners.context import Context
from engine.learners.decision_tree import TreeParams, cart_grower
from engine.learners.learner import LearnerConfig
from engine.model.ensemble import Ensemble, Estimator, Member
from engine.model.tree import Tree


class FittedEstimator(NamedTuple):
    body: tuple[Tree] | Member
    leaf_of_row: Array | None = None  # if it is a tree that saw every row

    def to_hard_vote(self) -> FittedEstimator:
        """Return a copy whose output is one-hot for its most probable class."""
        if isinstance(self.body, Member):
            return self._replace(body=replace(self.body, reading="vote"))
        (tree,) = self.body
        leaves = tree.leaves.copy()
        leaves["value_row"] = tree.values.argmax(axis=1)[leaves["value_row"]]
        return self._replace(body=(replace(tree, leaves=leaves, values=np.eye(tree.values.shape[1])),))

    def predict_rows(self, problem: Problem) -> Array:
        """Return the predicted class index or value for each training row."""
        if isinstance(self.body, Member) or self.leaf_of_row is None:
            ensemble = Ensemble("", (Estimator(self.body),), np.zeros(problem.n_outputs))
            return _to_predictions(predict_problem(ensemble, problem), problem)
        (tree,) = self.body
        return np.asarray(_to_predictions(tree.values, problem)[tree.leaves["value_row"]][self.leaf_of_row])


def _to_predictions(outputs: Floats, problem: Problem) -> Array:
    return outputs.argmax(axis=1) if problem.n_classes else outputs[:, 0]


def predict_problem(
    ensemble: Ensemble, problem: Problem, rows: Ints | slice = slice(None), threads: int = 1
) -> Floats:
    offset = None if problem.offset is None else problem.offset[rows]
    return Predictor(ensemble, problem.values.shape[1]).predict(problem.values[rows], offset, threads)


class BaseLearner(Protocol):
    def fit(self, weights: Floats, context: Context, columns: Ints | None = None) -> FittedEstimator:
        """Fit on the rows of positive weight. `columns` are indices into `problem.usable`."""


class TreeBaseLearner(NamedTuple):
    grower: CartGrower

    def fit(self, weights: Floats, context: Context, columns: Ints | None = None) -> FittedEstimator:
        tree, leaf_of_row = self.grower.grow(weights, context.seed, columns)
        return FittedEstimator((tree,), leaf_of_row if weights.all() else None)


class GenericBaseLearner(NamedTuple):
    config: LearnerConfig
    problem: Problem

    def fit(self, weights: Floats, context: Context, columns: Ints | None = None) -> FittedEstimator:
        problem = (
            self.problem if columns is None else replace(self.problem, usable=self.problem.usable[columns])
        )
        ensemble = self.config.fit(problem.replace_weights(weights), context)
        return FittedEstimator(Member(self.config.algorithm, ensemble))


def prepare_base_learner(
    config: LearnerConfig, problem: Problem, threads: int, n_available: int | None = None
) -> BaseLearner:
    """Return the base learner for `config`. Decision trees share one binning of the rows."""
    if type(config.params) is TreeParams:
        return TreeBaseLearner(cart_grower(problem, config.params, threads, n_available=n_available))
    return GenericBaseLearner(config, problem)
