"""Contributions, permutation importance and cross-validation against reference libraries, and interval coverage.

python -m benchmarks.explaining [DATASETS] [--only coverage] [--rows 20000]

Everything runs on one thread. A ratio is the peer's time over ours.
"""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import shap
import xgboost
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

from benchmarks.harness import generate_dataset, load_datasets
from engine.data.training_set import TrainingSet
from engine.evaluation.conformal import ConformalPredictor
from engine.evaluation.evaluation_set import EvaluationSet
from engine.evaluation.validation import Validation
from engine.formats.importers.detection import import_model
from engine.inference.predictor import Predictor
from engine.inspection.importance import compute_permutation_losses
from engine.inspection.shap.explainer import ShapExplainer
from engine.learners.context import Context
from engine.learners.registry import resolve
from engine.metrics.metric_set import MetricSet
from engine.model.ensemble import Ensemble, Model
from engine.model.tree import Tree
from engine.training.pipeline import TrainingResult, train

COLUMNS = 28
COVERAGE = 0.9
COVERAGE_DATASETS = ("california_housing", "bike_sharing")
# Our parameters, and scikit-learn's model at the same settings.
PAIRS = {
    "random_forest": (
        {"n_estimators": 30, "max_features": 9, "min_samples_leaf": 1},
        RandomForestRegressor(30, max_features=9, random_state=0),
    ),
    "gradient_boosting": (
        {
            "preset": "lightgbm",
            "n_estimators": 100,
            "learning_rate": 0.1,
            "max_leaves": 63,
            "min_samples_leaf": 20,
            "subsample": 1.0,
            "colsample_bytree": 1.0,
            "early_stopping_rounds": None,
        },
        HistGradientBoostingRegressor(max_leaf_nodes=63, early_stopping=False),
    ),
}


def train_model(data: TrainingSet, algorithm: str, params: dict[str, Any], method: Any) -> TrainingResult:
    return train(
        resolve(algorithm, params, data.schema, len(data)), data, Validation(method=method), Context()
    )


def to_shap_model(ensemble: Ensemble) -> dict[str, Any]:
    """Convert an ensemble with only numeric splits to shap's library-independent format."""

    def convert_tree(weight: float, tree: Tree) -> dict[str, Any]:
        splits, n_splits = tree.splits, len(tree.splits)
        left, right = (
            np.where(splits[side] < 0, n_splits + ~splits[side], splits[side]) for side in ("left", "right")
        )
        covers = np.append(np.zeros(n_splits), tree.leaves["cover"])
        for node in reversed(range(n_splits)):
            covers[node] = covers[left[node]] + covers[right[node]]
        at_leaves = np.full(n_splits + 1, -1)
        return {
            "children_left": np.append(left, at_leaves),
            "children_right": np.append(right, at_leaves),
            "children_default": np.append(np.where(splits["missing_left"], left, right), at_leaves),
            "features": np.append(splits["feature"], at_leaves),
            "thresholds": np.append(splits["threshold"], at_leaves),
            "values": weight * np.pad(tree.leaf_values, ((n_splits, 0), (0, 0))),
            "node_sample_weight": covers,
        }

    return {"trees": [convert_tree(e.weight, tree) for e in ensemble.estimators for tree in e.body]}


def compare_times(
    title: str, ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], repeats: int
) -> None:
    ours()
    seconds = min(timeit.repeat(ours, number=1, repeat=repeats))
    ratios = {
        name: min(timeit.repeat(peer, number=1, repeat=repeats)) / seconds for name, peer in peers.items()
    }
    print(
        f"{title}: {seconds * 1e3:.3g} ms;",
        ", ".join(f"{name} {ratio:.1f}x" for name, ratio in ratios.items()),
    )


def benchmark_contributions(data: TrainingSet, rows: np.ndarray) -> None:
    """Each peer explains the very same trees as we do."""
    settings = {"num_leaves": 63, "num_threads": 1, "verbose": -1}
    leafwise = lightgbm.train(settings, lightgbm.Dataset(data.values, data.target), 100)
    depthwise = xgboost.train({"max_depth": 6, "nthread": 1}, xgboost.DMatrix(data.values, data.target), 100)
    models = {
        "LightGBM's model": (
            import_model(leafwise.model_to_string().encode()).model.ensemble,
            {"LightGBM": partial(leafwise.predict, pred_contrib=True, num_threads=1)},
            len(rows),
        ),
        "XGBoost's model": (
            import_model(bytes(depthwise.save_raw("json"))).model.ensemble,
            {
                "XGBoost": lambda values: depthwise.predict(
                    xgboost.DMatrix(values, nthread=1), pred_contribs=True
                )
            },
            len(rows),
        ),
        "an unpruned forest": (
            train_model(data, "random_forest", PAIRS["random_forest"][0], "none").ensemble,
            {},
            32,
        ),
    }
    for title, (ensemble, peers, n_rows) in models.items():
        explainer = ShapExplainer(ensemble, COLUMNS)
        peers["shap"] = partial(
            shap.TreeExplainer(to_shap_model(ensemble)).shap_values, check_additivity=False
        )
        for name, peer in peers.items():
            difference = np.abs(
                peer(rows[:8])[:, :COLUMNS] - explainer.explain(rows[:8]).features[:, :, 0]
            ).max()
            print(f"Contributions of {title} differ from {name}'s by at most {difference:.1g}")
        for batch, repeats in ((rows[:n_rows], 3), (rows[:1], 20)):
            timed = {name: partial(peer, batch) for name, peer in peers.items()}
            compare_times(f"  {len(batch)} rows", partial(explainer.explain, batch), timed, repeats)


def benchmark_validation(algorithm: str, data: TrainingSet, test_data: TrainingSet) -> None:
    """Both sides fit five folds and then all rows. Treevote also computes its metrics and reports."""
    params, peer = PAIRS[algorithm]
    ensemble = train_model(data, algorithm, params, "none").ensemble
    compare_times(
        f"Five folds, {algorithm}",
        lambda: train_model(data, algorithm, params, "cross_validation"),
        {
            "scikit-learn": lambda: (
                cross_val_predict(peer, data.values, data.target),
                peer.fit(data.values, data.target),
            )
        },
        1,
    )
    compare_times(
        f"Permutation importance, {algorithm}",
        lambda: compute_permutation_losses(
            EvaluationSet(Predictor(ensemble, COLUMNS), test_data), MetricSet("regression"), 5
        ),
        {
            "scikit-learn": lambda: permutation_importance(
                peer, test_data.values, test_data.target, n_repeats=5
            )
        },
        2,
    )


def measure_coverage(name: str, dataset: TrainingSet) -> None:
    test_rows, rows = np.split(np.random.default_rng(0).permutation(len(dataset)), [len(dataset) // 4])
    data, test_data = dataset.take(rows), dataset.take(test_rows)
    for algorithm in PAIRS:
        result = train_model(data, algorithm, {}, "auto")
        outputs = Predictor(result.ensemble, len(data.schema.columns)).predict(test_data.values)
        conformal = ConformalPredictor(Model(data.schema, result.ensemble), result.out_of_sample)
        low, high = conformal.predict_intervals(outputs, COVERAGE).T
        fraction = np.mean((low <= test_data.target) & (test_data.target <= high))
        print(
            f"{COVERAGE:.0%} intervals, {name}, {algorithm}: cover {fraction:.1%} of {len(test_data):,} test rows"
        )


def main(datasets: Path | None, n_rows: int = 20_000, only: str | None = None) -> None:
    data, test_data = (
        generate_dataset(n_rows, COLUMNS, "regression"),
        generate_dataset(n_rows // 10, COLUMNS, "regression", 1),
    )
    with threadpool_limits(1):
        if only != "coverage":
            benchmark_contributions(data, test_data.values)
            for algorithm in PAIRS:
                benchmark_validation(algorithm, data, test_data)
        if only != "speed":
            for name, dataset in (
                load_datasets(datasets, COVERAGE_DATASETS) if datasets else [("generated", data)]
            ):
                measure_coverage(name, dataset)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="?", type=Path)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--only", choices=["speed", "coverage"])
    arguments = parser.parse_args()
    main(arguments.datasets, arguments.rows, arguments.only)
