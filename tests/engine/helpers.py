"""Datasets and training shortcuts for the tests of validation and inspection."""

import numpy as np

from engine.evaluation.validation import Validation
from engine.learners.context import Context
from engine.learners.registry import LEARNERS, resolve
from engine.training.pipeline import train
from tests.engine.learners.training import make_training_set

FEW_ESTIMATORS = {"n_estimators": 10}
MEMBERS = {
    "estimators": [
        {"name": "tree", "algorithm": "decision_tree"},
        {"name": "forest", "algorithm": "random_forest", "params": FEW_ESTIMATORS},
    ]
}


def get_small_params(algorithm):
    fields = LEARNERS[algorithm].params.model_fields
    return (
        FEW_ESTIMATORS
        if "n_estimators" in fields
        else MEMBERS
        if "estimators" in fields and algorithm != "auto"
        else {}
    )


def make_signal_data(n_rows, n_classes=0, seed=0):
    """Return a training set in which x0 is the strongest feature, x1 is weaker, and x2 and x3 are noise."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(n_rows, 4))
    target = 2 * values[:, 0] + values[:, 1] + random.normal(0, 0.5, n_rows)
    if n_classes:
        target = np.searchsorted(np.quantile(target, np.arange(1, n_classes) / n_classes), target)
    return make_training_set(values, target, "classification" if n_classes else "regression")


def resolve_for_data(data, algorithm, params=None):
    return resolve(algorithm, params or {}, data.schema, len(data))


def train_with_validation(data, algorithm, params=None, context=None, **validation):
    return train(
        resolve_for_data(data, algorithm, params), data, Validation(**validation), context or Context()
    )
