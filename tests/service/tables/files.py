"""Helpers that write small tables in every format, and read them back through the service's code."""

import csv
import gzip
import io
import json
import math
from datetime import datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from service.encoding.files import encode_file
from service.tables.reader import read_table
from service.tables.schemas import ReadOptions


class Table:
    """A parsed file. It also implements TableSource."""

    def __init__(self, content, **options):
        table = read_table(io.BytesIO(to_bytes(content)), ReadOptions(**options), lambda values, _: values)
        self.columns, self.reading, self.warnings = table.profiles, table.reading, table.warnings
        self.profiles = {profile.name: profile for profile in table.profiles}
        self.types = [profile.type for profile in table.profiles]
        self.read_column = dict(zip(self.profiles, table.columns, strict=True)).__getitem__
        self.cells = {name: to_naive(self.read_column(name)).to_pylist() for name in self.profiles}

    def iter_columns(self, names):
        return map(self.read_column, names)

    def locate_row(self, row):
        return f"row {row}"

    def has_warning(self, *phrases):
        return any(all(phrase in warning for phrase in phrases) for warning in self.warnings)


def to_naive(values):
    """Convert timestamps to naive UTC. A profile's `timezone` shows whether they had a zone."""
    return values.cast(pa.timestamp("us")) if pa.types.is_timestamp(values.type) else values


def to_bytes(content):
    """Encode text `content`, in which " / " stands for a line break."""
    return content.replace(" / ", "\n").encode() if isinstance(content, str) else content


def encode_content(encoder, content, **options):
    return np.vstack(
        [batch.values for batch in encode_file(encoder, to_bytes(content), ReadOptions(**options))]
    )


def to_csv(names, rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([names, *rows])
    return text.getvalue().encode()


def _format_json_objects(names, rows):
    """Yield each row as JSON text, without a dict, since a name may be repeated."""
    for row in rows:
        pairs = (
            f"{json.dumps(name)}: {json.dumps(cell, default=datetime.isoformat)}"
            for name, cell in zip(names, row, strict=True)
        )
        yield "{" + ", ".join(pairs) + "}"


def _build_arrow_table(names, rows):
    return pa.table([pa.array(column) for column in zip(*rows, strict=True)], names)


def to_parquet(names, rows):
    return write_parquet(_build_arrow_table(names, rows))


def write_parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def write_arrow(table, new=pa.ipc.new_stream, **options):
    sink = io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def write_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            # A workbook has no infinite number.
            sheet.append([str(cell) if cell in (math.inf, -math.inf) else cell for cell in row])
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    sink = io.BytesIO()
    workbook.save(sink)
    return sink.getvalue()


WRITERS = {
    "csv": to_csv,
    "tsv.gz": lambda names, rows: gzip.compress(to_csv(names, rows, delimiter="\t")),
    "json": lambda names, rows: f"[{', '.join(_format_json_objects(names, rows))}]".encode(),
    "jsonl": lambda names, rows: "\n".join(_format_json_objects(names, rows)).encode(),
    "xlsx": lambda names, rows: write_workbook(data=[names, *rows]),
    "parquet": to_parquet,
    "arrows": lambda names, rows: write_arrow(_build_arrow_table(names, rows)),
    "feather": lambda names, rows: write_arrow(
        _build_arrow_table(names, rows), pa.ipc.new_file, compression="zstd"
    ),
}
