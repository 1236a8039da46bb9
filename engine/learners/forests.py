"""Random forests (Breiman, 2001) and extremely randomized trees (Geurts, Ernst and Wehenkel, 2006)."""

from typing import Self

from engine.data.problem import Problem
from engine.learners.bagging import BAGGED_TREE_DEFAULTS, BootstrapParams, fit_bagged, get_min_leaf_size
from engine.learners.base_learner import TreeBaseLearner
from engine.learners.context import Context
from engine.learners.decision_tree import FeatureCount, MaxBins, TreeParams, cart_grower
from engine.learners.learner import Count, Learner, NonNegative, ResolutionContext
from engine.model.ensemble import Ensemble
from engine.model.schema import Schema


class ForestParams(TreeParams, BootstrapParams):
    min_samples_leaf: Count = 1
    """The minimum number of rows in a leaf, regardless of weights. By default 1, or 2 in regression."""
    max_features: FeatureCount | None = None
    """Features sampled at each split: an integer is a count and a float a fraction; null for all.
    By default the square root of their number in classification, and a third in regression."""
    min_category_weight: NonNegative = BAGGED_TREE_DEFAULTS["min_category_weight"]
    """Categories with less weight than this in a node are ordered at random, and not by their few targets."""
    max_bins: MaxBins | None = BAGGED_TREE_DEFAULTS["max_bins"]
    """Group each numeric feature into this many bins, which is faster; null considers every distinct value."""

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        params = super().resolve_defaults(resolution).resolve_bagging(resolution)
        defaults = {
            "max_features": "sqrt" if resolution.is_classification else 1 / 3,
            "min_samples_leaf": get_min_leaf_size(resolution),
        }
        return params.model_copy(update={k: v for k, v in defaults.items() if k not in self.model_fields_set})

    def estimate_bytes(self, n_rows: int, schema: Schema) -> int:
        return self.n_estimators * super().estimate_bytes(
            n_rows * 2 // 3 if self.bootstrap else n_rows, schema
        )


class ExtraTreesParams(ForestParams):
    bootstrap: bool = False
    """Sample rows with replacement. If false and max_samples is 1.0, every tree is trained on every row."""


def fit_random_forest(problem: Problem, params: ForestParams, context: Context) -> Ensemble:
    trees = TreeBaseLearner(cart_grower(problem, params, context.threads))
    return fit_bagged(RANDOM_FOREST.name, trees, problem, params, context)


def fit_extra_trees(problem: Problem, params: ExtraTreesParams, context: Context) -> Ensemble:
    trees = TreeBaseLearner(cart_grower(problem, params, context.threads, random_thresholds=True))
    return fit_bagged(EXTRA_TREES.name, trees, problem, params, context)


RANDOM_FOREST = Learner(
    "random_forest", "Bagged trees that sample a few features at each split.", ForestParams, fit_random_forest
)
EXTRA_TREES = Learner(
    "extra_trees", "A forest whose thresholds are random too.", ExtraTreesParams, fit_extra_trees
)
