"""Test loss of each algorithm and preset against its reference library, at equal settings. Nothing is timed."""

import math
import sys
from pathlib import Path

import numpy as np
from sklearn import ensemble, metrics, tree

from benchmarks import contenders
from benchmarks.contenders import Contender, wrap_sklearn, wrap_treevote
from benchmarks.harness import (
    MAX_SMALL_SET_ROWS,
    compute_geometric_mean,
    compute_test_loss,
    load_datasets,
    print_heading,
    print_row,
    split_train_test,
    use_as_exposure,
)
from benchmarks.training import wrap_sklearn_forest
from engine.data.training_set import TrainingSet
from engine.evaluation.validation import Validation
from engine.learners.context import Context
from engine.learners.registry import resolve
from engine.training.pipeline import train

THREADS = 2
# Breiman, "Random Forests" (2001), Table 2: test error in percent of the forest and of AdaBoost.
BREIMAN = {
    "glass": (20.6, 22.0),
    "breast_cancer": (2.9, 3.2),
    "diabetes": (24.2, 26.6),
    "sonar": (15.9, 15.6),
    "votes": (4.1, 4.8),
    "letter": (3.5, 3.4),
}


def measure_mean_loss(contender: Contender, data: TrainingSet) -> float:
    return float(
        np.mean(
            [
                compute_test_loss(test, contender(rows, THREADS)()(test))
                for rows, test in split_train_test(data)
            ]
        )
    )


def compare_presets(datasets: Path | None) -> None:
    def build_sklearn_boosting(has_classes: bool, _: int) -> object:
        return (ensemble.GradientBoostingClassifier if has_classes else ensemble.GradientBoostingRegressor)()

    peers = {
        "friedman": wrap_sklearn(build_sklearn_boosting, fill_missing=True),
        "xgboost": contenders.wrap_xgboost(),
        "lightgbm": contenders.wrap_lightgbm(),
        "catboost": contenders.wrap_catboost(),
    }
    pairs = {name: (wrap_treevote("gradient_boosting", preset=name), peer) for name, peer in peers.items()}
    pairs["random_forest"] = wrap_treevote("random_forest"), wrap_sklearn_forest(100)
    print_heading("Our test loss over the reference library's", "Data", *pairs)
    ratios, is_large = [], []
    for name, data in load_datasets(datasets):
        ratios.append(
            [
                measure_mean_loss(ours, data) / measure_mean_loss(reference, data)
                for ours, reference in pairs.values()
            ]
        )
        is_large.append(len(data) > MAX_SMALL_SET_ROWS)
        print_row(name, *ratios[-1])
    print_row("Geometric mean", *map(compute_geometric_mean, np.transpose(ratios)))
    print_row("Worst above 5,000 rows", *np.array(ratios)[is_large].max(axis=0))


def compare_special_losses(datasets: Path | None) -> None:
    print_heading("Counts and ranking", "Measure", "Treevote", "LightGBM")
    for _, data in load_datasets(datasets, ["insurance_claims"]):
        ((rows, test),) = split_train_test(use_as_exposure(data, "expo"))
        pair = (
            wrap_treevote("gradient_boosting", preset="lightgbm"),
            contenders.wrap_lightgbm(objective="poisson"),
        )
        predictions = (contender(rows, THREADS)()(test).ravel() for contender in pair)
        print_row(
            "Poisson deviance", *(metrics.mean_poisson_deviance(test.target, item) for item in predictions)
        )
    for _, data in load_datasets(datasets, ["rank_lightgbm"]):
        pair = (
            wrap_treevote("gradient_boosting", preset="lightgbm"),
            contenders.wrap_lightgbm(objective="lambdarank"),
        )
        print_row("NDCG@10, five folds of queries", *(_measure_ndcg(contender, data) for contender in pair))


def _measure_ndcg(contender: Contender, data: TrainingSet) -> float:
    by_query = []
    for fold in range(5):
        rows, test = (
            data.take(np.flatnonzero((data.groups % 5 == fold) == is_test)) for is_test in (False, True)
        )
        scores = contender(rows, THREADS)()(test).ravel()
        for query in np.unique(test.groups):
            in_query = test.groups == query
            if in_query.sum() > 1 and test.target[in_query].any():
                by_query.append(
                    metrics.ndcg_score([2 ** test.target[in_query] - 1], [scores[in_query]], k=10)
                )
    return float(np.mean(by_query))


def compare_with_breiman(datasets: Path | None) -> None:
    """Hold out a random tenth, 100 times; for `letter`, hold out the last 5,000 rows once."""
    columns = (
        f"{method}, {library}"
        for method in ("Forest", "AdaBoost")
        for library in ("ours", "scikit-learn", "Breiman")
    )
    print_heading("Test error in percent", "Data", *columns)
    for name, data in load_datasets(datasets, BREIMAN):
        errors = []
        for seed in range(1 if name == "letter" else 100):
            order = (
                np.arange(len(data))
                if name == "letter"
                else np.random.default_rng(seed).permutation(len(data))
            )
            n_test = 5000 if name == "letter" else round(len(data) / 10)
            rows, test = data.take(order[:-n_test]), data.take(order[-n_test:])
            predictions = (
                item(rows, 1)()(test).argmax(axis=1) for item in _build_breiman_contenders(rows, seed)
            )
            errors.append([100 * np.mean(item != test.target) for item in predictions])
        means = np.mean(errors, axis=0).round(1)
        print_row(name, *means[:2], BREIMAN[name][0], *means[2:], BREIMAN[name][1])


def _build_breiman_contenders(rows: TrainingSet, seed: int) -> list[Contender]:
    """The forests try 1 or log2(M) + 1 features, whichever does better out of bag."""
    counts = 1, int(math.log2(rows.values.shape[1]) + 1)

    def score_out_of_bag(count: int) -> float:
        config = resolve("random_forest", {"max_features": count}, rows.schema, len(rows))
        return train(config, rows, Validation(method="out_of_bag"), Context(seed)).metrics["accuracy"]

    def build_sklearn_forest(count: int) -> ensemble.RandomForestClassifier:
        return ensemble.RandomForestClassifier(max_features=count, oob_score=True, random_state=seed)

    sklearn_count = max(
        counts, key=lambda count: build_sklearn_forest(count).fit(rows.values, rows.target).oob_score_
    )
    deep = {"algorithm": "decision_tree", "params": {"min_samples_leaf": 5}}
    sklearn_tree = tree.DecisionTreeClassifier(min_samples_leaf=5)
    return [
        wrap_treevote("random_forest", seed, max_features=max(counts, key=score_out_of_bag)),
        wrap_sklearn(lambda *_: build_sklearn_forest(sklearn_count).set_params(oob_score=False)),
        wrap_treevote("adaboost", seed, estimator=deep),
        wrap_sklearn(
            lambda *_: ensemble.AdaBoostClassifier(sklearn_tree, random_state=seed), fill_missing=True
        ),
    ]


PARTS = {
    "namesakes": compare_presets,
    "special_losses": compare_special_losses,
    "breiman": compare_with_breiman,
}


def main(datasets: Path | None, parts: list[str] | None = None) -> None:
    for name in parts or PARTS:
        PARTS[name](datasets)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None, sys.argv[2:])
