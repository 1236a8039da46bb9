import json
import re

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

from engine.errors import InvalidModelError
from engine.formats import native
from engine.formats.importers.detection import import_model
from engine.formats.importers.xgboost import MISSING_ASSUMPTION
from engine.formats.importers.xgboost_trees import to_float64_thresholds
from tests.engine.formats import reference_libraries as libraries

# Users' files still have the boosters and objectives that XGBoost has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:.*` is (now )?deprecated:UserWarning")

STUMP = {"rounds": 1, "max_depth": 1, "eta": 1, "reg_lambda": 0, "min_child_weight": 0}
CLASSES = {"objective": "multi:softprob", "num_class": 3}
CASES = [
    *(
        ("number", {"objective": f"reg:{name}"})
        for name in ("squarederror", "absoluteerror", "pseudohubererror")
    ),
    ("number", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
    *(
        ("positive", {"objective": name})
        for name in ("reg:squaredlogerror", "count:poisson", "reg:gamma", "reg:tweedie", "survival:cox")
    ),
    *(("binary", {"objective": name}) for name in ("binary:logistic", "reg:logistic")),
    *(("binary", {"objective": f"rank:{name}"}) for name in ("ndcg", "map", "pairwise")),
    ("binary", {"objective": "binary:logistic", "base_score": 0.2, "scale_pos_weight": 3}),
    ("classes", CLASSES),
    ("classes", CLASSES | {"num_parallel_tree": 2, "subsample": 0.6}),
    ("classes", CLASSES | {"booster": "dart", "rate_drop": 0.5}),
    ("number", {"max_cat_to_onehot": 100}),
    ("number", {"grow_policy": "lossguide", "max_leaves": 20, "max_depth": 0}),
    ("number", {"tree_method": "approx"}),
    ("number", {"gamma": 1e9}),
]


def assert_matches(booster, file_format="json", prepare=lambda frame: frame, **matrix):
    model = import_model(libraries.save_model(booster, file_format)).model
    frame = prepare(libraries.make_boundary_rows(libraries.list_thresholds(model)))
    expected = booster.predict(xgboost.DMatrix(frame, enable_categorical=True, **matrix))
    rows = libraries.encode_frame(frame) if isinstance(frame, pd.DataFrame) else frame
    assert_allclose(libraries.predict(model, rows), expected, rtol=1e-6, atol=1e-6)
    return model


@pytest.mark.parametrize("missing", [True, False])
@pytest.mark.parametrize(("target_type", "params"), CASES, ids=str)
def test_an_import_matches_xgboost_also_on_thresholds(target_type, params, missing):
    frame, signal = libraries.make_table(missing=missing)
    booster = libraries.train_xgboost(frame, libraries.make_target(target_type, signal), **params)
    assert_matches(booster, "json" if missing else "ubj")


def test_trees_with_a_vector_in_each_leaf_match():
    frame, signal = libraries.make_table()
    params = CLASSES | {"multi_strategy": "multi_output_tree"}
    booster = libraries.train_xgboost(frame[["a", "b"]], libraries.make_target("classes", signal), **params)
    assert_matches(booster, prepare=lambda frame: frame[["a", "b"]])


def test_survival_times_match():
    frame, signal = libraries.make_table()
    bounds = {"label_lower_bound": np.exp(signal), "label_upper_bound": np.exp(signal) + 1}
    assert_matches(libraries.train_xgboost(frame, None, matrix=bounds, objective="survival:aft"))


def test_logitraw_and_softmax_objectives_are_imported_as_probabilities():
    frame, signal = libraries.make_table()
    rows, data = libraries.encode_frame(frame), xgboost.DMatrix(frame, enable_categorical=True)
    raw = libraries.train_xgboost(frame, signal > 0, objective="binary:logitraw")
    assert_allclose(
        libraries.predict(import_model(libraries.save_model(raw)).model, rows),
        1 / (1 + np.exp(-raw.predict(data))),
        atol=1e-6,
    )
    hard = libraries.train_xgboost(
        frame, libraries.make_target("classes", signal), objective="multi:softmax", num_class=3
    )
    assert_array_equal(
        libraries.predict(import_model(libraries.save_model(hard)).model, rows).argmax(axis=1),
        hard.predict(data),
    )


def test_pruned_trees_with_dead_nodes_match():
    frame, signal = libraries.make_table()
    booster = libraries.train_xgboost(frame[["a", "b"]], signal, tree_method="exact", gamma=1.5, max_depth=7)
    assert re.search(rb'"num_deleted":"[1-9]', libraries.save_model(booster))
    assert_matches(booster, prepare=lambda frame: frame[["a", "b"]])


def test_columns_and_categories_keep_their_names():
    frame, signal = libraries.make_table()
    imported = import_model(
        libraries.save_model(libraries.train_xgboost(frame, signal > 0, objective="binary:logistic"))
    )
    columns = imported.model.schema.columns
    assert [column.name for column in columns] == list(frame)
    assert (columns[1].categories, columns[3].categories) == (tuple(libraries.FRUITS), ("-2", "5", "70"))
    assert (imported.format, imported.model.schema.classes, imported.warnings) == (
        "xgboost",
        (0, 1),
        (MISSING_ASSUMPTION,),
    )


def test_categories_without_names_are_sent_as_codes_and_a_new_code_keeps_its_route():
    frame, signal = libraries.make_table()
    types = {"feature_types": ["q", "c", "q", "c"]}
    booster = libraries.train_xgboost(libraries.encode_frame(frame), signal, matrix=types)
    assert_matches(booster, prepare=lambda frame: libraries.encode_frame(frame) * [1, 2, 1, 1], **types)
    assert "'f1'" in import_model(libraries.save_model(booster)).warnings[0]


def test_input_is_rounded_to_float32_before_it_is_compared():
    booster = libraries.train_xgboost(np.array([[0.05], [0.05], [0.1], [0.1]]), [10, 10, 20, 20], **STUMP)
    stored = native.load_model(*native.dump_model(import_model(libraries.save_model(booster)).model))
    assert_allclose(libraries.predict(stored, [[0.1], [0.09999999]]), [20, 10])


def test_float64_threshold_is_the_largest_value_that_rounds_below_the_condition():
    bits = np.random.default_rng(0).integers(2**32, size=5000, dtype=np.uint32).view(np.float32)
    largest = np.finfo(np.float32).max
    conditions = np.append(bits[np.isfinite(bits)], [0, -0.0, 1, np.inf, largest, -largest]).astype(float)
    with np.errstate(over="ignore"):
        thresholds = to_float64_thresholds(conditions)
        assert (thresholds.astype(np.float32) < conditions).all()
        assert (np.nextafter(thresholds, np.inf).astype(np.float32) >= conditions).all()


def test_a_missing_value_that_training_never_saw_goes_where_xgboost_sends_it():
    booster = libraries.train_xgboost(np.array([[1.0], [2], [3], [4]]), [10, 10, 20, 20], **STUMP)
    assert_allclose(libraries.predict(import_model(libraries.save_model(booster)).model, [[np.nan]]), [20])


def test_import_stops_at_the_best_iteration_with_a_warning():
    train = xgboost.DMatrix(np.array([[0.0], [0], [1], [1]]), [0, 0, 16, 16])
    evaluation_set = xgboost.DMatrix(np.array([[0.0], [1]]), [2, 14])
    params = {"max_depth": 1, "eta": 0.5, "reg_lambda": 0, "base_score": 8, "nthread": 1}
    booster = xgboost.train(
        params, train, 50, evals=[(evaluation_set, "v")], early_stopping_rounds=3, verbose_eval=False
    )
    imported = import_model(libraries.save_model(booster))
    assert_allclose(libraries.predict(imported.model, [[0], [1]]), [2, 14])
    assert len(imported.model.ensemble.estimators) == imported.model.ensemble.notes["trees_kept"] == 2
    assert "Kept 2 of 5 trees" in imported.warnings[0]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"objective": "binary:hinge"}, "binary:hinge"),
        ({"booster": "gblinear", "max_depth": None}, "gblinear"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, "several targets or quantiles"),
    ],
)
def test_unsupported_option_is_rejected_by_name(params, message):
    frame, signal = libraries.make_table()
    with pytest.raises(InvalidModelError, match=message):
        import_model(libraries.save_model(libraries.train_xgboost(frame[["a"]], signal > 0, **params)))


def test_dart_tree_weights_are_applied():
    x = np.arange(40.0)[:, None]
    booster = libraries.train_xgboost(x, 3 * x[:, 0], rounds=10, rate_drop=0.5, max_depth=2)
    assert re.search(rb'"weight_drop":\[[^]]*E-1', libraries.save_model(booster))
    predictions = libraries.predict(import_model(libraries.save_model(booster)).model, x)
    assert_allclose(predictions, booster.predict(xgboost.DMatrix(x)), rtol=1e-5)


@pytest.mark.parametrize("file_format", ["json", "ubj"])
def test_non_ascii_and_unsigned_categories_keep_their_names(file_format):
    frame = pd.DataFrame(
        {
            "town": pd.Categorical(["éa", "東京"] * 5),
            "shop": pd.Categorical(np.array([3, 60000] * 5, np.uint16)),
        }
    )
    model = import_model(libraries.save_model(libraries.train_xgboost(frame, [0, 1] * 5), file_format)).model
    assert [column.categories for column in model.schema.columns] == [("éa", "東京"), ("3", "60000")]


@pytest.mark.parametrize(
    "path",
    [
        "",
        "learner.",
        "learner.learner_model_param.",
        "learner.objective.",
        "learner.gradient_booster.",
        "learner.gradient_booster.model.",
        "learner.gradient_booster.model.cats.enc.",
        "learner.gradient_booster.model.trees.",
        "learner.gradient_booster.model.trees.tree_param.",
    ],
)
def test_unknown_field_is_rejected_by_name(path):
    node = document = json.loads(
        libraries.save_model(libraries.train_xgboost(*libraries.make_table(), rounds=2))
    )
    for name in path.split(".")[:-1]:
        node = node[name][-1] if isinstance(node[name], list) else node[name]
    node["leaf_scale"] = 2
    with pytest.raises(InvalidModelError, match=f"field '{path}leaf_scale'"):
        import_model(json.dumps(document).encode())


def test_user_attributes_are_not_unknown_fields():
    booster = libraries.train_xgboost(*libraries.make_table())
    booster.set_attr(owner="risk team")
    assert_matches(booster)


def test_sets_of_an_old_version_that_would_exhaust_memory_are_rejected():
    document = json.loads(libraries.save_model(libraries.train_xgboost(*libraries.make_table())))
    document["version"] = [1, 6, 2]
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        tree["categories"] = [2**24 - 1] * len(tree["categories"])
    with pytest.raises(InvalidModelError, match="category sets"):
        import_model(json.dumps(document).encode())
