"""Tables of many chunks, and of more columns than one query fetches."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from service.core.concurrency import map_with_prefetch
from service.datasets.chunks import HEAD_ROWS, MAX_CHUNK_ROWS
from service.datasets.repository import COLUMNS_PER_QUERY
from tests.service.harness import assert_status


def upload_table(client, table):
    pq.write_table(table, file := io.BytesIO())
    return client.upload(file.getvalue())["id"]


def get_page(client, dataset, start):
    return assert_status(client.get(f"/v1/datasets/{dataset}/rows", params={"cursor": start, "limit": 4}))[
        "items"
    ]


def test_row_page_is_correct_at_every_chunk_boundary(client):
    n_rows = MAX_CHUNK_ROWS + 10
    halves = np.arange(n_rows) / 2
    halves[-1] = 0.1  # only the last chunk needs float64
    table = pa.table({"half": halves, "word": np.array(["a", "b", "c"])[np.arange(n_rows) % 3]})
    dataset = upload_table(client, table)
    for start in (0, HEAD_ROWS - 2, HEAD_ROWS, MAX_CHUNK_ROWS - 1, n_rows - 2, n_rows):
        assert get_page(client, dataset, start) == table.slice(start, 4).to_pylist()


def test_wide_table_is_read_correctly_over_several_queries(client):
    table = pa.table({f"x{n}": [n, n + 0.5] for n in range(COLUMNS_PER_QUERY + 3)})
    assert get_page(client, upload_table(client, table), 0) == table.to_pylist()


@pytest.mark.parametrize("n_threads", [1, 2])
def test_prefetch_preserves_order_and_bounds_pending_results(n_threads):
    started = []
    for n, result in enumerate(
        map_with_prefetch(lambda item: started.append(item) or -item, range(20), n_threads)
    ):
        assert result == -n
        assert len(started) <= n + 1 + n_threads
    assert sorted(started) == list(range(20))
