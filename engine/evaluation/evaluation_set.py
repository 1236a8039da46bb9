"""A predictor and the labeled rows to evaluate it on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from engine.arrays import Array, Bools, Floats, Ints
from engine.data.entities import encode_groups
from engine.data.training_set import TrainingSet
from engine.evaluation.out_of_bag import OutOfBagPredictor
from engine.evaluation.sampling import sample_dataset
from engine.inference.predictor import Predictor
from engine.metrics.predictions import LabeledPredictions


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    predictor: Predictor
    data: TrainingSet
    # If set, each row is predicted by the estimators that left it out; `bag_rows` are the row indices in `bag`.
    bag: OutOfBagPredictor | None = None
    bag_rows: Ints | None = None

    @classmethod
    def from_out_of_bag(
        cls, predictor: Predictor, data: TrainingSet, training_rows: Ints | None = None, threads: int = 1
    ) -> Self:
        """Build a set of the rows that at least one estimator left out.

        `data` holds all the training rows, or those at the indices `training_rows`.
        """
        if predictor.ensemble.bagging and predictor.ensemble.bagging.by_group:
            assert data.groups is not None
            # A sample's groups were numbered over all the training rows.
            training_rows = encode_groups(data.groups) if training_rows is None else data.groups
        bag = OutOfBagPredictor(predictor, training_rows, threads)
        covered = np.flatnonzero(bag.is_covered)
        return cls(predictor, data if len(covered) == len(data) else data.take(covered), bag, covered)

    def sample_rows(self, limit: int) -> Self:
        rows = sample_dataset(self.data, limit)
        bag_rows = None if self.bag_rows is None else self.bag_rows[rows]
        return replace(self, data=self.data.take(rows), bag_rows=bag_rows)

    def predict_outputs(self, copies: Array | None = None, threads: int = 1) -> Floats:
        """Return the outputs for the rows, or for `copies`: modified copies of all the rows, concatenated."""
        values = self.data.values if copies is None else copies
        n_copies = len(values) // len(self.data)
        offset = None if self.data.offset is None else np.tile(self.data.offset, n_copies)
        if self.bag is None or self.bag_rows is None:
            return self.predictor.predict(values, offset, threads)
        return self.bag.predict_outputs(values, offset, np.tile(self.bag_rows, n_copies))

    def predict_labeled(self, threads: int = 1) -> LabeledPredictions:
        return LabeledPredictions.from_data(self.data, self.predict_outputs(threads=threads))

    def get_vote_mask(self) -> Bools:
        """Return a [rows, estimators] mask of the estimators that were not trained on each row."""
        if self.bag is None or self.bag_rows is None:
            return np.ones((len(self.data), len(self.predictor.ensemble.estimators)), bool)
        return self.bag.get_left_out_mask(self.bag_rows).T
