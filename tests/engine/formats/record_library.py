"""Records small models of the installed XGBoost or LightGBM, with that library's own predictions.

Run it once for each minor version, in an environment of its own that also has pandas, SciPy and scikit-learn:

    python -P tests/engine/formats/record_library.py xgboost

It imports nothing from the project, and runs on Python 3.10 and later. `test_library_versions.py` reads the result.
"""

import importlib
import json
import lzma
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

OUTPUT_DIRECTORY = Path(__file__).parent / "libraries"
ROUND_COUNT = 3
TRAINING_ROW_COUNT = 300
QUERY_SIZES = [20] * 15
NUMERIC_COLUMNS = ["a", "b"]
CATEGORIES = {
    "fruit": [f"fruit {index:02}" for index in range(40)],
    "shop": [-2, 5, 70],
    "town": ["Zürich", "ab", "東京"],
    "code": np.array([3, 200, 60000], np.uint16),
}
DEFAULT_COLUMNS = ["a", "fruit", "b", "shop"]


def generate_table(seed, row_count, step):
    """Return rows with categories as codes. Numbers are multiples of `step`, so many lie on a threshold."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {name: random.integers(len(labels), size=row_count) for name, labels in CATEGORIES.items()}
    )
    for name in NUMERIC_COLUMNS:
        values = (random.normal(size=row_count) / step).round() * step
        table[name] = values.round(2) * (random.random(row_count) < 0.7)
    return table.astype(float).mask(random.random(table.shape) < 0.1)


TRAINING, TEST_ROWS = generate_table(0, TRAINING_ROW_COUNT, 0.1), generate_table(1, 60, 0.05)


def compute_target(target_type):
    rows = TRAINING.fillna(2)
    signal = rows.a + np.sin(rows.fruit) + (rows.b == 0) - rows.b / 2 + (rows.shop == 1)
    signal = (signal + (rows.town == 0) - (rows.code == 2)).to_numpy() / 2
    targets = {
        "number": signal,
        "positive": np.exp(signal / 2),
        "binary": signal > 0.8,
        "classes": np.digitize(signal, [0, 0.7]),
    }
    return targets[target_type].astype(float)


def build_frame(table, columns):
    frame = table[columns].copy()
    for name in CATEGORIES.keys() & set(columns):
        frame[name] = pd.Categorical.from_codes(table[name].fillna(-1).astype(int), CATEGORIES[name])
    return frame


def save_model(model, suffix):
    """Return the file's bytes as Latin-1 text, which JSON can hold."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / f"model.{suffix}"
        model.save_model(str(path))
        return path.read_bytes().decode("latin-1")


def record_xgboost(library, version):
    suffixes = ["json", "ubj"] if version >= (1, 6) else ["json"]
    # XGBoost 1.5 splits by category only on a GPU.
    default_columns = DEFAULT_COLUMNS if version >= (1, 6) else NUMERIC_COLUMNS

    def record(
        target_type, columns=default_columns, missing=np.nan, is_sparse=False, stops_early=False, **params
    ):
        def build_matrix(table, label=None):
            frame = build_frame(table, columns)
            if is_sparse:
                from scipy.sparse import csr_matrix

                return library.DMatrix(csr_matrix(frame.fillna(0).to_numpy()), label, feature_names=columns)
            return library.DMatrix(frame, label, missing=missing, enable_categorical=True)

        target = compute_target(target_type)
        matrix, objective = build_matrix(TRAINING, target), params.get("objective", "")
        if objective == "survival:aft":
            matrix.set_info(label_lower_bound=target, label_upper_bound=target + 1)
        if objective.startswith("rank"):
            matrix.set_group(QUERY_SIZES)
        params = {"nthread": 1, "max_depth": 3, "tree_method": "hist", "verbosity": 0, **params}
        stopping, limit = {}, {}
        if stops_early:
            # The evaluation labels are the first rounds' own predictions, so later rounds are worse.
            label = library.train(params, matrix, 2).predict(matrix)
            stopping = {"evals": [(build_matrix(TRAINING, label), "v")], "early_stopping_rounds": 2}
        booster = library.train(
            params, matrix, 10 if stops_early else ROUND_COUNT, verbose_eval=False, **stopping
        )
        if stops_early:
            assert booster.best_iteration + 1 < booster.num_boosted_rounds()
            limit = {"iteration_range": (0, booster.best_iteration + 1)}
        missing = 0 if is_sparse else missing
        return {
            "files": [save_model(booster, suffix) for suffix in suffixes],
            "columns": columns,
            "options": {} if np.isnan(missing) else {"missing": float(missing)},
            "predictions": booster.predict(build_matrix(TEST_ROWS), **limit).tolist(),
        }

    for target_type, objectives in {
        "number": ["reg:squarederror", "reg:pseudohubererror"] + ["reg:absoluteerror"] * (version >= (1, 7)),
        "positive": [
            "reg:squaredlogerror",
            "count:poisson",
            "reg:gamma",
            "reg:tweedie",
            "survival:cox",
            "survival:aft",
        ]
        + ["reg:squaredlog1perror"] * (version >= (3, 5)),
        "binary": [
            "binary:logistic",
            "binary:logitraw",
            "reg:logistic",
            "binary:hinge",
            "rank:ndcg",
            "rank:map",
            "rank:pairwise",
        ],
    }.items():
        for objective in objectives:
            case = record(target_type, objective=objective)
            yield objective, {**case, "files": case["files"][:1]}  # JSON only, to keep the recording small
    multiclass = {"objective": "multi:softprob", "num_class": 3}
    forest = {"num_parallel_tree": 2, "subsample": 0.6}
    yield "multi:softprob", record("classes", **multiclass)
    yield "multi:softmax", record("classes", objective="multi:softmax", num_class=3)
    yield "base_score", record("binary", objective="binary:logistic", base_score=0.2)
    yield "multiclass base_score", record("classes", base_score=0.2, **multiclass)
    yield "forest", record("classes", **multiclass, **forest)
    yield "dart", record("classes", booster="dart", rate_drop=0.5, one_drop=1, **multiclass)
    yield "early stopping", record("number", stops_early=True, **forest)
    yield "pruned", record("number", NUMERIC_COLUMNS, tree_method="exact", gamma=1.5, max_depth=5)
    yield "approx", record("number", tree_method="approx")
    yield "one-hot splits", record("number", max_cat_to_onehot=100)
    yield "missing", record("number", missing=0)
    yield "sparse", record("number", NUMERIC_COLUMNS, is_sparse=True)
    yield "gblinear", record("number", NUMERIC_COLUMNS, booster="gblinear")
    if version >= (2, 0):
        yield "reg:quantileerror", record("number", objective="reg:quantileerror", quantile_alpha=0.8)
        yield (
            "quantiles",
            record("number", objective="reg:quantileerror", quantile_alpha=np.array([0.2, 0.8])),
        )
        yield (
            "unbiased ranking",
            record("binary", objective="rank:ndcg", lambdarank_unbiased=True, lambdarank_pair_method="topk"),
        )
        yield (
            "vector leaves",
            record("classes", NUMERIC_COLUMNS, multi_strategy="multi_output_tree", **multiclass),
        )
    if version >= (3, 1):
        yield "non-ASCII categories", record("number", ["a", "town"])
    if version >= (3, 3):
        yield "reg:expectileerror", record("number", objective="reg:expectileerror", expectile_alpha=0.8)
        yield "rate_drop", record("number", rate_drop=0.5, one_drop=1)
    if version >= (3, 4):
        yield "unsigned categories", record("number", ["a", "code"])
        yield (
            "vector leaves with categories",
            record("classes", multi_strategy="multi_output_tree", **multiclass),
        )
    if version >= (3, 5):
        yield "reg:normal", record("number", objective="reg:normal")

    classifier = library.XGBClassifier(
        n_estimators=ROUND_COUNT, max_depth=3, n_jobs=1, missing=0.0, verbosity=0
    )
    labels = compute_target("binary").astype(int)
    classifier.fit(
        TRAINING[NUMERIC_COLUMNS], np.array(["ham", "spam"])[labels] if version < (1, 6) else labels
    )
    wrapper_case = {
        "files": [save_model(classifier, suffix) for suffix in suffixes],
        "columns": NUMERIC_COLUMNS,
        # Before 2.0 the wrapper saves `missing` itself.
        "options": {} if version < (2, 0) else {"missing": 0.0},
        "predictions": classifier.predict_proba(TEST_ROWS[NUMERIC_COLUMNS])[:, 1].tolist(),
        "classes": classifier.classes_.tolist(),
    }
    yield "scikit-learn wrapper", wrapper_case


def record_lightgbm(library, version):
    def record(target_type, columns=DEFAULT_COLUMNS, ordered=(), fills_missing=False, **params):
        frame, test_frame = (
            build_frame(TRAINING.fillna(1) if fills_missing else TRAINING, columns),
            build_frame(TEST_ROWS, columns),
        )
        for name in ordered:
            frame[name] = frame[name].cat.as_ordered()
        group = QUERY_SIZES if "rank" in params.get("objective", "") else None
        defaults = {
            "num_threads": 1,
            "verbose": -1,
            "num_leaves": 8,
            "min_data_in_leaf": 3,
            "min_data_per_group": 3,
            "cat_smooth": 1,
        }
        booster = library.train(
            {**defaults, **params},
            library.Dataset(frame, compute_target(target_type), group=group),
            ROUND_COUNT,
        )
        return {
            "files": [save_model(booster, "txt")],
            "columns": columns,
            "options": {"category_columns": [name for name in columns if name in CATEGORIES]}
            if ordered
            else {},
            "predictions": booster.predict(test_frame).tolist(),
        }

    for target_type, objectives in {
        "number": ["regression", "regression_l1", "huber", "fair", "quantile", "mape"],
        "positive": ["poisson", "gamma", "tweedie"],
        "binary": ["binary", "cross_entropy", "cross_entropy_lambda"],
        "classes": ["lambdarank", "rank_xendcg"],
    }.items():
        for objective in objectives:
            yield objective, record(target_type, objective=objective)
    forest = {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}
    yield "multiclass", record("classes", objective="multiclass", num_class=3)
    yield "multiclassova", record("classes", objective="multiclassova", num_class=3)
    yield "sigmoid", record("binary", objective="binary", sigmoid=0.7)
    yield "forest", record("binary", objective="binary", **forest)
    yield "multiclass forest", record("classes", objective="multiclass", num_class=3, **forest)
    yield "dart", record("number", boosting="dart", drop_rate=0.5, skip_drop=0)
    yield "goss", record("number", boosting="goss", learning_rate=1)
    yield "monotone", record("number", monotone_constraints=[1, 0, 0, 0])
    yield "one-hot splits", record("number", max_cat_to_onehot=100)
    yield "no splits", record("number", min_gain_to_split=1e9)
    yield "zero_as_missing", record("number", zero_as_missing=True)
    yield "use_missing", record("number", use_missing=False)
    yield "no missing values in training", record("number", fills_missing=True)
    yield "non-ASCII and unsigned categories", record("number", ["a", "town", "code"])
    yield "ordered categories", record("number", ordered=["shop"])
    yield "linear_tree", record("number", linear_tree=True)
    yield "reg_sqrt", record("number", reg_sqrt=True)


def main(library_name):
    warnings.simplefilter("ignore")
    library = importlib.import_module(library_name)
    version = tuple(map(int, library.__version__.split(".")[:2]))
    record = {"xgboost": record_xgboost, "lightgbm": record_lightgbm}[library_name]
    recording = {
        "categories": {name: list(map(str, labels)) for name, labels in CATEGORIES.items()},
        "probes": TEST_ROWS.to_dict("list"),
        "cases": dict(record(library, version)),
    }
    path = OUTPUT_DIRECTORY / f"{library_name}-{library.__version__}.json.xz"
    path.write_bytes(lzma.compress(json.dumps(recording).encode(), preset=9 | lzma.PRESET_EXTREME))


if __name__ == "__main__":
    main(sys.argv[1])
