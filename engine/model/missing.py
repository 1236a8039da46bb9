"""The numeric sentinels of a column's missing-value tokens, shared by the service and the ONNX export."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from engine.arrays import MAX_FLOAT32, Floats
from engine.model.instants import ISO_FORMATS, parse_iso_seconds
from engine.model.schema import Column

NUMBER = re.compile(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.ASCII)


def parse_sentinels(tokens: Iterable[str]) -> list[float]:
    """Return the numeric `tokens`, plus their float32 roundings, which a float32 column or tensor contains."""
    numbers = [float(token) for token in tokens if NUMBER.fullmatch(token)]
    rounded = [float(np.float32(number)) for number in numbers if abs(number) <= MAX_FLOAT32]
    return sorted({*numbers, *filter(None, rounded)})


def get_sentinels(column: Column) -> list[float]:
    """Return the encoded values that mean a missing value in `column`."""
    if column.kind not in ISO_FORMATS:
        return parse_sentinels(column.missing) if column.kind == "number" else []
    sentinels = []
    for token in column.missing:
        with suppress(ValueError):
            sentinels.append(parse_iso_seconds(column, token))
    return sentinels


def build_sentinel_matrix(columns: Sequence[Column]) -> Floats:
    """Return [sentinels, columns], padded with NaN. A value is missing if it equals an entry of its column."""
    by_column = [get_sentinels(column) for column in columns]
    matrix = np.full((max(map(len, by_column), default=0), len(columns)), np.nan)
    for index, sentinels in enumerate(by_column):
        matrix[: len(sentinels), index] = sentinels
    return matrix
