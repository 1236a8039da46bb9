"""The default search space of each algorithm, with the most influential parameters first."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from engine.model.schema import Schema
from engine.tuning.distributions import ChoiceDistribution, Dimension, NumericDistribution
from engine.tuning.trials import TrialParams

Dimensions = dict[str, Dimension]
ResolvedParams = Mapping[str, Any]

BOOLEAN = ChoiceDistribution((False, True))
# Only this many parameters of each ensemble member are searched, since every dimension costs trials.
DIMENSIONS_PER_MEMBER = 2
# On few rows, most of a split's time goes to its bins, and coarse ones often do no worse.
COARSE_BINS, MAX_ROWS_FOR_COARSE_BINS = 63, 10_000
# In boosting's space, the growth policies under which a parameter is searched.
GROWTH_POLICIES_BY_PARAM = {
    "max_leaves": ("leafwise",),
    "max_depth": ("depthwise", "oblivious"),
    "min_samples_leaf": ("leafwise", "depthwise"),
    "min_child_weight": ("leafwise", "depthwise"),
}


def build_default_space(algorithm: str, params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    return SPACES[algorithm](params, schema, n_rows) if algorithm in SPACES else {}


def list_boosting_moves(best: TrialParams) -> list[TrialParams]:
    """Return parameter changes that often help. Each is applied to the best trial so far, before TPE starts."""
    is_large = (best.get("max_leaves") or 0) > 100
    return [
        {"max_bins": COARSE_BINS},
        {"max_leaves": 128, "min_child_weight": 0.001},
        {"max_leaves": 384} if is_large else {"max_leaves": 8, "reg_lambda": 5.0},
        {"random_thresholds": not best.get("random_thresholds")},
        {"target_statistics_above": 4},
        {"colsample_bynode": 0.25},
        {"reg_lambda": 0.1} if is_large else {"growth": "oblivious", "max_depth": 6, "reg_lambda": 3.0},
        {"learning_rate": (best.get("learning_rate") or 0) / 2},
    ]


def _build_ints(low: int, high: int) -> NumericDistribution:
    return NumericDistribution(low, max(high, low + 1), log=True, is_integer=True)


def _build_choices(*values: Any) -> ChoiceDistribution:
    return ChoiceDistribution(tuple(dict.fromkeys(values)))


def _build_boosting_space(params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    rate, max_categories = params["learning_rate"], max(len(column.categories) for column in schema.columns)
    space: Dimensions = {
        "reg_lambda": NumericDistribution(0.01, 100.0, log=True),
        "colsample_bynode": NumericDistribution(0.1, 1.0),
        "growth": _build_choices(params["growth"], "leafwise", "oblivious"),
        "max_leaves": _build_ints(3, min(512, max(32, n_rows // 16))),
        "max_depth": _build_ints(2, min(10, n_rows.bit_length() - 1)),
        # A lower rate is seldom worse, but takes more rounds: the range stops where the gain is not worth them.
        "learning_rate": NumericDistribution(
            float(f"{rate / 3:.2g}"), min(float(f"{rate * 2:.2g}"), 2.0), log=True
        ),
        "min_samples_leaf": _build_ints(1, min(100, n_rows // 20)),
        "min_child_weight": NumericDistribution(0.001, 10.0, log=True),
        "subsample": NumericDistribution(0.5, 1.0),
        "random_thresholds": BOOLEAN,
    }
    if n_rows <= MAX_ROWS_FOR_COARSE_BINS and not all(column.categories for column in schema.columns):
        space["max_bins"] = _build_choices(params["max_bins"], COARSE_BINS)
    if max_categories > 4:
        space["category_smoothing"] = NumericDistribution(1.0, 100.0, log=True)
        limits = [limit for limit in (4, 16) if limit < max_categories]
        space["target_statistics_above"] = _build_choices(params["target_statistics_above"], *limits)
    return space


def _build_criteria(schema: Schema) -> Dimensions:
    return {"criterion": ChoiceDistribution(("gini", "entropy"))} if schema.classes else {}


def _build_tree_space(params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    return {
        "min_samples_leaf": _build_ints(1, n_rows // 10),
        "max_depth": _build_ints(2, 32),
        **_build_criteria(schema),
    }


def _build_forest_space(params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    return {
        "max_features": NumericDistribution(0.05, 1.0),
        "min_samples_leaf": _build_ints(1, min(64, n_rows // 20)),
        "max_samples": NumericDistribution(0.4, 1.0),
        **_build_criteria(schema),
    }


def _build_nested_space(prefix: str, spec: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    space = build_default_space(spec["algorithm"], spec["params"], schema, n_rows)
    return {f"{prefix}.params.{path}": dim for path, dim in islice(space.items(), DIMENSIONS_PER_MEMBER)}


def _build_bagging_space(params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    space: Dimensions = {
        "max_samples": NumericDistribution(0.3, 1.0),
        "max_features": NumericDistribution(0.3, 1.0),
    }
    return space | _build_nested_space("estimator", params["estimator"], schema, n_rows)


def _build_adaboost_space(params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    space: Dimensions = {
        "learning_rate": NumericDistribution(0.03, 1.5, log=True),
        "n_estimators": _build_ints(25, 400),
    }
    if params["estimator"]["algorithm"] == "decision_tree":
        return space | {"estimator.params.max_depth": _build_ints(1, 10)}
    return space | _build_nested_space("estimator", params["estimator"], schema, n_rows)


def _build_members_space(params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    space: Dimensions = {}
    for index, member in enumerate(params["estimators"]):
        name = index if "." in member["name"] else member["name"]
        space |= _build_nested_space(f"estimators.{name}", member, schema, n_rows)
    return space


def _build_voting_space(params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    weights = {
        f"weights.{index}": NumericDistribution(0.02, 1.0, log=True)
        for index in range(len(params["estimators"]))
    }
    return {**weights, **_build_members_space(params, schema, n_rows)}


def _build_stacking_space(params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    final = _build_nested_space("final_estimator", params["final_estimator"], schema, n_rows)
    return final | _build_members_space(params, schema, n_rows)


def _build_linear_space(params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    return {"reg_lambda": NumericDistribution(0.001, 10_000.0, log=True)}


def _build_neighbors_space(params: ResolvedParams, schema: Schema, n_rows: int) -> Dimensions:
    return {
        "n_neighbors": _build_ints(1, min(200, n_rows // 3)),
        "weights": ChoiceDistribution(("uniform", "distance")),
    }


SPACES: dict[str, Callable[[ResolvedParams, Schema, int], Dimensions]] = {
    "decision_tree": _build_tree_space,
    "bagging": _build_bagging_space,
    "random_forest": _build_forest_space,
    "extra_trees": _build_forest_space,
    "adaboost": _build_adaboost_space,
    "gradient_boosting": _build_boosting_space,
    "voting": _build_voting_space,
    "stacking": _build_stacking_space,
    "blending": _build_stacking_space,
    "linear": _build_linear_space,
    "nearest_neighbors": _build_neighbors_space,
}
