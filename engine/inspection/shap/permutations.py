"""Shapley values of any ensemble, estimated by unmasking its features in seeded random orders.

A masked feature is a missing value, so no background rows are needed and none can be disclosed.
"""

import numpy as np

from engine.arrays import Floats
from engine.inference.predictor import Predictor
from engine.inspection.feature_usage import find_used_features
from engine.model.ensemble import Ensemble

BATCH_ELEMENTS = 1 << 20
STEPS_PER_ROW = 256
MAX_PERMUTATION_PAIRS = 8


class PermutationSampler:
    def __init__(self, ensemble: Ensemble, n_features: int) -> None:
        self.predictor = Predictor(ensemble, n_features)
        features = np.flatnonzero(find_used_features(ensemble, n_features))
        random = np.random.default_rng(0)
        n_pairs = np.clip(STEPS_PER_ROW // (2 * len(features) + 1), 1, MAX_PERMUTATION_PAIRS)
        permutations = [random.permutation(features) for _ in range(n_pairs)]
        # An order and its reverse are exact for interactions of two features.
        self._orders = np.array([*permutations, *(order[::-1] for order in permutations)])

    @property
    def n_steps(self) -> int:
        """The number of predictions needed to explain one row."""
        return int(self._orders.size)

    def explain(self, values: Floats, offset: Floats | None) -> tuple[Floats, Floats]:
        """Return the base [rows, scores] and the attributions [rows, features, scores]."""
        n_rows, n_features = values.shape
        base = self.predictor.predict_scores(np.full_like(values, np.nan), offset)
        attributions = np.zeros((n_rows, n_features, base.shape[1]))
        batch_size = max(1, BATCH_ELEMENTS // max(values.size, 1))
        for order in self._orders:
            step_of_feature = np.full(n_features, len(order))
            step_of_feature[order] = np.arange(len(order))
            previous = base[None]
            for start in range(0, len(order), batch_size):
                steps = np.arange(start, min(start + batch_size, len(order)))
                masked = np.where(step_of_feature <= steps[:, None, None], values, np.nan)
                offsets = None if offset is None else np.tile(offset, len(steps))
                scores = self.predictor.predict_scores(masked.reshape(-1, n_features), offsets)
                scores = scores.reshape(len(steps), *base.shape)
                attributions[:, order[steps]] += np.diff(scores, axis=0, prepend=previous).swapaxes(0, 1)
                previous = scores[-1:]
        return base, attributions / len(self._orders)
