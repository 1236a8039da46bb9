"""CART (Breiman, Friedman, Olshen and Stone, 1984)."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from engine.data.problem import Problem, count_model_features
from engine.errors import InvalidParameterError
from engine.growing.cart.grower import CartGrower
from engine.growing.cart.state import ENTROPY, GINI, VARIANCE, CartConfig
from engine.learners.context import Context
from engine.learners.learner import Count, Fraction, Learner, LearnerParams, NonNegative, ResolutionContext
from engine.model.ensemble import Ensemble, Estimator
from engine.model.schema import Schema

MAX_LEAVES = 65_536
NO_LIMIT = 2**31 - 1
BYTES_PER_LEAF = 60

FeatureCount = Count | Fraction | Literal["sqrt", "log2"]
MaxBins = Annotated[int, Field(ge=2, le=65_535)]
MaxLeaves = Annotated[int, Field(ge=2, le=MAX_LEAVES)]


class TreeParams(LearnerParams):
    criterion: Literal["gini", "entropy", "squared_error"] | None = None
    """The impurity that splits minimize. By default gini for classification and squared_error for regression."""
    max_depth: Count | None = None
    """The maximum number of splits from the root to a leaf; null for no limit."""
    max_leaves: MaxLeaves | None = None
    """Grow the best splits first, up to this many leaves; null for no limit."""
    min_samples_split: Annotated[Count, Field(ge=2)] = 2
    """The minimum number of rows required to split a node."""
    min_samples_leaf: Count = 1
    """The minimum number of rows in a leaf, regardless of weights."""
    max_features: FeatureCount | None = None
    """Features sampled at each split: an integer is a count and a float a fraction; null for all."""
    min_category_weight: NonNegative = 0.0
    """Categories with less weight than this in a node are ordered at random, and not by their few targets."""
    ccp_alpha: NonNegative = 0.0
    """Cost-complexity pruning: the impurity reduction per leaf that a subtree needs to be kept."""
    max_bins: MaxBins | None = None
    """Group each numeric feature into this many bins, which is faster; null considers every distinct value."""

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        resolution.require_basic_task()
        allowed = ("gini", "entropy") if resolution.is_classification else ("squared_error",)
        if self.criterion not in (None, *allowed):
            raise InvalidParameterError(
                f"The criterion '{self.criterion}' does not apply to {resolution.schema.task}. "
                f"Use {' or '.join(allowed)}."
            )
        check_feature_count(self.max_features, count_model_features(resolution.schema))
        return self.model_copy(update={"criterion": self.criterion or allowed[0]})

    def estimate_bytes(self, n_rows: int, schema: Schema) -> int:
        n_leaves = min(
            n_rows // self.min_samples_leaf, self.max_leaves or n_rows, 2 ** min(self.max_depth or 40, 40)
        )
        return BYTES_PER_LEAF * (n_leaves // 3 if schema.classes else n_leaves)


def check_feature_count(max_features: FeatureCount | None, n_available: int) -> None:
    if isinstance(max_features, int) and max_features > n_available:
        raise InvalidParameterError(
            f"'max_features' is {max_features}, but there are only {n_available} features."
        )


def count_features(max_features: FeatureCount | None, n_available: int) -> int:
    if isinstance(max_features, str):
        return max(1, math.isqrt(n_available) if max_features == "sqrt" else int(math.log2(n_available)))
    if isinstance(max_features, float):
        return max(1, int(max_features * n_available + 1e-9))
    return min(max_features or n_available, n_available)


def cart_grower(
    problem: Problem,
    params: TreeParams,
    threads: int,
    *,
    n_available: int | None = None,
    random_thresholds: bool = False,
) -> CartGrower:
    criterion = ENTROPY if params.criterion == "entropy" else GINI if problem.n_classes > 2 else VARIANCE
    config = CartConfig(
        criterion=criterion,
        class_bits=0 if criterion == VARIANCE else (problem.n_classes - 1).bit_length(),
        n_classes=problem.n_classes,
        max_depth=params.max_depth or NO_LIMIT,
        max_leaves=params.max_leaves or 0,
        min_samples_split=max(params.min_samples_split, 2 * params.min_samples_leaf),
        min_samples_leaf=params.min_samples_leaf,
        max_features=count_features(params.max_features, n_available or len(problem.usable)),
        min_category_weight=float(params.min_category_weight),
        random_thresholds=random_thresholds,
        ccp_alpha=float(params.ccp_alpha),
    )
    return CartGrower(problem, config, params.max_bins, threads)


def fit(problem: Problem, params: TreeParams, context: Context) -> Ensemble:
    tree, _ = cart_grower(problem, params, context.threads).grow(problem.weights, context.seed_for(0))
    return Ensemble(LEARNER.name, (Estimator((tree,)),), np.zeros(problem.n_outputs))


LEARNER = Learner("decision_tree", "One CART tree: easy to read, and quick to overfit.", TreeParams, fit)
