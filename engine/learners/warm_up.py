"""Compiling, or loading from the cache, every kernel that training uses."""

from dataclasses import replace
from typing import Any

import numpy as np

from engine.data.training_set import TrainingSet
from engine.learners.context import Context
from engine.learners.registry import fit, resolve
from engine.model.schema import Column, Schema

N_ROWS = 60


def warm_up() -> None:
    rows = np.arange(N_ROWS)
    columns = (Column("number"), Column("category", "category", ("a", "b", "c")))
    values = np.column_stack([rows, rows % 3]).astype(np.float64)
    regression = TrainingSet(Schema(columns, "y", "regression"), values, values[:, 1], np.ones(N_ROWS))
    multiclass = replace(regression, schema=Schema(columns, "y", "classification", (0, 1, 2)))
    binary = replace(
        regression, schema=Schema(columns, "y", "classification", (0, 1)), target=values[:, 0] % 2
    )
    ranking = replace(regression, schema=Schema(columns, "y", "ranking"), groups=rows // 6)
    minimal = {"n_estimators": 1, "target_statistics_above": 2}
    cases: list[tuple[TrainingSet, str, dict[str, Any]]] = [
        (multiclass, "decision_tree", {}),
        (multiclass, "random_forest", {"n_estimators": 1}),
        (multiclass, "nearest_neighbors", {}),
        (multiclass, "gradient_boosting", minimal),
        (binary, "gradient_boosting", minimal),
        (binary, "gradient_boosting", minimal | {"loss": "exponential"}),
        (regression, "gradient_boosting", minimal),
        (regression, "gradient_boosting", minimal | {"loss": "poisson"}),
        (ranking, "gradient_boosting", minimal),
        (regression, "gradient_boosting", minimal | {"loss": "huber", "monotone_constraints": {"number": 1}}),
    ]
    for data, algorithm, params in cases:
        fit(resolve(algorithm, params, data.schema, N_ROWS), data, Context())
