"""Default parameters, in increasing precedence: the field's, the growth policy's, and the preset's or the data's."""

from collections.abc import Mapping
from typing import Any

from engine.model.schema import Schema

GROWTH_DEFAULTS: dict[str, dict[str, Any]] = {
    "leafwise": {"max_depth": None, "max_leaves": 31},
    "depthwise": {"max_depth": 6, "max_leaves": None},
    "oblivious": {"max_depth": 6, "max_leaves": None, "min_samples_leaf": 1, "min_child_weight": 0.0},
}

# By default, the libraries that the presets reproduce neither subsample nor stop early.
_PRESET_BASE = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "min_samples_leaf": 1,
    "min_child_weight": 0.0,
    "reg_lambda": 0.0,
    "subsample": 1.0,
    "colsample_bytree": 1.0,
    "colsample_bynode": 1.0,
    "category_smoothing": 0.0,
    "target_statistics_above": 255,
    "max_combination_size": 1,
    "early_stopping_rounds": None,
}

PRESETS: dict[str, dict[str, Any]] = {
    "friedman": _PRESET_BASE
    | {"growth": "depthwise", "max_depth": 3, "split_gain": "gradient", "max_delta_step": None},
    "xgboost": _PRESET_BASE
    | {
        "growth": "depthwise",
        "learning_rate": 0.3,
        "min_child_weight": 1.0,
        "reg_lambda": 1.0,
        "max_delta_step": None,
        "weighted_bins": True,
        "target_statistics_above": 10_000,
        "max_cat_threshold": 64,
        "softmax_hessian_scale": 2.0,
    },
    "lightgbm": _PRESET_BASE
    | {"growth": "leafwise", "min_samples_leaf": 20, "min_child_weight": 1e-3, "category_smoothing": 10.0},
    "catboost": _PRESET_BASE
    | {
        "growth": "oblivious",
        "n_estimators": 1000,
        "learning_rate": None,
        "reg_lambda": 3.0,
        "subsample": 0.8,
        "target_statistics_above": 2,
        "max_combination_size": 4,
    },
}


# More rows allow a higher learning rate: the rate at 2,000 rows, and the exponent of the row count.
GENERAL_RATE = (0.045, 0.2)
# For regression, two classes and more; fitted to the rates that CatBoost reports.
CATBOOST_RATES = ((0.0457, 0.158), (0.01385, 0.427), (0.082, 0.051))
# The minimum of rounds times learning rate. A model with few rounds gets a higher rate to reach it.
MIN_TOTAL_SHRINKAGE = 5
MAX_RATE = 0.3

# With fewer rows, none are held out for early stopping.
MIN_ROWS_FOR_STOPPING = 50
ROUNDS_WITHOUT_STOPPING = 200
# With fewer rows the best threshold mostly fits noise, and a random one does better, given enough rounds.
MIN_ROWS_FOR_BEST_SPLITS = 2000
# A tree that sampled fewer features would seldom contain those that interact.
MIN_FEATURES = 5
# Confidently misclassified rows have a hessian near 0, so their Newton step is unbounded.
MAX_LOGIT_STEP = 10.0


def choose_defaults(provided: Mapping[str, Any], schema: Schema, n_rows: int) -> dict[str, Any]:
    preset = PRESETS.get(provided.get("preset") or "", {})
    growth = provided.get("growth", preset.get("growth", "leafwise"))
    defaults = {"max_delta_step": MAX_LOGIT_STEP} if schema.classes else {}
    defaults |= GROWTH_DEFAULTS[growth] | (preset or _choose_data_defaults(provided, schema, n_rows))
    return defaults if growth == preset.get("growth") else defaults | GROWTH_DEFAULTS[growth]


def choose_learning_rate(preset: str | None, n_classes: int, n_rows: int, n_rounds: int) -> float:
    rate, power = CATBOOST_RATES[(n_classes > 0) + (n_classes > 2)] if preset == "catboost" else GENERAL_RATE
    return float(f"{min(MAX_RATE, max(rate * (n_rows / 2000) ** power, MIN_TOTAL_SHRINKAGE / n_rounds)):.3g}")


def choose_column_sampling(n_features: int) -> dict[str, float]:
    return {
        "colsample_bytree": round(min(1, max(0.6, MIN_FEATURES / n_features)), 2),
        "colsample_bynode": 0.7,
    }


def _choose_data_defaults(provided: Mapping[str, Any], schema: Schema, n_rows: int) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    if n_rows < MIN_ROWS_FOR_STOPPING:
        defaults |= {"min_child_weight": 0.0, "subsample": 1.0, "early_stopping_rounds": None}
    elif n_rows < MIN_ROWS_FOR_BEST_SPLITS and "n_estimators" not in provided:
        defaults |= {"random_thresholds": True, "colsample_bynode": 1.0}
    elif n_rows >= MIN_ROWS_FOR_BEST_SPLITS:
        defaults |= choose_column_sampling(len(schema.columns)) | {"subsample": 1.0, "min_samples_leaf": 10}
    if (defaults | dict(provided)).get("early_stopping_rounds", 1) is None:
        defaults["n_estimators"] = ROUNDS_WITHOUT_STOPPING
    return defaults
