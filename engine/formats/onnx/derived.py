"""Derived features as ONNX operators. Each produces double [rows, width]."""

import numpy as np

from engine.formats.onnx.graph import DOUBLE, INT64, ML, OnnxGraphBuilder, Operand, Tensor
from engine.model.derived import CYCLE_DAYS, CategoryTable, DatePart, NonZero


def add_date_part(graph: OnnxGraphBuilder, features: Tensor, part: DatePart) -> Tensor:
    seconds = graph.select_column(features, part.source)
    is_valid = graph.add("Less", graph.add("Abs", seconds), 2.0**62)
    unit = 3600.0 if part.part == "hour" else 86_400.0
    local_seconds = _add_offset(graph, graph.add("Floor", graph.add("Where", is_valid, seconds, 0.0)), part)
    units = graph.add("Floor", graph.add("Div", local_seconds, unit))
    # The date part's value for each hour or day from 1970 on, over one period.
    if part.part == "month":
        cycle = np.arange(CYCLE_DAYS).astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1
    else:
        cycle = np.arange(24) if part.part == "hour" else (np.arange(7) + 3) % 7
    index = graph.add("Mod", graph.add("Cast", units, to=INT64), len(cycle))
    value = graph.add("Cast", graph.add("Gather", cycle.astype(np.uint8), index), to=DOUBLE)
    return graph.add("Where", is_valid, value, np.nan)


def _add_offset(graph: OnnxGraphBuilder, seconds: Tensor, part: DatePart) -> Tensor:
    """Convert `seconds` to local time. An unrolled binary search counts the past transitions."""
    step_count = len(part.transitions).bit_length()
    transitions = np.full(2**step_count, np.inf)
    transitions[1 : len(part.transitions) + 1] = part.transitions
    count: Operand = 0
    for bit in reversed(range(step_count)):
        candidate = graph.add("Add", count, 1 << bit)
        is_past = graph.add("LessOrEqual", graph.add("Gather", transitions, candidate), seconds)
        count = graph.add("Where", is_past, candidate, count)
    return graph.add("Add", seconds, graph.add("Gather", np.array(part.offsets, float), count))


def add_non_zero(graph: OnnxGraphBuilder, features: Tensor, derived: NonZero) -> Tensor:
    x = graph.select_column(features, derived.source)
    return graph.add(
        "Where", graph.add("LessOrEqual", graph.add("Abs", x), float(derived.tolerance)), np.nan, x
    )


def add_table(graph: OnnxGraphBuilder, features: Tensor, table: CategoryTable) -> Tensor:
    key: Tensor | int = 0
    for source, radix in zip(table.sources, table.radices, strict=True):
        code = graph.add("Gather", features, source, axis=1)
        digit = graph.add("Where", graph.add("IsNaN", code), 0.0, graph.add("Add", code, 1.0))
        key = graph.add("Add", graph.add("Mul", key, radix), graph.add("Cast", digit, to=INT64))
    # No row has the key -1, which keeps the lists from being empty.
    keys = [*table.keys.tolist(), -1]
    mapping = {"keys_int64s": keys, "values_int64s": range(len(keys)), "default_int64": len(table.keys)}
    row = graph.add("LabelEncoder", key, domain=ML, **mapping)
    return graph.add("Gather", table.values.astype(float), row)
