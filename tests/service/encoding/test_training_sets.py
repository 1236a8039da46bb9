"""Encoding of a dataset and its column roles as a schema and a training set."""

import numpy as np
import pytest

from engine.errors import InvalidDataError
from engine.model.schema import Column
from service.encoding.encoder import FeatureEncoder
from service.encoding.leaks import warn_of_leaks
from service.encoding.roles import ColumnRoles
from service.encoding.training import encode_dataset, encode_with_schema, plan_encoding
from tests.service.tables.files import Table, encode_content, to_csv


def encode_text(text, **roles):
    return encode_dataset(Table(text), ColumnRoles("y", **roles))


def test_rows_without_target_or_weight_do_not_affect_schema():
    labeled = encode_text("c,x,w,y / b,1,2,p / gone,,0,r / lost,,1, / a,4,1,q", weight="w")
    data = labeled.data
    assert data.schema.columns == (
        Column("c", "category", ("a", "b"), False),
        Column("x", had_missing=False, range=(1, 4)),
    )
    assert (data.schema.classes, labeled.rows.tolist()) == (("p", "q"), [0, 3])
    assert (data.values.tolist(), data.target.tolist(), data.weights.tolist()) == (
        [[1, 1], [0, 4]],
        [0, 1],
        [2, 1],
    )
    assert labeled.warnings == ["Left out 1 row with no 'y'.", "Left out 1 row of weight 0."]


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("x,y / 1,Yes / 2,No", ("No", "Yes")),
        ("x,y / 1,4000000001 / 2,-5", (-5, 4000000001)),
        ("x,y / 1,1.5 / 2,0.0", (0.0, 1.5)),
        ("x,y / 1,02 / 2,01", ("01", "02")),
        ("x,y / 1,true / 2,false", (False, True)),
        ("x,y / 1,TRUE / 2,FALSE", ("FALSE", "TRUE")),
        ('[{"x": 1, "y": true}, {"x": 2, "y": false}]', (False, True)),
        ('[{"x": 1, "y": "True"}, {"x": 2, "y": "False"}]', ("False", "True")),
        ('[{"x": 1, "y": "1"}, {"x": 2, "y": "0"}]', ("0", "1")),
    ],
)
def test_class_labels_preserve_type_and_text(text, classes):
    data = encode_text(text).data
    assert repr(data.schema.classes) == repr(classes)
    assert data.target.tolist() == [1, 0]


def test_task_is_inferred_from_target():
    assert encode_text("x,y / 1,1.5 / 2,2 / 3,3").data.schema.task == "regression"
    assert encode_text(to_csv("xy", [[n, n] for n in range(21)])).data.schema.task == "regression"
    assert encode_text("x,y / 1,1 / 2,2 / 3,3", categorical=["y"]).data.schema.classes == (1, 2, 3)


@pytest.mark.parametrize(
    ("text", "roles", "reason"),
    [
        ("x,Y / 1,1", {}, "`target` names 'y'.*Did you mean 'Y'"),
        ("x,y / 1,a / 2,b", {"ignore": ["z"]}, "`ignore` names 'z'"),
        ("x,y / 1,a / 2,b", {"ignore": ["x"]}, "No column is left"),
        ("x,y / 1,a / 2,b", {"features": ["x", "y"]}, "is the target"),
        ("x,y / 1, / 2,", {}, "no values"),
        ("x,y / 1,1 / 2,2 / 3,3", {}, "Set `task`"),
        ("x,y / 1,a / 2,b", {"task": "regression"}, "holds text"),
        ("x,y / 1,1 / 2,2", {"task": "ranking"}, "needs `group`"),
        ("x,y / 1,2024-01-31 / 2,2024-02-01", {}, "holds dates"),
        ("x,y,w / 1,ok,1 / 2,ok,1 / 3,bad,0", {"weight": "w"}, "'y' has only one class, 'ok'"),
        ("x,y,w / 1,a,1 / 2,b,-1", {"weight": "w"}, "'w' is negative, -1, in row 1"),
        ("x,y,w / 1,a,0 / 2,b,0", {"weight": "w"}, "zero in every row"),
        ("x,y,w / 1,,1 / 1,a,1 / 2,b,", {"weight": "w"}, "'w' is missing in row 2"),
        ("x,y,w / 1,a,heavy / 2,b,light", {"weight": "w"}, "'heavy' in row 0"),
        ("x,y / 1, / 2,1.5 / 3,inf", {}, "'y' is infinite in row 2"),
        ("x,y,e / 1,1,1 / 2,2,0", {"exposure": "e"}, "'e' is 0 in row 1"),
        ("x,y,g / 1,1,a / 2,2,", {"group": "g"}, "'g' is missing in row 1"),
        ("x,y / 1,a / 2,b / 3,c / 4,d", {}, "4 classes.*TREEVOTE_MAX_CLASSES"),
    ],
)
def test_plan_encoding_errors_name_column_and_row(text, roles, reason, set_limits):
    set_limits(max_classes=3)
    with pytest.raises(InvalidDataError, match=reason):
        plan_encoding(Table(text), ColumnRoles("y", **roles))


def test_plan_encoding_reads_no_feature_column():
    table, requested = Table("x,w,y / 1,1,a / 2,1,b"), set()
    read = table.read_column
    table.read_column = lambda name: requested.add(name) or read(name)
    assert plan_encoding(table, ColumnRoles("y", weight="w")).n_rows == 2
    assert requested == {"y", "w"}


def test_group_and_exposure_are_not_features():
    text = "g,e,t,y / q,1,1970-01-02,1 / r,2,1970-01-01,0 / q,4,1970-01-03,2"
    data = encode_text(text, task="regression", group="g", exposure="e").data
    assert [column.name for column in data.schema.columns] == ["t"]
    assert data.groups.tolist() == [0, 1, 0]
    np.testing.assert_allclose(data.offset, np.log([1, 2, 4]))


def test_id_column_is_excluded_unless_listed():
    content = to_csv(["id", "x", "y"], [[f"u{n}", n % 3, n % 2] for n in range(101)])
    assert "'id'" in encode_text(content).warnings[0]
    assert encode_text(content).data.values.shape[1] == 1
    assert encode_text(content, features=["x", "id"]).data.values.shape[1] == 2
    assert encode_text(content, categorical=["id"]).data.values.shape[1] == 2


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_leak_warning_names_only_the_leaking_feature(task):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 500) if task == "classification" else rng.normal(size=500)
    features = {
        "leak": 3 * y + 1,
        "strong": y + rng.normal(0, 0.3, 500),
        "noise": rng.random(500),
        "same": 0 * y,
    }
    order = np.argsort(y)
    rows = np.column_stack([*features.values(), y])[order].tolist()
    warnings = warn_of_leaks(encode_text(to_csv([*features, "y"], rows)).data)
    assert [warning.split("'")[1] for warning in warnings] == ["leak"]


def test_training_missing_tokens_apply_when_scoring():
    text = "x,c,y / -999,unknown,a / unknown,k,b / 5,-999,a"
    data = encode_dataset(Table(text, missing=["-999", "unknown"]), ColumnRoles("y")).data
    np.testing.assert_array_equal(data.values, [[np.nan, np.nan], [np.nan, 0], [5, np.nan]])
    np.testing.assert_array_equal(encode_content(FeatureEncoder(data.schema), text), data.values)
    one_row = FeatureEncoder(data.schema).encode_json(b'{"rows": [{"x": -999, "c": "unknown"}]}')
    assert (one_row.missing, one_row.warnings) == ({"x": 1, "c": 1}, [])


def test_encode_with_schema_uses_training_categories_and_classes():
    schema = encode_text("c,x,y / 01,1,TRUE / 02,2,FALSE").data.schema
    labeled = encode_with_schema(Table("y,x,c / false,5,2 / ,6,1 / true,7,3"), schema)
    np.testing.assert_array_equal(labeled.data.values, [[1, 5], [np.nan, 7]])
    assert (labeled.data.target.tolist(), labeled.rows.tolist()) == ([0, 1], [0, 2])
    assert "not seen in training" in labeled.warnings[-1]
    with pytest.raises(InvalidDataError, match="'maybe' in row 1"):
        encode_with_schema(Table("y,x,c / true,5,2 / maybe,6,1"), schema)
    with pytest.raises(InvalidDataError, match="'c'"):
        encode_with_schema(Table("y,x / true,5"), schema)
