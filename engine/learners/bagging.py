"""Bagging (Breiman, 1996), pasting and random subspaces, over any base learner."""

from collections.abc import Callable, Sequence
from typing import Literal, Self

import numpy as np

from engine.arrays import Ints
from engine.data.entities import encode_groups
from engine.data.folds import count_split_units
from engine.data.problem import Problem, count_model_features
from engine.errors import InvalidParameterError
from engine.kernels.threads import map_parallel
from engine.learners.base_learner import BaseLearner, TreeBaseLearner, prepare_base_learner
from engine.learners.context import Context, ParallelSteps
from engine.learners.decision_tree import FeatureCount, TreeParams, check_feature_count, count_features
from engine.learners.learner import (
    Count,
    Estimators,
    Fraction,
    Learner,
    LearnerParams,
    ResolutionContext,
    Spec,
)
from engine.model.bag import Bagging
from engine.model.ensemble import Ensemble, Estimator
from engine.model.schema import Schema

# Averaging smooths thresholds, so binning costs bagged trees almost no accuracy. Overfitting rare
# categories does cost accuracy, since every tree then makes the same error.
BAGGED_TREE_DEFAULTS = {"max_bins": 255, "min_category_weight": 10}


def get_min_leaf_size(resolution: ResolutionContext) -> int:
    """Return the default `min_samples_leaf`. A regression leaf of one row would disclose that row's target."""
    return 1 if resolution.is_classification else 2


class BootstrapParams(LearnerParams):
    n_estimators: Estimators = 100
    """The number of estimators."""
    max_samples: Count | Fraction = 1.0
    """Rows sampled for each estimator: an integer is a count and a float a fraction."""
    bootstrap: bool = True
    """Sample rows with replacement. If false, the algorithm is pasting."""
    voting: Literal["soft", "hard"] | None = None
    """In classification: average the probabilities (soft, the default) or count one vote each (hard)."""

    def resolve_bagging(self, resolution: ResolutionContext) -> Self:
        if isinstance(self.max_samples, int) and self.max_samples > resolution.n_rows:
            raise InvalidParameterError(
                f"'max_samples' is {self.max_samples}, but there are only {resolution.n_rows} rows."
            )
        return self.resolve_conditional(resolution.is_classification, "voting", "to classification", "soft")

    @property
    def leaves_rows_out(self) -> bool:
        return self.bootstrap or isinstance(self.max_samples, int) or self.max_samples < 1


class BaggingParams(BootstrapParams):
    estimator: Spec = Spec.model_construct(algorithm="decision_tree", params={})
    """The base learner that is fitted to each sample: an algorithm and its parameters."""
    max_features: FeatureCount = 1.0
    """Features sampled for each estimator: an integer is a count and a float a fraction."""

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        resolution.require_basic_task()
        n_available = count_model_features(resolution.schema)
        check_feature_count(self.max_features, n_available)
        tree_defaults = BAGGED_TREE_DEFAULTS | {"min_samples_leaf": get_min_leaf_size(resolution)}
        defaults = tree_defaults if self.estimator.algorithm == "decision_tree" else {}
        estimator = self.estimator.resolve_spec(resolution, "'estimator'", **defaults)
        if isinstance(tree := estimator.config.params, TreeParams):
            check_feature_count(tree.max_features, count_features(self.max_features, n_available))
        return self.resolve_bagging(resolution).model_copy(update={"estimator": estimator})

    @property
    def nested_specs(self) -> Sequence[Spec]:
        return [self.estimator]

    def estimate_bytes(self, n_rows: int, schema: Schema) -> int:
        return self.n_estimators * self.estimator.config.params.estimate_bytes(n_rows * 2 // 3, schema)


def fit_bagged(
    name: str,
    base: BaseLearner,
    problem: Problem,
    params: BootstrapParams,
    context: Context,
    sample_columns: Callable[[int], Ints | None] = lambda seed: None,
) -> Ensemble:
    samples = params.max_samples
    fraction = min(samples / len(problem), 1.0) if isinstance(samples, int) else samples
    group_of_row = None if problem.groups is None else encode_groups(problem.groups)
    unit_count = count_split_units(problem)
    n_sampled = max(1, round(fraction * unit_count))
    bagging = Bagging(unit_count, n_sampled, params.bootstrap, context.seed_for(-1), group_of_row is not None)
    steps = ParallelSteps(context, params.n_estimators)

    def fit_estimator(index: int) -> Estimator:
        inner = steps.create_step(index)
        counts = bagging.compute_counts(index)[slice(None) if group_of_row is None else group_of_row]
        fitted = base.fit(problem.weights * counts, inner, sample_columns(inner.seed))
        inner.report(1.0, None)
        return Estimator(
            (fitted.to_hard_vote() if params.voting == "hard" else fitted).body, 1 / params.n_estimators
        )

    threads = context.limit_threads(len(problem)) if isinstance(base, TreeBaseLearner) else context.threads
    estimators = map_parallel(fit_estimator, range(params.n_estimators), threads)
    return Ensemble(name, tuple(estimators), np.zeros(problem.n_outputs), bagging=bagging)


def fit(problem: Problem, params: BaggingParams, context: Context) -> Ensemble:
    n_usable = len(problem.usable)
    n_sampled = count_features(params.max_features, n_usable)

    def sample_columns(seed: int) -> Ints | None:
        if n_sampled >= n_usable:
            return None
        return np.sort(np.random.default_rng(seed).permutation(n_usable)[:n_sampled])

    base = prepare_base_learner(params.estimator.config, problem, context.threads, n_sampled)
    return fit_bagged(LEARNER.name, base, problem, params, context, sample_columns)


LEARNER = Learner(
    "bagging", "Any algorithm, fitted to many samples of the rows and averaged.", BaggingParams, fit
)
