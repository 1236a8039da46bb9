"""A generated table round-trips through every format and dialect, and a corrupted file is rejected cleanly."""

import bz2
import csv
import gzip
import io
import random
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pytest

from engine.errors import InvalidDataError
from service.core.errors import ContentTooLargeError
from service.encoding.encoder import FeatureEncoder
from service.encoding.roles import ColumnRoles
from service.encoding.training import encode_dataset
from service.tables import blob_store
from service.tables.formats import delimited, json_values, parser, records, spool
from tests.service.tables.files import WRITERS, Table, encode_content

WORDS = ["red", "NA", "None", "Zürich", "a, b", "a; b", "a|b", 'the "best"', "two\nlines", "=1+1", "5 €"]
NAMES = ["count", "amount, net", "code", "größe", "flag", "when"]
TYPES = ["number", "number", "category", "category", "boolean", "datetime"]


def generate_rows(rng):
    def generate_row():
        cells = [
            round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 7), 2),
            f"{rng.randrange(1000):04}",
            rng.choice(WORDS),
            rng.random() < 0.5,
            datetime(2020, 1, 1) + timedelta(minutes=rng.randrange(10**6)),
        ]
        return [rng.randrange(-5000, 5000), *(None if rng.random() < 0.15 else cell for cell in cells)]

    rows = [generate_row() for _ in range(rng.randint(3, 40))]
    rows.insert(rng.randrange(len(rows)), [7, 1234.25, "0012", "red", True, datetime(2021, 3, 25, 14, 30)])
    # In a column that has an empty cell, NA is a category.
    rows.insert(rng.randrange(len(rows)), [8, 1.5, "0013", None, False, None])
    return rows


def write_random_dialect(rng, rows):
    delimiter = rng.choice(",;\t|")
    point, group = rng.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0"), (".", "'")])
    template = rng.choice(["{}", "${}", "{} €", "{}%"])
    date = rng.choice(
        ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"]
    )
    case, missing = (
        rng.choice([str.lower, str.upper, str]),
        rng.choice(["", "NA", "n/a", "NULL", "#N/A", "?"]),
    )
    pad, end = rng.choice(["{}", " {} "]), rng.choice([[], [""]])
    formatters = [
        str,
        lambda value: template.format(f"{value:,.2f}".translate({ord(","): group, ord("."): point})),
        str,
        str,
        lambda value: case(str(value)),
        lambda value: value.strftime(date),
    ]
    lines = [NAMES] + [
        [
            (missing if column_type != "category" else "") if cell is None else write(cell)
            for cell, write, column_type in zip(row, formatters, TYPES, strict=True)
        ]
        for row in rows
    ]
    lines = [[pad.format(cell) for cell in line] + end for line in lines]
    lines.insert(rng.randint(2, len(lines)), rng.choice([[], [""] * len(NAMES)]))
    preamble = rng.choice([[], [["Sales report"], []], [["# Exported today"], ["# by", "someone"]]])
    text = io.StringIO()
    text.write(rng.choice(["", f"sep={delimiter}\n"]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(preamble + lines)
    content = text.getvalue().replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    content = content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return rng.choice([bytes, gzip.compress, bz2.compress])(content)


def assert_reads_as(content, rows):
    table = Table(content)
    assert table.cells == dict(zip(NAMES, map(list, zip(*rows, strict=True)), strict=True))
    assert table.types == TYPES
    return table


@pytest.fixture(params=["in memory", "small blocks on disk"])
def buffer_sizes(request, monkeypatch):
    if request.param != "in memory":
        monkeypatch.setattr(spool, "MAX_BYTES_IN_MEMORY", 100)
        monkeypatch.setattr(delimited, "SAMPLE_CHARS", 50)
        monkeypatch.setattr(parser, "MAX_BLOCK_CHARS", 150)
        monkeypatch.setattr(blob_store, "MAX_BYTES_IN_MEMORY", 1000)
        monkeypatch.setattr(json_values, "BLOCK_CHARS", 7)
        monkeypatch.setattr(records, "BATCH_ROWS", 3)
        monkeypatch.setattr(records, "BATCH_CELLS", 1)


def test_every_csv_dialect_round_trips(buffer_sizes):
    for seed in range(60):
        rng = random.Random(seed)
        rows = generate_rows(rng)
        assert_reads_as(write_random_dialect(rng, rows), rows)


@pytest.mark.parametrize("seed", range(3))
def test_every_format_round_trips_and_encodes_identically(seed, buffer_sizes):
    rows = generate_rows(random.Random(seed))
    files = [write(NAMES, rows) for write in WRITERS.values()]
    sets = [
        encode_dataset(assert_reads_as(content, rows), ColumnRoles("count", "regression")).data
        for content in files
    ]
    for data in sets:
        np.testing.assert_array_equal(data.values, sets[0].values)
    for schema in {data.schema for data in sets}:
        for content in files:
            np.testing.assert_array_equal(encode_content(FeatureEncoder(schema), content), sets[0].values)


@pytest.mark.parametrize("write", [*WRITERS.values(), None], ids=[*WRITERS, "dialects"])
def test_corrupted_file_is_parsed_or_cleanly_rejected(write):
    rng = random.Random(1)
    rows = generate_rows(rng)[:8]
    encoder = FeatureEncoder(
        encode_dataset(Table(WRITERS["csv"](NAMES, rows)), ColumnRoles("count", "regression")).data.schema
    )
    for _ in range(40):
        content = corrupt_bytes(rng, write(NAMES, rows) if write else write_random_dialect(rng, rows))
        with suppress(InvalidDataError, ContentTooLargeError):
            assert Table(content).cells
        with suppress(InvalidDataError, ContentTooLargeError):
            assert encode_content(encoder, content).shape[1] == len(encoder.names)


def corrupt_bytes(rng, content):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(content) + 1)
        noise = rng.choice([rng.randbytes(1), bytes([rng.choice(b'",;\n\r{}[]:\\\0 -9')])])
        content[offset : offset + rng.choice([0, 1, 1, 1, 1, 1, 20, 10**6])] = noise
    return bytes(content)


def test_lines_are_counted_through_plain_and_quoted_blocks(buffer_sizes):
    rows = [[n, "two\nlines" if n % 40 == 0 else "one"] for n in range(200)]
    table = Table(WRITERS["csv"](["n", "x"], [*rows, ["oops", "one"]]))
    assert table.cells["n"] == [*range(200), None]
    assert table.has_warning("'oops' (line 207)")
