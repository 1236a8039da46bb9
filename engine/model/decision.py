"""The rule that turns class probabilities into a predicted class."""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Floats, Ints


@dataclass(frozen=True)
class DecisionRule:
    """Both fields apply to two-class models only. See `Model.threshold` and `Model.positive_class_index`."""

    threshold: float | None = None
    positive_class_index: int = 1

    def predict_classes(self, probabilities: Floats) -> Ints:
        """Return each row's index in `schema.classes`. Without a threshold, a tie goes to the lowest index."""
        if self.threshold is None:
            class_indices: Ints = probabilities.argmax(axis=1)
            return class_indices
        is_positive = probabilities[:, self.positive_class_index] >= self.threshold
        return (is_positive if self.positive_class_index else ~is_positive).astype(np.intp)
