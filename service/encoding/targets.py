"""Inference of the task and the classes from the target column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Floats
from engine.errors import InvalidDataError
from engine.model.schema import Column, Label, Schema, Task
from service.encoding.categories import CategoryEncoder
from service.encoding.columns import encode_categories
from service.encoding.roles import ColumnRoles
from service.tables.cells.numbers import cast_numbers
from service.tables.cells.text import PROBE_ROWS, to_text
from service.tables.formatting import format_names, format_value
from service.tables.limits import format_limit, get_limits
from service.tables.schemas import Profile

MAX_AMBIGUOUS_VALUES = 20


def sample_distinct_values(roles: ColumnRoles, profile: Profile, target: pa.ChunkedArray) -> pa.Array:
    """Return the target's distinct values, or enough of them to show that it is continuous."""
    if profile.type == "number" and roles.task != "classification" and profile.name not in roles.categorical:
        first = get_distinct_values(target[:PROBE_ROWS])
        if len(first) > MAX_AMBIGUOUS_VALUES:
            return first
    return get_distinct_values(target)


def choose_task(roles: ColumnRoles, profile: Profile, distinct: pa.Array) -> Task:
    name = format_value(roles.target)
    if profile.type in ("datetime", "time"):
        raise InvalidDataError(
            f"The target {name} holds dates or times. Predict a number, such as days from a start date."
        )
    if roles.task == "ranking" and roles.group is None:
        raise InvalidDataError("Ranking needs `group`: the column that says which query each row belongs to.")
    if roles.task in ("regression", "ranking") and profile.type == "category":
        raise InvalidDataError(
            f"The target {name} holds text, such as {format_names(distinct[:3].to_pylist())}, and {roles.task} "
            "needs numbers. Use classification, or upload the file with that column in `numeric`."
        )
    if roles.task:
        return roles.task
    if profile.type != "number" or len(distinct) == 2 or roles.target in roles.categorical:
        return "classification"
    values = np.asarray(distinct)
    if len(distinct) <= MAX_AMBIGUOUS_VALUES and (values == np.floor(values)).all():
        if len(distinct) == 1:
            return "classification"
        raise InvalidDataError(
            f"The target {name} has {len(distinct)} different whole numbers, which could be classes or "
            'amounts. Set `task` to "classification" or "regression".'
        )
    return "regression"


def list_classes(profile: Profile, distinct: pa.Array) -> tuple[Label, ...]:
    """Return the sorted class labels, with the type and the text that they had in the file."""
    name = format_value(profile.name)
    if len(distinct) > get_limits().max_classes:
        raise InvalidDataError(
            f"The target {name} has {len(distinct):,} classes; {format_limit('max_classes')}. "
            'If it is an amount, make it a number column and set `task` to "regression".'
        )
    classes = distinct.sort().to_pylist()
    if profile.numeric_labels and (numbers := cast_numbers(distinct)) is not None:
        classes = numbers.sort().to_pylist()
    if profile.labels:
        classes = [profile.labels[value] for value in classes]
    if len(classes) == 1:
        raise InvalidDataError(
            f"The target {name} has only one class, {format_value(classes[0])}, among the training rows. "
            "Classification needs two or more, each with some weight."
        )
    return tuple(classes)


def encode_classes(values: pa.Array, schema: Schema) -> Floats:
    """Return class indices: NaN for a missing label, and UNSEEN for one that is not in `schema.classes`."""
    names = tuple(to_text(pa.array(schema.classes)).to_pylist())
    categories = CategoryEncoder(Column(schema.target, "category", names, had_missing=False))
    return encode_categories(categories, values, schema.target)


def get_distinct_values(values: pa.Array) -> pa.Array:
    # Adding zero turns -0.0 into 0.0, which Arrow would count separately.
    return pc.unique(pc.add(values, 0.0) if pa.types.is_floating(values.type) else values).drop_null()
