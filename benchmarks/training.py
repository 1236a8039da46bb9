"""Training speed in the engine, binning included, against reference libraries at equal settings and threads."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn import ensemble, linear_model, neighbors, tree
from sklearn.model_selection import train_test_split

from benchmarks import contenders
from benchmarks.contenders import Contender, wrap_sklearn, wrap_treevote
from benchmarks.harness import (
    compute_geometric_mean,
    compute_test_loss,
    generate_dataset,
    load_datasets,
    print_heading,
    print_row,
    split_train_test,
    time_interleaved,
)
from engine.data.training_set import TrainingSet
from engine.learners.warm_up import warm_up
from engine.model.schema import Column

COLUMNS = ("Threads", "Treevote, s", "Fastest peer", "Its time, s", "Speed-up", "Our loss", "Its loss")
TEST_ROWS = 50_000


def compare_training(
    name: str,
    training: TrainingSet,
    test: TrainingSet,
    threads: int,
    ours: Contender,
    peers: dict[str, Contender],
) -> float:
    calls = {library: contender(training, threads) for library, contender in {"": ours, **peers}.items()}
    results = time_interleaved(calls)
    seconds, predict = results.pop("")
    fastest = min(results, key=lambda peer: results[peer][0])
    peer_seconds, peer_predict = results[fastest]
    losses = compute_test_loss(test, predict(test)), compute_test_loss(test, peer_predict(test))
    print_row(name, threads, seconds, fastest, peer_seconds, f"{peer_seconds / seconds:.1f}x", *losses)
    return peer_seconds / seconds


def compare_on_generated(
    name: str, n_rows: int, ours: Contender, peers: dict[str, Contender], task: str = "binary"
) -> None:
    training, test = generate_dataset(n_rows, task=task), generate_dataset(TEST_ROWS, task=task, seed=1)
    for threads in (1, 2):
        compare_training(f"{name}, {n_rows:,} rows", training, test, threads, ours, peers)


def print_summary(speed_ups: list[float]) -> None:
    print(
        f"\n{compute_geometric_mean(speed_ups):.1f}x by geometric mean, and {min(speed_ups):.1f}x at the least."
    )


def build_leafwise_contenders(n_rounds: int = 100) -> tuple[Contender, dict[str, Contender]]:
    """Return Treevote and the reference libraries, configured for trees of 63 leaves."""
    limits = {"reg_lambda": 1, "min_child_weight": 1}
    ours = limits | {"preset": "lightgbm", "n_estimators": n_rounds, "max_leaves": 63, "min_samples_leaf": 1}
    lightgbm = limits | {"num_leaves": 63, "min_data_in_leaf": 1}
    quantized = lightgbm | {"use_quantized_grad": True, "num_grad_quant_bins": 16}
    xgboost = limits | {"max_leaves": 63, "max_depth": 0, "grow_policy": "lossguide", "eta": 0.1}
    return wrap_treevote("gradient_boosting", **ours), {
        "LightGBM": contenders.wrap_lightgbm(n_rounds, **lightgbm),
        "LightGBM quantized": contenders.wrap_lightgbm(n_rounds, **quantized),
        "XGBoost": contenders.wrap_xgboost(n_rounds, **xgboost),
    }


def wrap_sklearn_forest(n_trees: int, class_prefix: str = "RandomForest") -> Contender:
    def build_model(has_classes: bool, threads: int) -> object:
        model = getattr(ensemble, class_prefix + ("Classifier" if has_classes else "Regressor"))
        return model(n_trees, max_features="sqrt" if has_classes else 1 / 3, n_jobs=threads, random_state=0)

    return wrap_sklearn(build_model)


class Blending(ensemble.VotingClassifier):
    """Blending from scikit-learn's estimators, with Treevote's steps: members on 80%, a meta-model, a refit."""

    def fit(self, values: np.ndarray, target: np.ndarray) -> Blending:
        training, held_out, training_target, held_out_target = train_test_split(
            values, target, test_size=0.2, random_state=0
        )
        predictions = super().fit(training, training_target).transform(held_out)
        self.meta_ = linear_model.LogisticRegression().fit(predictions, held_out_target)
        return super().fit(values, target)

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        return self.meta_.predict_proba(self.transform(values))


def benchmark_boosting(datasets: Path | None) -> None:
    print_heading("Boosting: 100 trees of 63 leaves", "Data", *COLUMNS)
    for n_rows in (10_000, 100_000, 1_000_000):
        compare_on_generated("28 features", n_rows, *build_leafwise_contenders())
    ratios = [
        compare_training(name, *split_train_test(data)[0], 2, *build_leafwise_contenders())
        for name, data in load_datasets(datasets)
    ]
    print_summary(ratios)


def benchmark_forests(datasets: Path | None) -> None:
    print_heading("Random forest: 30 unpruned trees", "Data", *COLUMNS)
    ours = wrap_treevote("random_forest", n_estimators=30)
    peers = {"scikit-learn": wrap_sklearn_forest(30), "YDF": contenders.wrap_ydf_forest(30)}
    for n_rows in (10_000, 100_000):
        compare_on_generated("28 features", n_rows, ours, peers)
    ratios = [
        compare_training(name, *split_train_test(data)[0], 2, ours, peers)
        for name, data in load_datasets(datasets)
    ]
    print_summary(ratios)


def benchmark_methods(datasets: Path | None) -> None:
    print_heading("Every other method, on 28 features", "Method", *COLUMNS)
    for name, (n_rows, task, ours, peers) in _build_method_cases().items():
        compare_on_generated(name, n_rows, ours, peers, task)


def _build_method_cases() -> dict[str, tuple[int, str, Contender, dict[str, Contender]]]:
    def wrap_peer(make: object) -> dict[str, Contender]:
        return {"scikit-learn": wrap_sklearn(lambda _, threads: make(threads))}

    def wrap_preset(name: str, **params: object) -> Contender:
        return wrap_treevote("gradient_boosting", preset=name, **params)

    def build_members() -> list[tuple[str, object]]:
        boosted = ensemble.HistGradientBoostingClassifier(early_stopping=False)
        return [("forest", ensemble.RandomForestClassifier(20)), ("boosting", boosted)]

    our_members = [
        {"algorithm": "random_forest", "params": {"n_estimators": 20}},
        {"algorithm": "gradient_boosting", "params": {"preset": "lightgbm"}},
    ]
    shallow = {"algorithm": "decision_tree", "params": {"max_depth": 3}}
    depth_three = {"max_depth": 3, "num_leaves": 8, "min_data_in_leaf": 1}
    return {
        "decision_tree": (
            50_000,
            "binary",
            wrap_treevote("decision_tree"),
            wrap_peer(lambda _: tree.DecisionTreeClassifier()),
        ),
        "bagging, 10 trees": (
            30_000,
            "binary",
            wrap_treevote("bagging", n_estimators=10),
            wrap_peer(lambda threads: ensemble.BaggingClassifier(n_jobs=threads)),
        ),
        "extra_trees, 30 trees": (
            100_000,
            "binary",
            wrap_treevote("extra_trees", n_estimators=30),
            {"scikit-learn": wrap_sklearn_forest(30, "ExtraTrees")},
        ),
        "adaboost, 50 stumps": (
            50_000,
            "binary",
            wrap_treevote("adaboost"),
            wrap_peer(lambda _: ensemble.AdaBoostClassifier()),
        ),
        "adaboost R2, depth 3": (
            30_000,
            "regression",
            wrap_treevote("adaboost", sampling="resample", estimator=shallow),
            wrap_peer(lambda _: ensemble.AdaBoostRegressor()),
        ),
        "friedman": (
            100_000,
            "binary",
            wrap_preset("friedman"),
            {"LightGBM": contenders.wrap_lightgbm(**depth_three)},
        ),
        "xgboost preset": (100_000, "binary", wrap_preset("xgboost"), {"XGBoost": contenders.wrap_xgboost()}),
        "lightgbm preset": (
            100_000,
            "binary",
            wrap_preset("lightgbm"),
            {"LightGBM": contenders.wrap_lightgbm()},
        ),
        "five classes": (
            50_000,
            "multiclass",
            wrap_preset("lightgbm"),
            {"LightGBM": contenders.wrap_lightgbm()},
        ),
        "absolute_error": (
            100_000,
            "regression",
            wrap_preset("lightgbm", loss="absolute_error"),
            {"LightGBM": contenders.wrap_lightgbm(objective="l1")},
        ),
        "oblivious, 300 trees": (
            100_000,
            "binary",
            wrap_preset("catboost", n_estimators=300, learning_rate=0.1),
            {"CatBoost": contenders.wrap_catboost(iterations=300, learning_rate=0.1)},
        ),
        "voting": (
            30_000,
            "binary",
            wrap_treevote("voting", estimators=our_members),
            wrap_peer(
                lambda threads: ensemble.VotingClassifier(build_members(), voting="soft", n_jobs=threads)
            ),
        ),
        "stacking": (
            10_000,
            "binary",
            wrap_treevote("stacking", estimators=our_members),
            wrap_peer(lambda threads: ensemble.StackingClassifier(build_members(), n_jobs=threads)),
        ),
        "blending": (
            30_000,
            "binary",
            wrap_treevote("blending", estimators=our_members),
            wrap_peer(lambda threads: Blending(build_members(), voting="soft", n_jobs=threads)),
        ),
        "nearest_neighbors": (
            50_000,
            "binary",
            wrap_treevote("nearest_neighbors"),
            wrap_peer(lambda _: neighbors.KNeighborsClassifier()),
        ),
        "poisson": (
            100_000,
            "counts",
            wrap_preset("lightgbm", loss="poisson"),
            {"LightGBM": contenders.wrap_lightgbm(objective="poisson")},
        ),
        "lambdarank": (
            100_000,
            "ranking",
            wrap_preset("lightgbm"),
            {"LightGBM": contenders.wrap_lightgbm(objective="lambdarank")},
        ),
        "logistic": (
            100_000,
            "binary",
            wrap_treevote("linear"),
            wrap_peer(lambda _: linear_model.LogisticRegression()),
        ),
        "ridge": (100_000, "regression", wrap_treevote("linear"), wrap_peer(lambda _: linear_model.Ridge())),
    }


def generate_one_hot(n_rows: int, seed: int) -> TrainingSet:
    """Generate ten columns of 50 levels, as 500 indicators."""
    random = np.random.default_rng(seed)
    codes = random.integers(0, 50, (n_rows, 10)) + 50 * np.arange(10)
    values = np.zeros((n_rows, 500), np.float32, order="F")
    values[np.arange(n_rows)[:, None], codes] = 1
    score = np.random.default_rng(7).normal(0, 0.6, 500)[codes].sum(axis=1) + random.logistic(size=n_rows)
    data = generate_dataset(n_rows)
    schema = replace(data.schema, columns=tuple(Column(f"x{index}") for index in range(500)))
    return replace(data, schema=schema, values=values, target=(score > 0) * 1.0)


def benchmark_techniques(datasets: Path | None) -> None:
    print_heading("Techniques, beside ourselves without them", "Technique", *COLUMNS)
    baseline = {"without": wrap_treevote("gradient_boosting", preset="lightgbm")}
    compare_on_generated(
        "GOSS", 500_000, wrap_treevote("gradient_boosting", preset="lightgbm", sampling="goss"), baseline
    )
    unbundled = {"without": wrap_treevote("gradient_boosting", preset="lightgbm", bundle_features=False)}
    compare_training(
        "Bundling, 100,000 x 500 one-hot",
        generate_one_hot(100_000, 0),
        generate_one_hot(20_000, 1),
        1,
        baseline["without"],
        unbundled,
    )


PARTS = {
    "boosting": benchmark_boosting,
    "forests": benchmark_forests,
    "methods": benchmark_methods,
    "techniques": benchmark_techniques,
}


def main(datasets: Path | None, parts: list[str] | None = None) -> None:
    warm_up()
    for name in parts or PARTS:
        PARTS[name](datasets)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None, sys.argv[2:])
