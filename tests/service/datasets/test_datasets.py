"""The dataset routes."""

import socket

import numpy as np
import pyarrow as pa
import pytest

from tests.service.harness import (
    PENGUINS,
    assert_problem_response,
    assert_status,
    make_unique_name,
    wait_until,
)
from tests.service.tables.files import write_parquet


def list_upload_ids(client, name):
    return [item["id"] for item in assert_status(client.get("/v1/datasets", params={"name": name}))["items"]]


def test_upload_returns_column_profiles_and_parse_metadata(client):
    dataset = client.upload(PENGUINS)
    assert (dataset["n_rows"], dataset["warnings"]) == (344, [])
    assert {"name": "island", "type": "category", "missing": 0, "distinct": 3}.items() <= dataset["columns"][
        1
    ].items()
    assert {"format": "csv", "delimiter": ",", "encoding": "utf-8", "header_line": 1}.items() <= dataset[
        "reading"
    ].items()
    assert assert_status(client.get(f"/v1/datasets/{dataset['id']}")) == dataset


def test_multipart_upload_uses_file_name_and_form_options(client):
    name = make_unique_name()
    files = {"file": (f"C:\\data\\{name}.csv.gz", b"a,b\n1,2\n")}
    dataset = assert_status(client.post("/v1/datasets", files=files, data={"categorical": "a"}), 201)
    assert (dataset["name"], dataset["columns"][0]["type"]) == (name, "category")
    assert "`file`" in assert_problem_response(client.post("/v1/datasets", files={"table": files["file"]}))
    assert "'sheet'" in assert_problem_response(client.post("/v1/datasets", files=files, data={"shet": "a"}))
    assert "decimal" in assert_problem_response(
        client.post("/v1/datasets", files=files, data={"decimal": "x"})
    )


@pytest.mark.parametrize(
    "content_type", ["application/json", "application/x-www-form-urlencoded", "multipart/form-data"]
)
def test_upload_accepts_raw_body_of_any_content_type(client, content_type):
    assert (
        assert_status(
            client.post("/v1/datasets", content="a\n1\n", headers={"content-type": content_type}), 201
        )["n_rows"]
        == 1
    )


def test_dataset_name_resolves_to_newest_upload(client):
    name = make_unique_name("it's; --")
    old, new = client.upload("x / 1", name), client.upload("x / 2", name)
    assert list_upload_ids(client, name) == [new["id"], old["id"]]
    assert assert_status(client.get(f"/v1/datasets/{name}"))["id"] == new["id"]
    assert_status(client.delete(f"/v1/datasets/{new['id']}"), 204)
    assert assert_status(client.get(f"/v1/datasets/{name}/rows")) == {"items": [{"x": 1}], "next": None}
    assert new["id"] in assert_problem_response(client.get(f"/v1/datasets/{new['id']}"), 404)


def test_rows_are_strict_json(client):
    dataset = client.upload('n,d,b,"x""; --" / inf,31 Jan 2024,TRUE,é / ,,,a')
    assert assert_status(client.get(f"/v1/datasets/{dataset['id']}/rows"))["items"] == [
        {"n": "inf", "d": "2024-01-31T00:00:00", "b": True, 'x"; --': "é"},
        {"n": None, "d": None, "b": None, 'x"; --': "a"},
    ]


def test_row_pages_span_chunk_boundaries(client):
    dataset = client.upload(write_parquet(pa.table({"n": np.arange(2**17 + 70)})))

    def get_page(**query):
        response = assert_status(client.get(f"/v1/datasets/{dataset['id']}/rows", params=query))
        return [row["n"] for row in response["items"]], response["next"]

    assert get_page() == (list(range(100)), "100")
    assert get_page(cursor=2**17 - 50) == (list(range(2**17 - 50, 2**17 + 50)), str(2**17 + 50))
    assert get_page(cursor=2**17 + 50) == (list(range(2**17 + 50, 2**17 + 70)), None)
    assert get_page(cursor=10**6) == ([], None)


@pytest.mark.parametrize(
    ("content", "query", "status", "reason"),
    [
        ("", {}, 422, "empty"),
        ("a,b\n1,2\n3,4,5\n", {}, 422, "Line 3"),
        ("a\n1\n", {"encoding": "rot13"}, 422, "encoding"),
        ("a\n1\n", {"delimiter": "ab"}, 422, "delimiter"),
        ("a\n1\n", {"date_format": "dd/mm/yyyy"}, 422, "strptime"),
        ("a\n1\n", {"delimeter": ";"}, 422, "Did you mean 'delimiter'"),
        ("a\n" + "x" * (2**20 + 1), {}, 413, "TREEVOTE_MAX_CELL_BYTES"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_rejected_upload_stores_nothing(client, content, query, status, reason):
    name = make_unique_name()
    assert reason in assert_problem_response(
        client.post("/v1/datasets", params={"name": name, **query}, content=content), status
    )
    assert list_upload_ids(client, name) == []


def test_truncated_multipart_upload_stores_nothing(client):
    name = make_unique_name()
    body = '--b\r\nContent-Disposition: form-data; name="file"; filename="t.csv"\r\n\r\na,b\n1,2\n3,4'
    headers = {"content-type": "multipart/form-data; boundary=b"}
    response = client.post("/v1/datasets", params={"name": name}, content=body, headers=headers)
    assert "closing boundary" in assert_problem_response(response, 400)
    assert list_upload_ids(client, name) == []


def test_disconnected_or_oversized_upload_stores_nothing(server, client):
    name = make_unique_name()

    def start_upload(length):
        connection = socket.create_connection(("127.0.0.1", server.port))
        head = (
            f"POST /v1/datasets?name={name} HTTP/1.1\r\nHost: localhost\r\nX-Request-Id: {name}-{length}\r\n"
        )
        connection.sendall(f"{head}Content-Length: {length}\r\n\r\na,b\n1,2\n".encode())
        return connection

    with start_upload(2**40) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    start_upload(100).close()
    wait_until(lambda: f"{name}-100" in server.log)
    assert list_upload_ids(client, name) == []
