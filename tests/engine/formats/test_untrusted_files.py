"""A corrupt file either raises InvalidModelError, or gives a model that matches the reference implementation."""

import json
import pickle
import re
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

from engine.errors import InvalidModelError, InvalidParameterError
from engine.formats import native
from engine.formats.importers.detection import import_model
from engine.inference.predictor import Predictor
from tests.engine import random_models, reference
from tests.engine.formats import reference_libraries as libraries

NUMBERS = [0, 1, 2, 3, -1, -2, 7, 40, 10**6, 2**31 - 1, -(2**31), 2**32, 2**64, 0.5, 1e39, float("nan")]
NON_NUMBERS = [None, True, "", "x", "-1", "99999999999", "\ud800", [], {}, [[]], [0], [None], {"a": 1}]
N_ATTEMPTS = 300


@pytest.fixture(scope="module")
def files():
    frame, signal = libraries.make_table()
    y, size = libraries.make_target("classes", signal), {"rounds": 2, "num_class": 3, "max_depth": 2}
    booster = libraries.train_xgboost(frame, y, objective="multi:softprob", **size)
    return {
        "json": libraries.save_model(booster),
        "ubj": libraries.save_model(booster, "ubj"),
        "text": libraries.save_model(libraries.train_lightgbm(frame, y, objective="multiclass", **size)),
        "native": native.write_file(import_model(libraries.save_model(booster)).model),
    }


def choose_item(random, options):
    return options[random.integers(len(options))]


def assert_rejected_or_valid(damaged_files):
    errors = []
    for data in damaged_files:
        try:
            model = import_model(data).model
        except InvalidModelError as error:
            errors.append(str(error).encode())
            continue
        native.write_file(model)
        rows = np.resize([0, 1, np.nan, 0, 0], (64, len(model.schema.columns)))
        predictor = Predictor(model.ensemble, rows.shape[1])
        predictor.prepare()
        votes = predictor.predict_votes(rows)
        if (
            all(isinstance(estimator.body, tuple) for estimator in model.ensemble.estimators)
            and not model.ensemble.derived
        ):
            with np.errstate(all="ignore"):
                assert_allclose(
                    votes.score[0], reference.predict_score(model.ensemble, rows[0]), rtol=1e-9, atol=1e-9
                )
    assert 0 < len(errors) < N_ATTEMPTS


def corrupt_byte(random, data, start=0):
    damaged = bytearray(data)
    damaged[random.integers(start, len(data))] = choose_item(
        random, [0, 1, 2, 4, 8, 127, 128, 255, random.integers(256)]
    )
    return bytes(damaged)


def test_json_with_a_corrupt_value_is_rejected_or_valid(files):
    random = np.random.default_rng(0)

    def list_locations(node):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node[:4]):
            yield node, key
            if isinstance(child, dict | list):
                yield from list_locations(child)

    def corrupt_document():
        document = json.loads(files["json"])
        node, key = choose_item(random, list(list_locations(document)))
        node[key] = choose_item(random, NUMBERS + NON_NUMBERS)
        if random.random() < 0.1:
            del node[key]
        return json.dumps(document).encode()

    assert_rejected_or_valid(corrupt_document() for _ in range(N_ATTEMPTS))


def test_ubjson_with_a_corrupt_byte_is_rejected_or_valid(files):
    random = np.random.default_rng(0)
    assert_rejected_or_valid(corrupt_byte(random, files["ubj"]) for _ in range(N_ATTEMPTS))


def test_text_with_a_corrupt_number_is_rejected_or_valid(files):
    random, text = np.random.default_rng(0), files["text"].decode()
    numbers = list(re.finditer(r"-?[\d.]+", text[: text.index("end of trees")]))

    def corrupt_number(number):
        return (
            text[: number.start()]
            + str(choose_item(random, [*NUMBERS, "", "x", "1 1"]))
            + text[number.end() :]
        ).encode()

    assert_rejected_or_valid(corrupt_number(choose_item(random, numbers)) for _ in range(N_ATTEMPTS))


def test_native_file_with_a_corrupt_byte_and_valid_checksums_is_rejected_or_valid(monkeypatch):
    random = np.random.default_rng(0)
    monkeypatch.setattr(zlib, "crc32", lambda data: 0)
    originals = [
        native.write_file(random_models.make_model(random_models.make_ensemble(random, depth=1)))
        for _ in range(20)
    ]
    start = originals[0].index(b"v899")  # the names of categories would take most of the damage
    assert_rejected_or_valid(
        corrupt_byte(random, choose_item(random, originals), start) for _ in range(N_ATTEMPTS)
    )


@pytest.mark.parametrize("file_format", ["json", "ubj", "text", "native"])
def test_truncated_file_is_rejected(files, file_format):
    data = files[file_format]
    needed = data.index(b"end of trees") if file_format == "text" else len(data)
    for size in [*range(0, needed, needed // 150), len(data) - 2]:
        with pytest.raises(InvalidModelError):
            import_model(data[:size])


def test_lightgbm_text_without_category_names_gives_a_warning(files):
    truncated = files["text"][: files["text"].index(b"pandas_categorical")]
    assert "does not name the categories" in import_model(truncated).warnings[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps({"a": 1}), "pickle"),
        (b"", "empty"),
        (b"x,y\n1,2\n", "no known format"),
        (b'{"name": "tree", "tree_info": []}', "save_model"),
        (b"[" * 100_000, "XGBoost"),
        (b"{i\x01a" * 100_000, "XGBoost"),
        (b"{i\x01a[$d#L\x7f" + b"\xff" * 7, "truncated"),
        (b"{i\x01a[#L\x7f" + b"\xff" * 7, "truncated"),
    ],
    ids=range(8),
)
def test_file_that_is_not_a_model_is_rejected_with_a_reason(data, message):
    with pytest.raises(InvalidModelError, match=message):
        import_model(data)


def test_classes_can_be_named(files):
    assert import_model(files["text"], ["low", "mid", "high"]).model.schema.classes == ("low", "mid", "high")
    for classes in (["low", "high"], ["a", "a", "b"]):
        with pytest.raises(InvalidParameterError, match="3 different names"):
            import_model(files["text"], classes)
