"""Shortcuts for building datasets, training models and predicting in tests."""

from dataclasses import fields, is_dataclass

import numpy as np

from engine.data.training_set import TrainingSet
from engine.inference.predictor import Predictor
from engine.learners.context import Context
from engine.learners.registry import fit, resolve
from engine.model.schema import Column, Schema

# One round that reproduces the targets, as far as the tree can.
ONE_EXACT_ROUND = {
    "n_estimators": 1,
    "learning_rate": 1.0,
    "reg_lambda": 0,
    "min_child_weight": 0,
    "min_samples_leaf": 1,
    "subsample": 1.0,
    "colsample_bytree": 1.0,
    "colsample_bynode": 1.0,
    "early_stopping_rounds": None,
}
GROWTHS = ["leafwise", "depthwise", "oblivious"]


def to_matrix(values):
    values = np.asarray(values, float)
    return values[:, None] if values.ndim == 1 else values


def make_training_set(values, target, task="regression", weights=None, categories=None, kinds=None, **roles):
    """Columns are named x0, x1, ... `categories` gives the number of categories by column."""
    values, target = to_matrix(values), np.asarray(target, float)
    sizes = categories or {}
    columns = tuple(
        Column(f"x{j}", "category", tuple(map(str, range(sizes[j]))))
        if j in sizes
        else Column(f"x{j}", (kinds or {}).get(j, "number"))
        for j in range(values.shape[1])
    )
    classes = tuple(range(int(target.max()) + 1)) if task == "classification" else ()
    schema = Schema(columns, "y", task, classes, "exposure" if "offset" in roles else None)
    weights = np.ones(len(target)) if weights is None else np.asarray(weights, float)
    return TrainingSet(schema, values, target, weights, **roles)


def fit_ensemble(data, algorithm, params=None, **context):
    return fit(resolve(algorithm, params or {}, data.schema, len(data)), data, Context(**context))


def fit_boosting(data, context=None, **params):
    return fit_ensemble(data, "gradient_boosting", params, **(context or {}))


def predict_outputs(ensemble, values, offset=None):
    values = to_matrix(values)
    return Predictor(ensemble, values.shape[1]).predict(values, offset)


def predict_targets(ensemble, values, offset=None):
    """Return the class index or the value for each row."""
    predictions = predict_outputs(ensemble, values, offset)
    return predictions[:, 0] if predictions.shape[1] == 1 else predictions.argmax(axis=1)


def list_trees(ensemble):
    return [tree for estimator in ensemble.estimators for tree in estimator.body]


def measure_log_loss(ensemble, data):
    return -np.log(
        predict_outputs(ensemble, data.values)[np.arange(len(data)), data.target.astype(int)]
    ).mean()


def measure_rmse(ensemble, data):
    return np.sqrt(np.mean((predict_targets(ensemble, data.values) - data.target) ** 2))


def dump_contents(node):
    """Return every number in a model, in a form that == compares exactly."""
    if isinstance(node, np.ndarray):
        return [dump_contents(node[name]) for name in node.dtype.names] if node.dtype.names else node.tolist()
    if is_dataclass(node):
        return {field.name: dump_contents(getattr(node, field.name)) for field in fields(node)}
    return [dump_contents(item) for item in node] if isinstance(node, tuple | list) else node


def make_mixed_data(task, n_rows=300, seed=0):
    """Return numbers, small and large categories, a date and a flag, with missing values and weights."""
    random = np.random.default_rng(seed)
    values = np.column_stack(
        [
            random.normal(size=n_rows),
            random.integers(0, 5, n_rows),
            random.normal(size=n_rows).round(1),
            random.integers(0, 300, n_rows),
            1.7e9 + 86_400 * 400 * random.random(n_rows),
            random.integers(0, 2, n_rows),
        ]
    )
    signal = 2 * values[:, 0] + 1.5 * (values[:, 1] % 2) - values[:, 2] + random.normal(0, 0.3, n_rows)
    values[random.random(values.shape) < 0.05] = np.nan
    edges = {"binary": [0.5], "multiclass": [-0.5, 1.5]}.get(task)
    return make_training_set(
        values,
        np.digitize(signal, edges) if edges else signal,
        "classification" if edges else "regression",
        weights=random.uniform(0.2, 3, n_rows),
        categories={1: 5, 3: 300},
        kinds={4: "datetime", 5: "boolean"},
    )
