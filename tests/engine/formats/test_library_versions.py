"""Files written by each minor version of XGBoost and LightGBM, against the predictions that it made."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from engine.errors import InvalidModelError
from engine.formats import native
from engine.formats.importers.common import ImportOptions
from engine.formats.importers.detection import import_model
from engine.inference.predictor import Predictor
from engine.model.categories import CategoryMatcher
from engine.model.missing import build_sentinel_matrix

RECORDINGS = sorted((Path(__file__).parent / "libraries").glob("*.json.xz"))
# By case, a part of the error message.
ALWAYS_REJECTED = {
    **{name: name for name in ("binary:hinge", "gblinear", "reg:normal")},
    **{name: name for name in ("cross_entropy_lambda", "multiclassova", "linear_tree", "reg_sqrt")},
    "quantiles": "several targets or quantiles",
}
# By case, the first XGBoost version whose files are complete, and a part of the error message for earlier ones.
REJECTED_BEFORE = {
    "vector leaves": ((3, 2), "multi_output_tree"),
    "non-ASCII categories": ((3, 4), "beyond ASCII"),
}


def parse_file_name(path):
    library, version = path.name.split("-")
    return library, tuple(map(int, version.split(".")[:2]))


def find_expected_error(case_name, version):
    first_version, message = REJECTED_BEFORE.get(case_name, ((0, 0), None))
    return message if version < first_version else ALWAYS_REJECTED.get(case_name)


def encode_test_rows(recording, schema):
    """Encode the recorded rows. A category is matched by name if the model has names, and otherwise by code."""
    columns = []
    for column in schema.columns:
        values = recording["probes"][column.name]
        if column.kind == "category":
            codes = list(map(CategoryMatcher(column).find_code, recording["categories"][column.name]))
            assert None not in codes
            values = [value if np.isnan(value) else codes[int(value)] for value in values]
        columns.append(values)
    rows = np.array(columns).T.copy()
    rows[(rows[:, None] == build_sentinel_matrix(schema.columns)).any(axis=1)] = np.nan
    return rows


def predict_as_library(model, rows, case_name):
    votes = Predictor(model.ensemble, rows.shape[1]).predict_votes(rows)
    if case_name == "binary:logitraw":
        return votes.score[:, 0]
    if case_name == "multi:softmax":
        return votes.outputs.argmax(axis=1)
    return votes.outputs if model.ensemble.link == "softmax" else votes.outputs[:, -1]


def test_every_minor_version_has_a_recording():
    expected = {("xgboost", (1, minor)) for minor in (5, 6, 7)} | {("xgboost", (2, 0)), ("xgboost", (2, 1))}
    expected |= {("xgboost", (3, minor)) for minor in range(6)}
    expected |= {("lightgbm", (3, 3))} | {("lightgbm", (4, minor)) for minor in range(8)}
    assert set(map(parse_file_name, RECORDINGS)) >= expected


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name.removesuffix(".json.xz"))
def test_import_matches_the_recorded_predictions_or_is_rejected_by_name(path, subtests):
    library, version = parse_file_name(path)
    recording = json.loads(lzma.decompress(path.read_bytes()))
    has_category_names = library == "lightgbm" or version >= (3, 1)
    tolerance = 1e-12 if library == "lightgbm" else 2e-6
    for name, case in recording["cases"].items():
        for file_index, text in enumerate(case["files"]):
            with subtests.test(name, file_index=file_index):
                data, options = text.encode("latin-1"), ImportOptions(**case["options"])
                if message := find_expected_error(name, version):
                    with pytest.raises(InvalidModelError, match=message):
                        import_model(data, options=options)
                    continue
                model = native.read_file(native.write_file(import_model(data, options=options).model))
                assert [(column.name, column.kind == "category") for column in model.schema.columns] == [
                    (column, has_category_names and column in recording["categories"])
                    for column in case["columns"]
                ]
                assert list(model.schema.classes) == case.get(
                    "classes", list(range(len(model.schema.classes)))
                )
                predictions = predict_as_library(model, encode_test_rows(recording, model.schema), name)
                assert_allclose(
                    predictions, case["predictions"], rtol=tolerance, atol=tolerance, err_msg=name
                )
