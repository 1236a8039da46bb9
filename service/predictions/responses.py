"""Prediction responses, written in chunks to memory or, when large, to a temporary file.

A response is complete before its first byte is sent, so an invalid cell on a file's last line is still a
422, never a truncated 200.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import quote

import orjson
import pyarrow as pa

from service.core.errors import ContentTooLargeError
from service.encoding.encoder import EncodedRows
from service.encoding.warning_log import MAX_WARNINGS, WarningLog, describe_omitted
from service.predictions import media
from service.predictions.batch import PredictionBatch
from service.predictions.columns import build_prediction_table, to_arrow_array
from service.predictions.limits import get_limits
from service.predictions.options import PredictionQuery
from service.predictions.plan import PredictionPlan
from service.tables.writing import to_csv_bytes

Headers = list[tuple[bytes, bytes]]

MAX_BYTES_IN_MEMORY = 4 * 2**20
# nginx accepts 4 KB of response headers by default.
MAX_WARNING_HEADER_BYTES = 1500
MAX_HEADER_TEXT_BYTES = 320
END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
JSON_TYPE = (b"content-type", media.JSON.encode())


@dataclass
class SpooledResponse:
    headers: Headers
    body: IO[bytes]  # positioned at its end


def check_response_size(n_bytes: int, limit: int, setting: str) -> None:
    if n_bytes > limit:
        raise ContentTooLargeError(
            f"The response is over the limit of {limit:,} bytes. Send fewer rows, or raise {setting}."
        )


def render_json_response(plan: PredictionPlan, rows: EncodedRows) -> bytes:
    """Return the JSON response for a small, nonempty batch, without spooling."""
    plan.loaded_model.metrics.record_rows(rows)
    predictions = plan.template.render_rows(plan.predict_chunk(rows))
    warnings = rows.warnings
    if len(warnings) > MAX_WARNINGS:
        log = WarningLog()
        log.add_batch(rows)
        warnings = log.list_warnings()
    return b"".join((plan.json_prefix, predictions, _build_json_suffix(warnings)))


def write_response(plan: PredictionPlan, batches: Iterable[EncodedRows], format: str) -> SpooledResponse:
    """Predict `batches`, and spool the response in the media type `format`."""
    body = SpooledTemporaryFile(MAX_BYTES_IN_MEMORY)  # noqa: SIM115
    log = WarningLog()

    def predict_chunks(batches: Iterable[EncodedRows]) -> Iterator[PredictionBatch]:
        for batch in plan.predict_batches(log.record_batches(batches)):
            yield batch
            check_response_size(body.tell(), get_limits().max_reply_bytes, "TREEVOTE_MAX_REPLY_BYTES")

    try:
        if format == media.JSON:
            _write_json(plan, predict_chunks(batches), body)
            body.write(_build_json_suffix(log.list_warnings()))
            return SpooledResponse([JSON_TYPE], body)
        chunks = predict_chunks(map(_convert_passthrough, batches))
        tables = (build_prediction_table(plan, batch) for batch in chunks)
        escape_formulas = not isinstance(plan.options, PredictionQuery) or plan.options.escape_formulas
        _write_tables(tables, format, body, escape_formulas=escape_formulas)
    except BaseException:
        body.close()
        raise
    content_type = f"{format}; charset=utf-8" if format == media.CSV else format
    return SpooledResponse(
        [(b"content-type", content_type.encode()), *_build_headers(plan, log.list_summaries())], body
    )


def _build_json_suffix(warnings: list[dict[str, Any]]) -> bytes:
    return b'],"warnings":%b}' % orjson.dumps(warnings) if warnings else b'],"warnings":[]}'


def _write_json(plan: PredictionPlan, chunks: Iterable[PredictionBatch], body: IO[bytes]) -> None:
    body.write(plan.json_prefix)
    for index, batch in enumerate(filter(len, chunks)):
        body.write(b"," if index else b"")
        body.write(plan.template.render_rows(batch))


def _convert_passthrough(rows: EncodedRows) -> EncodedRows:
    for name, cells in (rows.passthrough or {}).items():
        if rows.passthrough and isinstance(cells, list):
            rows.passthrough[name] = to_arrow_array(cells)
    return rows


def _write_tables(tables: Iterator[pa.Table], format: str, body: IO[bytes], *, escape_formulas: bool) -> None:
    first = next(tables)
    if format == media.CSV:
        for table in chain([first], tables):
            body.write(to_csv_bytes(table, header=table is first, escape_formulas=escape_formulas))
        return
    if format == media.ARROW_STREAM:
        # Write whole messages, since Arrow's writer acquires the GIL for each buffer and its padding.
        body.write(first.schema.serialize())
        for table in chain([first], tables):
            for batch in table.to_batches():
                body.write(batch.serialize())
        body.write(END_OF_STREAM)
        return
    if format == media.PARQUET:
        from pyarrow.parquet import ParquetWriter as new_writer  # noqa: N813
    else:
        new_writer = pa.ipc.new_file
    with new_writer(body, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _build_headers(plan: PredictionPlan, warnings: list[dict[str, Any]]) -> Headers:
    """Return the model and warnings headers of a file response, URL-escaped and JSON-escaped to ASCII."""
    model = quote(plan.loaded_model.reference, safe=":")
    return [(b"treevote-model", model.encode()), (b"treevote-warnings", _format_warnings_header(warnings))]


def _format_warnings_header(summaries: list[dict[str, Any]]) -> bytes:
    """Serialize as many `summaries` as fit. Those about the whole file, which come last, are omitted last."""
    for_file = [summary for summary in summaries if summary["column"] is None]
    for_columns = summaries[: min(len(summaries) - len(for_file), MAX_WARNINGS)]
    for_file, for_columns = ([*map(_shorten_texts, group)] for group in (for_file, for_columns))
    while True:
        entries = [*for_columns, *for_file]
        if omitted_count := len(summaries) - len(entries):
            entries.append(describe_omitted(omitted_count))
        if len(header := _format_ascii_json(entries)) <= MAX_WARNING_HEADER_BYTES:
            return header.encode()
        (for_columns if len(for_columns) > 1 else for_file).pop()


def _shorten_texts(summary: dict[str, Any]) -> dict[str, Any]:
    """Truncate each text of `summary` to MAX_HEADER_TEXT_BYTES after escaping, so that any one summary fits."""
    shortened = dict(summary)
    for key in ("column", "message"):
        text = summary[key] and summary[key][:MAX_HEADER_TEXT_BYTES]
        while len(_format_ascii_json(text)) > MAX_HEADER_TEXT_BYTES:
            text = text[:-8] + "..."
        shortened[key] = text
    return shortened


def _format_ascii_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace("\x7f", r"\u007f")
