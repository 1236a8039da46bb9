"""Formatting of values for messages and responses."""

from collections.abc import Iterable, Sequence


def format_value(value: object, max_length: int = 80) -> str:
    """Return the repr of `value`, truncated to `max_length` characters."""
    text = repr(value)
    return text if len(text) <= max_length else f"{text[: max_length - 4]}..."


def format_list(items: Sequence[str], max_items: int = 5) -> str:
    """Join the first `max_items` items with commas, and count the rest."""
    rest = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + rest


def format_names(values: Iterable[object], max_items: int = 5) -> str:
    """Quote `values` and join them as `format_list` does."""
    return format_list([format_value(value) for value in values], max_items)


def format_count(count: int, noun: str) -> str:
    """Return text such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_label(label: object) -> str:
    """Return a class label or a quantile level as a key of a prediction's `probabilities` or `quantiles`."""
    return str(label).lower() if isinstance(label, bool) else str(label)
