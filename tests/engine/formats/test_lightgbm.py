import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from engine.errors import InvalidModelError, InvalidParameterError
from engine.formats import native
from engine.formats.importers.common import ImportOptions
from engine.formats.importers.detection import import_model
from tests.engine.formats import reference_libraries as libraries

STUMP = {"rounds": 1, "num_leaves": 2, "learning_rate": 1, "min_data_in_leaf": 1, "min_data_in_bin": 1}
FOREST = {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}
MISSING_MODES = {
    "NaN": (True, {}),
    "none seen": (False, {}),
    "zero": (True, {"zero_as_missing": True}),
    "switched off": (True, {"use_missing": False}),
}
CASES = [
    *(("number", {"objective": name}) for name in ("l2", "l1", "huber", "fair", "quantile", "mape")),
    *(("positive", {"objective": name}) for name in ("poisson", "gamma", "tweedie")),
    ("binary", {"objective": "binary", "sigmoid": 0.7}),
    ("binary", {"objective": "cross_entropy"}),
    ("binary", {"objective": "binary"} | FOREST),
    *(
        ("classes", {"objective": name, "dataset": {"group": [20] * 20}})
        for name in ("lambdarank", "rank_xendcg")
    ),
    ("classes", {"objective": "multiclass", "num_class": 3}),
    ("classes", {"objective": "multiclass", "num_class": 3} | FOREST),
    ("number", {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}),
    ("number", {"max_cat_to_onehot": 100}),
    ("number", {"min_gain_to_split": 1e9}),
    ("number", {"objective": lambda scores, data: (scores - data.get_label(), np.ones(len(scores)))}),
]


@pytest.mark.parametrize("mode", MISSING_MODES)
@pytest.mark.parametrize("case", range(len(CASES)))
def test_an_import_matches_lightgbm_also_on_thresholds(case, mode):
    (target_type, params), (missing, settings) = CASES[case], MISSING_MODES[mode]
    frame, signal = libraries.make_table(missing=missing)
    booster = libraries.train_lightgbm(
        frame, libraries.make_target(target_type, signal), **params, **settings
    )
    model = native.load_model(*native.dump_model(import_model(libraries.save_model(booster)).model))
    rows = libraries.make_boundary_rows(libraries.list_thresholds(model))
    assert_allclose(
        libraries.predict(model, libraries.encode_frame(rows)),
        booster.predict(rows, num_threads=1),
        atol=1e-12,
    )


def test_columns_and_categories_keep_their_names_in_a_file_from_windows():
    frame, signal = libraries.make_table()
    frame.insert(0, "constant", pd.Categorical([True] * len(frame)))
    imported = import_model(
        libraries.save_model(libraries.train_lightgbm(frame, signal)).replace(b"\n", b"\r\n")
    )
    assert {column.name: column.categories for column in imported.model.schema.columns} == {
        "constant": ("true",), "a": (), "fruit": tuple(libraries.FRUITS), "b": (), "shop": ("-2", "5", "70"),
    }  # fmt: skip
    assert (imported.format, imported.warnings) == ("lightgbm", ())


def test_categories_without_names_are_sent_as_codes():
    frame, signal = libraries.make_table()
    rows = libraries.encode_frame(frame) * [1, 1000, 1, 1]
    booster = libraries.train_lightgbm(rows, signal, dataset={"categorical_feature": [1, 3]})
    imported = import_model(libraries.save_model(booster))
    rows[::7, 1], rows[::11, 3] = 123_456, -1
    assert_allclose(libraries.predict(imported.model, rows), booster.predict(rows), atol=1e-12)
    assert "'Column_1'" in imported.warnings[0]


@pytest.mark.parametrize(("x", "expected"), [([1, 2, 3, 4], 10), ([-4, -3, -1, 1], 20)])
def test_a_missing_value_that_training_never_saw_counts_as_zero(x, expected):
    booster = libraries.train_lightgbm(np.array(x, float)[:, None], [10, 10, 20, 20], **STUMP)
    assert_allclose(
        libraries.predict(import_model(libraries.save_model(booster)).model, [[np.nan]]), [expected]
    )


def test_zero_is_missing_with_zero_as_missing():
    x = np.array([[-1], [0], [1], [np.nan]])
    params = STUMP | {"num_leaves": 4, "zero_as_missing": True}
    booster = libraries.train_lightgbm(np.tile(x, (2, 1)), [10, 30, 20, 50] * 2, **params)
    assert_allclose(libraries.predict(import_model(libraries.save_model(booster)).model, x), [10, 40, 20, 40])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"linear_tree": True}, "linear_tree"),
        ({"reg_sqrt": True}, "reg_sqrt"),
        ({"objective": "multiclassova", "num_class": 2}, "multiclassova"),
        ({"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
    ],
)
def test_unsupported_option_is_rejected_by_name(params, message):
    frame, signal = libraries.make_table()
    with pytest.raises(InvalidModelError, match=message):
        import_model(libraries.save_model(libraries.train_lightgbm(frame, signal > 0, **params)))


def test_category_names_with_an_ambiguous_column_are_rejected():
    frame, signal = libraries.make_table()
    frame["fruit"] = frame["fruit"].cat.as_ordered()
    with pytest.raises(InvalidModelError, match="ordered"):
        import_model(libraries.save_model(libraries.train_lightgbm(frame, signal)))


def train_term_and_plan(terms, *, is_term_ordered, used_term_count=None, plan_count=None):
    """`terms` are the categories of an ordered `term` or of an unordered `plan`. The other column has integers."""
    random = np.random.default_rng(0)
    term, plan = (random.integers(count or len(terms), size=300) for count in (used_term_count, plan_count))
    frame = pd.DataFrame({"term": term, "plan": plan})
    column = "term" if is_term_ordered else "plan"
    frame[column] = pd.Categorical.from_codes(frame[column], terms, ordered=is_term_ordered)
    booster = libraries.train_lightgbm(
        frame, term + 100 * (plan == 1), dataset={"categorical_feature": ["plan"]}
    )
    return frame, booster


@pytest.mark.parametrize(
    ("terms", "counts"),
    [
        ([12, 24, 36], {}),
        ([12, 24, 36], {"plan_count": 2}),
        ([12, 24, 36], {"plan_count": 2, "used_term_count": 2}),
        ([12, 24], {}),
        (["short", "medium", "long"], {}),
    ],
)
def test_names_of_an_ordered_category_are_not_given_to_an_integer_categorical_feature(terms, counts):
    frame, booster = train_term_and_plan(terms, is_term_ordered=True, **counts)
    with pytest.raises(InvalidModelError, match=r"'plan' or to 'term'.*category_columns"):
        import_model(libraries.save_model(booster))
    model = import_model(
        libraries.save_model(booster), options=ImportOptions(category_columns=["term"])
    ).model
    assert [column.categories for column in model.schema.columns] == [tuple(map(str, terms)), ()]
    assert_allclose(
        libraries.predict(model, libraries.encode_frame(frame)), booster.predict(frame), atol=1e-12
    )


@pytest.mark.parametrize(
    ("terms", "counts", "warning_count"),
    [(["female", "male"], {}, 1), ([0, 1, 2], {}, 0), ([12, 24, 36], {"used_term_count": 2}, 0)],
)
def test_category_beside_a_small_integer_feature_is_imported(terms, counts, warning_count):
    imported = import_model(
        libraries.save_model(train_term_and_plan(terms, is_term_ordered=False, **counts)[1])
    )
    assert [column.categories for column in imported.model.schema.columns] == [(), tuple(map(str, terms))]
    assert sum("Assumed 'plan'" in warning for warning in imported.warnings) == warning_count


def test_feature_with_fractions_is_not_taken_for_an_ordered_category():
    frame = pd.DataFrame({"rate": np.linspace(0, 1, 100), "term": pd.Categorical([12, 24] * 50)})
    imported = import_model(libraries.save_model(libraries.train_lightgbm(frame, frame.rate)))
    rate, term = imported.model.schema.columns
    assert (rate.range, term.categories, imported.warnings) == ((0, 1), ("12", "24"), ())


@pytest.mark.parametrize(("columns", "message"), [(["tern"], "not a feature"), (["term", "plan"], "1 lists")])
def test_category_columns_that_do_not_match_the_file_are_rejected(columns, message):
    data = libraries.save_model(train_term_and_plan([12, 24, 36], is_term_ordered=True)[1])
    with pytest.raises(InvalidParameterError, match=message):
        import_model(data, options=ImportOptions(category_columns=columns))


@pytest.mark.parametrize(
    ("original", "replacement", "field"),
    [
        (b"label_index=0\n", b"label_index=0\nbase_score=3\n", "base_score"),
        (b"is_linear=0\n", b"is_linear=0\nleaf_scale=2\n", "Tree.leaf_scale"),
        (b"objective=regression\n", b"objective=regression power:2\n", "objective.power"),
        (b"version=v4\n", b"version=v5\n", "version=v5"),
        (b"end of parameters\n", b"end of parameters\n\nparser:\n{}\nend of parser\n", "parser"),
    ],
)
def test_unknown_field_is_rejected_by_name(original, replacement, field):
    data = libraries.save_model(libraries.train_lightgbm(*libraries.make_table()))
    with pytest.raises(InvalidModelError, match=f"field '{field}'"):
        import_model(data.replace(original, replacement, 1))
