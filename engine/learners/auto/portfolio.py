"""Choosing the members that `auto` tries, and their parameters.

A short calibration run of boosting measures the dataset's `total_shrinkage`: the learning rate times the best
round. It is low for noisy data, which benefits from a small learning rate and smooth members. A high value calls
for large trees.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.data.folds import FoldIndices
from engine.data.problem import Problem
from engine.learners.auto.budget import TimeBudget
from engine.learners.auto.cross_fitting import cross_boost
from engine.learners.auto.params import ALGORITHMS, AutoParams
from engine.learners.boosting.params import BoostingParams
from engine.learners.boosting.presets import choose_column_sampling
from engine.learners.context import Context
from engine.learners.members import MemberSpec

CALIBRATION_PARAMS = {"learning_rate": 0.2, "n_estimators": 250, "early_stopping_rounds": 20}
CALIBRATION_FRACTION = 0.1
# On fewer rows one fold is too noisy to calibrate on, and the total shrinkage is nearly always low.
MIN_CALIBRATION_ROWS, LOW_SHRINKAGE = 1000, 6.0
HIGH_SHRINKAGE = 25.0
ROUNDS, MIN_ROUNDS, MAX_ROUNDS = 250, 20, 1000
# A multiclass round has one tree per class.
MAX_TREES = 3000
RATE_RANGE = (0.02, 0.3)
MAX_CANDIDATES = 24

LARGE_TABLE_ROWS = 300_000
MAX_ROWS_FOR_BOTH_FORESTS = 2000
# Rows x columns x outputs, up to which a member is cheap enough to try where it seldom helps.
MAX_CHEAP_ELEMENTS = 2_000_000

Candidate = tuple[str, str, dict[str, Any]]


@dataclass(frozen=True)
class DatasetStatistics:
    """Statistics of the rows that one member is trained on."""

    n_rows: int
    n_features: int
    n_classes: int
    total_shrinkage: float = LOW_SHRINKAGE
    seconds_per_round: float = 0.0  # over all folds; 0 without calibration

    @property
    def is_noisy(self) -> bool:
        return self.total_shrinkage < HIGH_SHRINKAGE

    @property
    def is_cheap(self) -> bool:
        return self.n_rows * self.n_features * max(1, self.n_classes - 1) <= MAX_CHEAP_ELEMENTS

    @property
    def n_leaves(self) -> int:
        return int(np.clip(self.n_rows**0.5 / 3.5, 6, 64))


def plan_portfolio(
    problem: Problem, splits: list[FoldIndices], params: AutoParams, budget: TimeBudget, context: Context
) -> Iterator[MemberSpec]:
    """Yield members, the most useful first. Each is planned lazily, from the time that remains in `budget`."""
    schema = params.resolution.schema
    stats = DatasetStatistics(params.resolution.n_rows, len(problem.usable), problem.n_classes)
    can_calibrate = len(splits) > 1 and "gradient_boosting" not in params.exclude
    if can_calibrate and (stats.n_rows >= MIN_CALIBRATION_ROWS or budget.is_limited):
        stats = _run_calibration(stats, problem, splits, params, budget, context)
    is_basic_task = schema.task != "ranking" and not schema.exposure
    candidates = _plan_standard(stats, budget, is_forced="gradient_boosting" in params.exclude)
    # The one member that holds training rows is tried only on request, as by excluding all others.
    if set(ALGORITHMS) - set(params.exclude) == {"nearest_neighbors"}:
        candidates = iter([("neighbours", "nearest_neighbors", {})])
    if budget.is_limited:
        candidates = itertools.chain(candidates, _plan_variants(stats, budget))
    for name, algorithm, values in itertools.islice(candidates, MAX_CANDIDATES):
        if algorithm not in params.exclude and (is_basic_task or algorithm == "gradient_boosting"):
            yield MemberSpec(name=name, algorithm=algorithm, params=values).resolve_spec(
                params.resolution, name
            )


def _plan_standard(stats: DatasetStatistics, budget: TimeBudget, is_forced: bool) -> Iterator[Candidate]:
    """Yield the standard members. Those too costly for the dataset are skipped unless `is_forced`."""
    is_large = stats.n_rows > LARGE_TABLE_ROWS
    yield "boosting", "gradient_boosting", _plan_leafwise(stats) | _plan_rounds(stats, budget)
    if is_forced or not is_large:
        yield "extra trees", "extra_trees", _plan_forest(stats) | {"max_features": 0.4}
    if is_forced or stats.is_cheap:
        yield "linear", "linear", {"reg_lambda": 3.0}
    yield "random-cut boosting", "gradient_boosting", _plan_random(stats) | _plan_rounds(stats, budget)
    if stats.is_noisy and not is_large:
        oblivious = _plan_oblivious(stats) | _plan_rounds(stats, budget, factor=1.5)
        yield "oblivious boosting", "gradient_boosting", oblivious
    if is_forced or stats.n_rows <= MAX_ROWS_FOR_BOTH_FORESTS:
        yield "random forest", "random_forest", _plan_forest(stats)


def _plan_variants(stats: DatasetStatistics, budget: TimeBudget) -> Iterator[Candidate]:
    """Yield boosting members whose parameters are sampled around the standard ones."""
    random = np.random.default_rng(0)

    def pick_one(*choices: Any) -> Any:
        return choices[random.integers(len(choices))]

    for number in itertools.count(2):
        params = (_plan_leafwise, _plan_oblivious, _plan_leafwise, _plan_random)[number % 4](stats)
        params |= {
            "colsample_bytree": pick_one(0.35, 0.6, 1.0),
            "subsample": pick_one(0.7, 1.0),
            "reg_lambda": pick_one(0.1, 1.0, 5.0),
            "target_statistics_above": pick_one(4, 64),
        }
        if "max_leaves" in params:
            params["max_leaves"] = int(params["max_leaves"] * pick_one(0.5, 1, 2, 3))
            params["min_samples_leaf"] = max(1, int(params["min_samples_leaf"] * pick_one(0.3, 1, 3)))
        else:
            params["max_depth"] += pick_one(-1, 1, 2)
        yield f"boosting {number}", "gradient_boosting", params | _plan_rounds(stats, budget)


def _plan_trees(stats: DatasetStatistics) -> dict[str, Any]:
    # On a small dataset, more bins than these cost time and do not improve accuracy.
    return {
        "max_bins": 32 if stats.n_rows < 1000 else 64 if stats.n_rows < 4000 else 255,
        "random_thresholds": False,
        "subsample": 0.8,
        "colsample_bytree": 1.0,
    }


def _plan_leafwise(stats: DatasetStatistics) -> dict[str, Any]:
    return (
        _plan_trees(stats)
        | choose_column_sampling(stats.n_features)
        | {
            "max_leaves": stats.n_leaves,
            "min_samples_leaf": int(np.clip(stats.n_rows // 20, 1, 10)),
            "subsample": 1.0,
        }
    )


def _plan_random(stats: DatasetStatistics) -> dict[str, Any]:
    return _plan_trees(stats) | {
        "random_thresholds": True,
        "max_bins": min(128, _plan_trees(stats)["max_bins"]),
        "max_leaves": int(stats.n_leaves * (1.5 if stats.is_noisy else 3)),
        "min_samples_leaf": 1 if stats.n_rows < 1000 else 3,
        "colsample_bynode": 0.7,
        "target_statistics_above": 8,
    }


def _plan_oblivious(stats: DatasetStatistics) -> dict[str, Any]:
    return _plan_trees(stats) | {
        "growth": "oblivious",
        "max_bins": min(128, _plan_trees(stats)["max_bins"]),
        "max_depth": 4 if stats.n_rows < 1000 else 6,
        "reg_lambda": 3.0,
        "colsample_bynode": 0.5,
        "target_statistics_above": 8,
    }


def _plan_forest(stats: DatasetStatistics) -> dict[str, Any]:
    """Return forest parameters. Regression trees have nearly a leaf per row, so they are fewer and smaller."""
    total_rows, max_leaves = (1_000_000, 100_000) if stats.n_classes else (300_000, 10_000)
    return ({"criterion": "entropy"} if stats.n_classes > 2 else {}) | {
        "n_estimators": int(np.clip(total_rows // stats.n_rows, 10, 40)),
        "min_samples_leaf": max(1 if stats.n_classes else 2, 1 + stats.n_rows // max_leaves),
    }


def _plan_rounds(stats: DatasetStatistics, budget: TimeBudget, factor: float = 1.0) -> dict[str, Any]:
    """Return a learning rate that reaches the total shrinkage in the rounds that `budget` allows, and round limits."""
    rounds: float = ROUNDS
    if budget.is_limited and stats.seconds_per_round:
        max_rounds = budget.seconds_left / stats.seconds_per_round
        rounds = np.clip(max(min(ROUNDS, max_rounds / 2), max_rounds / 12), MIN_ROUNDS, MAX_ROUNDS)
    rate = np.clip(
        factor * stats.total_shrinkage / rounds, RATE_RANGE[0] * min(1, ROUNDS / rounds), RATE_RANGE[1]
    )
    return {
        "learning_rate": float(f"{rate:.2g}"),
        "n_estimators": int(min(3 * rounds, max(rounds, MAX_TREES / max(1, stats.n_classes)))),
        "early_stopping_rounds": int(max(20, rounds // 8)),
    }


def _run_calibration(
    stats: DatasetStatistics,
    problem: Problem,
    splits: list[FoldIndices],
    params: AutoParams,
    budget: TimeBudget,
    context: Context,
) -> DatasetStatistics:
    trial = params.resolution.resolve("gradient_boosting", _plan_leafwise(stats) | CALIBRATION_PARAMS).params
    assert isinstance(trial, BoostingParams)
    run_budget = TimeBudget(CALIBRATION_FRACTION * budget.seconds if budget.is_limited else None)
    result = cross_boost(trial, problem, splits[:1], context, run_budget)
    n_best, n_run = len(result.models[0].estimators), result.curve[-1]["round"]
    # A lower learning rate reaches a slightly higher total, and a run that was still improving a much higher one.
    shrinkage = CALIBRATION_PARAMS["learning_rate"] * n_best * (1.2 if n_best < n_run else 2)
    shrinkage = max(shrinkage, LOW_SHRINKAGE) if stats.n_rows >= MIN_CALIBRATION_ROWS else LOW_SHRINKAGE
    seconds_per_round = len(splits) * run_budget.seconds_spent / n_run
    return DatasetStatistics(stats.n_rows, stats.n_features, stats.n_classes, shrinkage, seconds_per_round)
