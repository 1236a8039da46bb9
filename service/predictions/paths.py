"""Decision paths of rows through one estimator's trees."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from pydantic import BaseModel, Field

from engine.arrays import Floats
from engine.inference import parts
from engine.model.ensemble import Member
from engine.model.schema import Label
from service.core.errors import ContentTooLargeError, InvalidInputError
from service.encoding.decoding import decode_cell
from service.models.estimators import resolve_member_path, validate_estimator_index
from service.models.trees import TreeFormatter
from service.predictions.loaded_model import LoadedModel
from service.predictions.schemas import RowWarning

# Rows times trees. Paths are for inspection; votes return the leaves of many rows.
MAX_PATHS = 2000


class Step(BaseModel):
    id: int = Field(description="The split's id among the estimator's nodes.")
    feature: str
    value: Label | None = Field(description="The row's value. Null if missing or an unseen category.")
    went: Literal["left", "right"]
    condition: str = Field(description="The condition that rows on this branch satisfy.")


class TreePath(BaseModel):
    leaf: int
    value: list[float]
    cover: float = Field(description="The training weight that reached the leaf.")
    steps: list[Step]


class RowPaths(BaseModel):
    trees: list[TreePath] = Field(
        description="A round of multiclass boosting may have a tree for each class."
    )


class Paths(BaseModel):
    model: str
    paths: list[RowPaths] = Field(description="One for each row sent, in order.")
    warnings: list[RowWarning]


def trace_paths(loaded_model: LoadedModel, members: Sequence[str], index: int, body: bytes) -> Paths:
    """Return the paths of the JSON rows in `body` through estimator `index` of the nested `members`."""
    levels = [resolve_member_path(loaded_model.model, members[:depth]) for depth in range(len(members) + 1)]
    ensemble, columns = levels[-1]
    validate_estimator_index(index, len(ensemble.estimators))
    trees = ensemble.estimators[index].body
    if isinstance(trees, Member):
        raise InvalidInputError(
            f"Estimator {index} is a member. For a tree inside it, add member={trees.name}."
        )
    if not isinstance(trees, tuple):
        raise InvalidInputError(
            f"Estimator {index} is not a tree, so rows take no path. Ask for contributions."
        )

    rows = loaded_model.encoder.encode_json(body)
    if len(rows.values) * len(trees) > MAX_PATHS:
        raise ContentTooLargeError(
            f"Send at most {MAX_PATHS // len(trees):,} rows. For more, votes give each row's leaves."
        )
    features = rows.values
    for level, level_columns in levels:
        n_inputs = len(level_columns) - sum(derived.width for derived in level.derived)
        features = parts.append_derived(level.derived, features[:, :n_inputs], rows.offset)
    formatters = [TreeFormatter(tree_index, tree, columns, ()) for tree_index, tree in enumerate(trees)]
    return Paths(
        model=loaded_model.reference,
        paths=[RowPaths(trees=[_build_path(tree, row) for tree in formatters]) for row in features],
        warnings=[RowWarning(**warning) for warning in rows.warnings],
    )


def _build_path(formatter: TreeFormatter, row: Floats) -> TreePath:
    nodes, steps = parts.trace_path(formatter.tree, row), []
    for node, child in pairwise(nodes):
        split = formatter.tree.splits[node]
        column, went_left = formatter.features[split["feature"]], bool(split["left"] == child)
        steps.append(
            Step(
                id=node,
                feature=column.name,
                value=decode_cell(column, float(row[split["feature"]])),
                went="left" if went_left else "right",
                condition=formatter.format_condition(node, went_left),
            )
        )
    leaf = formatter.tree.leaves[~nodes[-1]]
    value = formatter.tree.values[leaf["value_row"]].tolist()
    return TreePath(leaf=~nodes[-1], value=value, cover=leaf["cover"], steps=steps)
