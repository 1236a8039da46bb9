"""The column names in a training request, as the dataset spells them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from service.tables.names import NameIndex
from service.training.schemas import TrainingRequest

NAME_FIELDS = ("target", "weight", "group", "exposure")
NAME_LIST_FIELDS = ("features", "ignore", "categorical")


def resolve_column_names(request: TrainingRequest, column_names: Sequence[str]) -> TrainingRequest:
    """A name that matches no column stays as it is, for the later checks to reject."""
    resolve = NameIndex(column_names).resolve_name
    update: dict[str, Any] = {
        field: resolve(name) for field in NAME_FIELDS if (name := getattr(request, field))
    }
    for field in NAME_LIST_FIELDS:
        if names := getattr(request, field):
            update[field] = list(map(resolve, names))
    if column := request.validation.column:
        update["validation"] = request.validation.model_copy(update={"column": resolve(column)})
    if request.params:
        update["params"] = _resolve_constraints(resolve, request.params)
    return request.model_copy(update=update)


def _resolve_constraints(resolve: Callable[[str], str], params: Any) -> Any:
    """`params` with the keys of `monotone_constraints` resolved, in nested members too."""
    if isinstance(params, list):
        return list(map(partial(_resolve_constraints, resolve), params))
    if not isinstance(params, dict):
        return params
    return {
        key: {resolve(name): sign for name, sign in value.items()}
        if key == "monotone_constraints" and isinstance(value, dict)
        else _resolve_constraints(resolve, value)
        for key, value in params.items()
    }
