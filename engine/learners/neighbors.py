"""Nearest neighbors, on standardized numeric features and category matches."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from engine.data.problem import Problem
from engine.data.standardization import standardize_features
from engine.errors import InvalidParameterError
from engine.learners.context import Context
from engine.learners.learner import Learner, LearnerParams, ResolutionContext
from engine.model.baselines import Neighbors
from engine.model.ensemble import Ensemble, Estimator


class NeighborsParams(LearnerParams):
    n_neighbors: Annotated[int, Field(ge=1, le=1000)] = 5
    """The number of nearest training rows that a prediction uses."""
    weights: Literal["uniform", "distance"] = "uniform"
    """Weight the neighbors equally (uniform), or nearer ones more (distance)."""

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        resolution.require_basic_task()
        if "n_neighbors" in self.model_fields_set and self.n_neighbors > resolution.n_rows:
            raise InvalidParameterError(
                f"'n_neighbors' is {self.n_neighbors}, but there are only {resolution.n_rows} rows."
            )
        return self.model_copy(update={"n_neighbors": min(self.n_neighbors, resolution.n_rows)})


def fit(problem: Problem, params: NeighborsParams, context: Context) -> Ensemble:
    is_category = problem.n_categories[problem.usable] > 0
    standard = standardize_features(problem, problem.usable)
    points = standard.values.astype(np.float32)
    points[:, is_category] = np.nan_to_num(problem.values[:, problem.usable[is_category]], nan=-1)
    neighbors = Neighbors(
        features=problem.usable.astype(np.int32),
        centres=standard.centers,
        scales=standard.scales,
        is_category=is_category,
        points=points,
        targets=problem.target,
        weights=problem.weights,
        n_neighbors=min(params.n_neighbors, len(problem)),
        by_distance=params.weights == "distance",
        n_classes=problem.n_classes,
        bounds=standard.bounds,
    )
    return Ensemble(LEARNER.name, (Estimator(neighbors),), np.zeros(problem.n_outputs))


LEARNER = Learner(
    "nearest_neighbors",
    "Predicts from the most similar training rows, which the model stores.",
    NeighborsParams,
    fit,
)
