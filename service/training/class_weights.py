"""The job option `class_weight`, as a weight factor for each class."""

from collections.abc import Mapping

import numpy as np

from engine.data.training_set import TrainingSet
from engine.learners.registry import compute_relative_weights
from service.core.errors import InvalidInputError, suggest_similar_name
from service.tables.formatting import format_label

CLASS_WEIGHT_WARNING = (
    "`class_weight` shifts the probabilities toward the heavier classes, so they no longer match how often each "
    "occurs. Metrics ignore it. To trade errors and keep the probabilities, set a threshold instead."
)


def compute_class_weights(
    requested: str | Mapping[str, float] | None, data: TrainingSet
) -> tuple[float, ...] | None:
    if requested is None:
        return None
    if not data.n_classes:
        raise InvalidInputError(
            f"`class_weight` does not apply to {data.schema.task}. Use a `weight` column."
        )
    if isinstance(requested, str):
        totals = np.bincount(data.target.astype(np.int64), compute_relative_weights(data), data.n_classes)
        return tuple((totals.mean() / totals).tolist())
    labels = list(map(format_label, data.schema.classes))
    for label in requested:
        if label not in labels:
            raise InvalidInputError(
                f"`class_weight` names {label!r}, which is not a class. {suggest_similar_name(label, labels)}"
            )
    return tuple(requested.get(label, 1.0) for label in labels)
