"""The reader for Excel workbooks."""

import re
from collections.abc import Iterator, Sequence
from typing import IO

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.errors import InvalidDataError
from service.core.errors import ContentTooLargeError
from service.tables.cells.numbers import detect_decimal
from service.tables.cells.text import to_mask
from service.tables.formats.block import TextBlock
from service.tables.formats.excel_size import XLS_MAGIC, build_workbook_size_error, check_xls_size
from service.tables.formats.grid import spool_blocks
from service.tables.formats.layout import HEAD_CELLS, TextRow, detect_layout
from service.tables.formats.raw import RawTable, ReadRequest
from service.tables.formatting import format_names, format_value
from service.tables.limits import check_shape, get_limits
from service.tables.schemas import Reading

HEAD_ROWS = 50
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_workbook(file: IO[bytes], request: ReadRequest) -> RawTable:
    content = file.read(get_limits().max_workbook_bytes + 1)
    if len(content) > get_limits().max_workbook_bytes:
        raise build_workbook_size_error()
    if content.startswith(XLS_MAGIC):
        check_xls_size(content)
    try:
        workbook = fastexcel.read_excel(content)
        sheet, cells = _choose_sheet(workbook, request)
        block = TextBlock(
            _restore_precision(cells, _load_sheet(workbook, sheet, "float")), np.arange(1, cells.num_rows + 1)
        )
    except KeyboardInterrupt, SystemExit, InvalidDataError, ContentTooLargeError, MemoryError:
        raise
    except BaseException as error:  # a Rust panic is not an Exception
        reason = str(error).partition("\n")[0]
        raise InvalidDataError(
            f"The workbook cannot be read: {reason}. Save it again as .xlsx or CSV."
        ) from error
    options = request.options
    n_head = max(HEAD_CELLS // max(cells.num_columns, 1), HEAD_ROWS)
    n_head += (options.header_line or 0) + (options.skip_after_header or 0)
    head = block.get_rows(slice(n_head))
    layout = detect_layout(head, request)
    if options.decimal is None:
        request.warnings.extend(_warn_of_grouping([row for row in head if row.line > layout.skip_lines]))
    body = TextBlock(
        [column[layout.skip_lines :] for column in block.columns], block.lines[layout.skip_lines :]
    )
    return spool_blocks(
        [body], layout, Reading(format="excel", sheet=sheet, sheets=workbook.sheet_names), request
    )


def _choose_sheet(workbook: fastexcel.ExcelReader, request: ReadRequest) -> tuple[str, pa.RecordBatch]:
    names, requested = workbook.sheet_names, request.options.sheet
    if requested is not None:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        name = requested if requested in names else by_number.get(requested)
        if name is None:
            raise InvalidDataError(
                f"There is no sheet {format_value(requested)}. The sheets are {format_names(names, 30)}."
            )
        return name, _load_sheet(workbook, name, "string")
    # Skip cover sheets, which have no data rows or only one column of notes.
    sheets = ((name, _load_sheet(workbook, name, "string")) for name in names)
    name, cells = next(
        ((name, cells) for name, cells in sheets if cells.num_columns > 1 and cells.num_rows > 1),
        (names[0], None),
    )
    if len(names) > 1:
        request.warnings.append(
            f"Read sheet {format_value(name)}, of {format_names(names, 10)}. For another, give `sheet`."
        )
    return name, _load_sheet(workbook, name, "string") if cells is None else cells


def _load_sheet(workbook: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pa.RecordBatch:
    sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype, schema_sample_rows=None)
    check_shape(sheet.height, sheet.width)
    return sheet.to_arrow()


def _restore_precision(cells: pa.RecordBatch, numbers: pa.RecordBatch) -> list[pa.Array]:
    """Replace the text of the numbers that fastexcel rounded to nine decimals with their exact values."""
    columns = []
    for text, exact in zip(cells.columns, numbers.columns, strict=True):
        is_plain = to_mask(pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$"))
        rounded = pc.if_else(is_plain, text, None).cast(pa.float64())
        columns.append(pc.if_else(to_mask(pc.not_equal(rounded, exact)), exact.cast(pa.string()), text))
    return columns


def _warn_of_grouping(rows: Sequence[TextRow]) -> Iterator[str]:
    """Warn about values such as 2.471 in a sheet that has decimal commas.

    fastexcel returns the text "2.471" and the number 2.471 alike, so other columns cannot resolve it.
    """
    if detect_decimal(cell for row in rows for cell in row.cells if "," in cell) != ",":
        return
    for column in zip(*(row.cells for row in rows), strict=True):
        separated = [cell for cell in column if "." in cell or "," in cell]
        if separated and all(map(THOUSANDS.fullmatch, separated)):
            yield (
                f"The sheet has text with decimal commas, but the point in {format_value(separated[0])} (line "
                f"{rows[column.index(separated[0])].line}) was taken for a decimal mark. If it groups thousands, "
                "give `decimal=,`."
            )
            return
