"""Summary statistics of a typed column."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Array
from engine.model.schema import Kind
from service.tables.cells.text import is_number
from service.tables.schemas import Count, Histogram, Profile
from service.tables.sentinels import find_suspected_sentinel
from service.tables.writing import to_json_values

MAX_BINS = 20
MAX_TOP_VALUES = 10
MAX_VALUE_LENGTH = 200


def build_profile(name: str, values: pa.ChunkedArray, **metadata: Any) -> Profile:
    """Compute the profile of `values`. `metadata` holds the Profile fields that type inference found."""
    kind = get_kind(values.type)
    present = values.drop_null()
    if kind in ("category", "boolean"):
        summary = _summarize_counts(present)
    else:
        numbers = present if kind == "number" else present.cast(pa.int64())
        summary = _summarize_distribution(np.sort(np.asarray(numbers)), values.type)
    return Profile(name=name, type=kind, missing=values.null_count, **summary, **metadata)


def get_kind(dtype: pa.DataType) -> Kind:
    if is_number(dtype):
        return "number"
    if pa.types.is_time(dtype):
        return "time"
    if pa.types.is_timestamp(dtype):
        return "datetime"
    return "boolean" if pa.types.is_boolean(dtype) else "category"


def _summarize_counts(values: pa.ChunkedArray) -> dict[str, Any]:
    counts = pa.Table.from_struct_array(pc.value_counts(values))
    order = [("counts", "descending"), ("values", "ascending")]
    top = counts.take(pc.select_k_unstable(counts, MAX_TOP_VALUES, order)).to_pylist() if len(counts) else []
    return {
        "distinct": len(counts),
        "top": [Count(value=_truncate_value(row["values"]), count=row["counts"]) for row in top],
    }


def _truncate_value(value: str | bool) -> str | bool:
    return value[:MAX_VALUE_LENGTH] if isinstance(value, str) else value


def _summarize_distribution(ordered: Array, dtype: pa.DataType) -> dict[str, Any]:
    distinct = int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(ordered))
    finite = numbers = ordered
    if numbers.dtype.kind == "f":
        finite = numbers[numbers.searchsorted(-np.inf, "right") : numbers.searchsorted(np.inf)]
    summary: dict[str, Any] = {"distinct": distinct, "infinite": len(numbers) - len(finite) or None}
    if not len(finite):
        return summary
    low, high = float(finite[0]), float(finite[-1])
    fractions = np.linspace(0, 1, min(MAX_BINS, distinct) + 1)
    # Halve the bounds first, since `high - low` may overflow.
    edges = np.clip(2 * (low / 2 + fractions[1:-1] * (high / 2 - low / 2)), low, high)
    counts = np.diff([0, *finite.searchsorted(edges), len(finite)]).tolist()
    ends = finite[[0, -1]]
    if not is_number(dtype):
        labels = to_json_values(pa.array(np.array([ends[0], *edges.astype(np.int64), ends[1]])).cast(dtype))
        histogram = Histogram(edges=labels, counts=counts)
        return summary | {"min": labels[0], "max": labels[-1], "histogram": histogram}
    mean = (
        finite.mean()
        if max(-low, high) < 1e290
        else 2 * np.clip((finite / 2 / len(finite)).sum(), low / 2, high / 2)
    )
    histogram = Histogram(edges=[low, *edges.tolist(), high], counts=counts)
    summary["suspected_sentinel"] = find_suspected_sentinel(finite, distinct)
    return summary | {"min": low, "max": high, "mean": float(mean), "histogram": histogram}
