"""Bulk scoring: CSV, Parquet and Arrow, in and out."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from service.predictions.media import ARROW_FILE, ARROW_STREAM, CSV, FILES, JSON, PARQUET, negotiate_format
from tests.service.harness import TREE, assert_problem_response, assert_status
from tests.service.predictions.support import (
    assert_close,
    assert_votes_add_up,
    import_model,
    make_constant_model,
)


def serialize_table(table, format):
    file = io.BytesIO()
    if format == CSV:
        pyarrow.csv.write_csv(table, file)
    elif format == PARQUET:
        pyarrow.parquet.write_table(table, file)
    else:
        with (pa.ipc.new_stream if format == ARROW_STREAM else pa.ipc.new_file)(file, table.schema) as writer:
            writer.write_table(table)
    return file.getvalue()


def read_response_table(response):
    assert response.status_code == 200, response.text
    return {
        CSV: pyarrow.csv.read_csv,
        PARQUET: pyarrow.parquet.read_table,
        ARROW_STREAM: lambda file: pa.ipc.open_stream(file).read_all(),
        ARROW_FILE: lambda file: pa.ipc.open_file(file).read_all(),
    }[response.headers["content-type"].partition(";")[0]](pa.BufferReader(response.content))


@pytest.mark.parametrize("format", FILES)
def test_every_file_format_matches_json_predictions(client, forest, penguin_rows, format):
    expected = client.predict(forest, penguin_rows)["predictions"]
    content = serialize_table(pa.Table.from_pylist(penguin_rows), format)

    assert assert_status(client.score(forest, content, format))["predictions"] == expected
    response = client.score(forest, content, format, format, keep="island")
    assert response.headers["treevote-model"] == forest
    assert read_response_table(response).to_pylist() == [
        {"island": row["island"], "prediction": prediction["prediction"]}
        | {f"probability_{label}": probability for label, probability in prediction["probabilities"].items()}
        for row, prediction in zip(penguin_rows, expected, strict=True)
    ]


@pytest.mark.parametrize("format", FILES)
def test_empty_request_returns_file_with_columns_only(client, forest, format):
    table = read_response_table(
        client.score(forest, '{"rows": []}', JSON, format, votes="true", interval=0.9, keep="id")
    )
    assert table.num_rows == 0
    assert {"id", "prediction", "classes", "votes"} < set(table.column_names)


def test_votes_class_sets_and_contributions_are_columns(client, forest, penguin_rows):
    options = {"votes": "true", "contributions": "true", "interval": 0.9}
    expected = client.predict(forest, penguin_rows[::50], **options)["predictions"]

    table = read_response_table(
        client.score(forest, json.dumps({"rows": penguin_rows[::50]}), JSON, PARQUET, **options)
    )

    for row, prediction in zip(table.to_pylist(), expected, strict=True):
        assert_votes_add_up(prediction | {"votes": json.loads(row["votes"])})
        assert json.loads(row["classes"]) == prediction["classes"]
        assert_close(row["base_Gentoo"], prediction["contributions"]["base"][2])
        assert_close(
            row["contribution_island_Chinstrap"], prediction["contributions"]["features"]["island"][1]
        )


def test_passthrough_text_is_preserved_and_formulas_are_escaped_in_csv(client):
    model = import_model(client, make_constant_model(-3))
    content = 'id,x,=note\n007,1,=1+1\n008,2,"@a,\nb"\n'
    keep = ["id", "=note"]

    as_csv = client.score(model, content, CSV, CSV, keep=keep)

    assert list(csv.reader(io.StringIO(as_csv.text))) == [
        ["id", "'=note", "prediction"],
        ["007", "'=1+1", "-3"],
        ["008", "'@a,\nb", "-3"],
    ]
    assert read_response_table(client.score(model, content, CSV, PARQUET, keep=keep))[
        "=note"
    ].to_pylist() == [
        "=1+1",
        "@a,\nb",
    ]


def test_passthrough_values_of_mixed_types_become_text(client):
    model = import_model(client, make_constant_model(3))
    body = json.dumps({"columns": ["x", "id"], "data": [[1, "a"], [2, 7], [3, None]]})
    table = read_response_table(client.score(model, body, JSON, ARROW_STREAM, keep=["id", "x"]))
    assert table.to_pydict() == {"id": ["a", "7", None], "x": [1, 2, 3], "prediction": [3, 3, 3]}


def test_file_response_has_warnings_header(client):
    model = client.fit("fruit,y / apple,10 / pear,30", name="früchte", **TREE)
    response = client.score(model, "fruit\npear\n" + "".join(f"猕猴桃{n}\n" for n in range(50)), CSV, CSV)
    warnings = json.loads(response.headers["treevote-warnings"])
    assert (warnings[0]["row"], warnings[0]["column"]) == (1, "fruit")
    assert "猕猴桃0" in warnings[0]["message"]
    assert response.headers["treevote-model"].startswith("fr%C3%BCchte:")
    assert sum(len(name) + len(value) for name, value in response.headers.raw) < 4000


def test_file_is_parsed_with_query_options(client):
    model = client.fit("x,y / 1,10 / 2,20", **TREE)
    response = client.score(
        model, "é|x\na|1,2\nb|1,7\n".encode("cp1252"), delimiter="|", decimal=",", encoding="cp1252"
    )
    assert assert_status(response)["predictions"] == [{"prediction": 10}, {"prediction": 20}]


def test_large_file_preserves_row_order_and_late_error_returns_422(client):
    model = client.fit("x,y / 0,10 / 1,20", **TREE)
    ids = np.arange(600_000)
    content = serialize_table(pa.table({"id": ids, "x": ids % 3 // 2}), CSV)
    assert len(content) > 4 * 2**20

    table = read_response_table(client.score(model, content, CSV, ARROW_STREAM, keep="id"))

    assert np.array_equal(table["id"].cast(pa.int64()), ids)
    assert np.array_equal(table["prediction"], 10 + 10 * (ids % 3 // 2))
    assert "line 600002" in assert_problem_response(
        client.score(model, content + b"0,abc\n", CSV, CSV)
    ).replace(",", "")


@pytest.mark.parametrize("format", FILES)
def test_corrupt_or_empty_file_is_rejected(client, format):
    model = import_model(client, make_constant_model(3))
    content = serialize_table(pa.table({"x": np.arange(100.0)}), format)
    for broken in (b"", b"y\n1\n" if format == CSV else content[: len(content) // 2]):
        assert client.score(model, broken, format).status_code in (415, 422)


@pytest.mark.parametrize(
    ("accept", "format"),
    [
        ("", JSON),
        ("text/html,application/xml;q=0.9,*/*;q=0.8", JSON),
        ("*/*, TEXT/CSV; charset=utf-8", CSV),
        ("application/json; q=0.5, application/x-parquet", PARQUET),
        ("text/csv;q=0, application/*", JSON),
    ],
)
def test_negotiate_format_ranks_by_quality(accept, format):
    assert negotiate_format(accept.encode()) == format
