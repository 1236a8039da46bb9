"""Scoring in process, on one thread, against reference libraries: python -m benchmarks.scoring [DATASETS]

To hold our kernels to AVX2, run it with NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES= in the environment.
"""

import argparse
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

import catboost
import numpy as np
import ydf

from benchmarks import scorers
from benchmarks.harness import (
    generate_dataset,
    load_datasets,
    print_heading,
    print_row,
    split_train_test,
    time_call,
)
from engine.data.training_set import TrainingSet
from engine.formats import native
from engine.formats.importers.detection import import_model
from engine.inference.predictor import Predictor
from engine.learners.context import Context
from engine.learners.registry import DEFAULT_ALGORITHM, fit, resolve
from engine.model.ensemble import Model
from engine.warm_up import warm_up_formats, warm_up_inference

LEAVES = 63
SINGLE_ROWS = 500


def train_model(algorithm: str, data: TrainingSet, **params: object) -> Model:
    config = resolve(algorithm, params, data.schema, len(data))
    return Model(data.schema, fit(config, data, Context(threads=os.cpu_count() or 1)))


def prepare_predictor(model: Model) -> Predictor:
    predictor = Predictor(model.ensemble, len(model.schema.columns))
    predictor.prepare()
    return predictor


def compare_throughput(
    case: str, score: Callable[[np.ndarray], object], test: TrainingSet, peers: dict[str, float]
) -> None:
    ours = time_call(lambda: score(test.values))[0]
    for peer, seconds in sorted(peers.items(), key=lambda item: item[1]):
        print_row(case, peer, 1e6 * ours / len(test), 1e6 * seconds / len(test), seconds / ours)


def benchmark_boosting(name: str, data: TrainingSet, test: TrainingSet, n_trees: int) -> Model:
    booster = scorers.train_lightgbm(data, n_trees, num_leaves=LEAVES)
    model = import_model(booster.model_to_string().encode()).model
    np.testing.assert_allclose(
        prepare_predictor(model).predict(test.values)[:, 1], booster.predict(test.values), atol=1e-9
    )
    peer_result = scorers.train_xgboost(data, n_trees, max_leaves=LEAVES, grow_policy="lossguide", eta=0.1)
    shape = {"growing_strategy": "BEST_FIRST_GLOBAL", "max_num_nodes": LEAVES, "max_depth": -1}
    yggdrasil = scorers.train_ydf(
        ydf.GradientBoostedTreesLearner,
        data,
        num_trees=n_trees,
        early_stopping="NONE",
        validation_ratio=0.0,
        **shape,
    )
    peers = {
        "LightGBM, same model": scorers.time_lightgbm(booster, test),
        "ONNX Runtime, same model": scorers.time_onnx(model, test),
        "XGBoost": scorers.time_xgboost(peer_result, test),
        "YDF": scorers.time_ydf(yggdrasil, test),
    }
    compare_throughput(
        f"{name}: {n_trees} boosted trees of {LEAVES} leaves", prepare_predictor(model).predict, test, peers
    )
    return model


def count_mean_leaves(model: Model) -> int:
    return int(np.mean([len(estimator.body[0].leaves) for estimator in model.ensemble.estimators]))


def benchmark_forest(name: str, data: TrainingSet, test: TrainingSet, n_trees: int) -> None:
    model, n_features = train_model("random_forest", data, n_estimators=n_trees), data.values.shape[1]
    n_leaves = count_mean_leaves(model)
    fraction = int(n_features**0.5) / n_features
    forest = {
        "boosting": "rf",
        "bagging_fraction": 0.632,
        "bagging_freq": 1,
        "feature_fraction_bynode": fraction,
    }
    booster = scorers.train_lightgbm(data, n_trees, num_leaves=n_leaves, min_data_in_leaf=1, **forest)
    unpruned = {"min_child_weight": 0, "reg_lambda": 0, "subsample": 0.632, "colsample_bynode": fraction}
    peer_result = scorers.train_xgboost(data, 1, num_parallel_tree=n_trees, max_depth=100, eta=1, **unpruned)
    yggdrasil = scorers.train_ydf(
        ydf.RandomForestLearner,
        data,
        num_trees=n_trees,
        max_depth=-1,
        min_examples=1,
        compute_oob_performances=False,
    )
    peers = {
        "ONNX Runtime, same model": scorers.time_onnx(model, test),
        "XGBoost": scorers.time_xgboost(peer_result, test),
        "YDF": scorers.time_ydf(yggdrasil, test),
    }
    compare_throughput(
        f"{name}: forest of {n_trees} trees of {n_leaves:,} leaves",
        prepare_predictor(model).predict,
        test,
        peers,
    )
    # LightGBM's trees can stop far short of the leaves that it is allowed, so it is compared on its own forest.
    imported = import_model(booster.model_to_string().encode()).model
    peers = {"LightGBM, same model": scorers.time_lightgbm(booster, test)}
    compare_throughput(
        f"{name}: forest of {n_trees} trees of {count_mean_leaves(imported):,} leaves",
        prepare_predictor(imported).predict,
        test,
        peers,
    )


def benchmark_oblivious(data: TrainingSet, test: TrainingSet, n_trees: int) -> None:
    shape = {"growth": "oblivious", "max_depth": 6, "early_stopping_rounds": None}
    model = train_model("gradient_boosting", data, n_estimators=n_trees, **shape)
    peer_result = catboost.CatBoostClassifier(n_trees, depth=6, verbose=False, allow_writing_files=False)
    peers = {"CatBoost": scorers.time_catboost(peer_result.fit(data.values, data.target), test)}
    compare_throughput(
        f"generated: {n_trees} oblivious trees of depth 6",
        prepare_predictor(model).predict_scores,
        test,
        peers,
    )


def measure_row_microseconds(call: Callable[[np.ndarray], object], values: np.ndarray) -> float:
    """Return the mean over different rows, so that no branch predictor learns one row's paths."""
    rows = list(values[:SINGLE_ROWS, None])
    return 1e6 * time_call(lambda: [call(one) for one in rows])[0] / len(rows)


def benchmark_single_row(model: Model, data: TrainingSet, test: TrainingSet) -> None:
    print_heading("One row", "Model", "Treevote, us", "ONNX Runtime, us", "Speed-up")
    values = test.values.astype(float)
    ours = measure_row_microseconds(prepare_predictor(model).predict, values)
    peer_result = min(
        measure_row_microseconds(call, test.values.astype(dtype))
        for dtype, call in scorers.build_onnx_calls(model)
    )
    print_row(f"{len(model.ensemble.estimators)} boosted trees", ours, peer_result, peer_result / ours)
    nested = prepare_predictor(train_model(DEFAULT_ALGORITHM, data))
    print_row(
        f"{DEFAULT_ALGORITHM}, on {len(data):,} rows",
        measure_row_microseconds(nested.predict, values),
        "",
        "",
    )


def benchmark_cold_start(data: TrainingSet, n_trees: int) -> None:
    """Time loading stored blobs up to the first prediction, and the longest stall of this thread meanwhile."""
    header, blobs = native.dump_model(train_model("random_forest", data, n_estimators=n_trees))
    predictions = []
    loading = threading.Thread(
        target=lambda: predictions.append(
            prepare_predictor(native.load_model(header, blobs)).predict(data.values[:1])
        )
    )
    ticks = [time.perf_counter()]
    loading.start()
    while loading.is_alive():
        loading.join(0.001)
        ticks.append(time.perf_counter())
    assert predictions
    print_heading("Cold start", "Model", "Stored, MB", "First answer, s", "Longest stall, ms")
    stall = float(np.diff(ticks).max(initial=0))
    print_row(
        f"forest of {n_trees} on {len(data):,} rows",
        sum(map(len, blobs)) / 1e6,
        ticks[-1] - ticks[0],
        1e3 * stall,
    )


def main(datasets: Path | None, scale: float = 1.0) -> None:
    """`scale` shrinks rows and trees alike, to check quickly that everything runs."""

    def scale_size(size: int) -> int:
        return max(int(size * scale), 2)

    warm_up_inference()
    warm_up_formats()
    data, test = generate_dataset(scale_size(100_000)), generate_dataset(scale_size(50_000), seed=1)
    print_heading("Batches", "Model", "Peer", "Treevote, us a row", "Peer, us a row", "Speed-up")
    model = benchmark_boosting("generated", data, test, scale_size(300))
    benchmark_forest("generated", data, test, scale_size(30))
    benchmark_oblivious(data, test, scale_size(300))
    for name, table in load_datasets(datasets, ["adult"]):
        training, held_out = split_train_test(table.take(np.arange(scale_size(len(table)))))[0]
        benchmark_boosting(name, training, held_out, scale_size(300))
        benchmark_forest(name, training, held_out, scale_size(30))
    benchmark_single_row(model, generate_dataset(scale_size(10_000)), test)
    benchmark_cold_start(data, scale_size(500))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="?", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    main(**vars(parser.parse_args()))
