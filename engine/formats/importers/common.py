"""Code shared by the importers of other libraries' models."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Literal

import numpy as np

from engine.arrays import Array, Floats
from engine.errors import InvalidModelError
from engine.model.ensemble import Ensemble, Link, Model, iter_trees
from engine.model.schema import Column, Schema, Task
from engine.model.tree import LEAF, Tree

MAX_COLUMNS = 200_000
MAX_CLASSES = 10_000
# The target's name in an imported model, since neither library stores it.
UNNAMED_TARGET = "target"

Format = Literal["native", "xgboost", "lightgbm"]


@dataclass(frozen=True)
class ImportedModel:
    model: Model
    format: Format
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ImportOptions:
    """Information that a model file may not record."""

    # The number that the source model treats as missing. NaN means no such number, and None means unknown.
    missing: float | None = None
    # The columns that had pandas' category type when a LightGBM model was trained.
    category_columns: Sequence[str] | None = None


class ImportedObjective(Enum):
    REAL = "regression", "identity"
    POSITIVE = "regression", "exp"
    BINARY = "classification", "sigmoid"
    MULTICLASS = "classification", "softmax"
    RANKING = "ranking", "identity"

    def __init__(self, task: Task, link: Link) -> None:
        self.task, self.link = task, link


@dataclass(frozen=True)
class SourceLibrary:
    name: str
    format: Format
    objectives: Mapping[ImportedObjective, Sequence[str]]
    # By objective, a warning about how Treevote's predictions differ from the library's.
    warnings: Mapping[str, str]

    def get_objective(self, name: str) -> ImportedObjective:
        known = {alias: objective for objective, names in self.objectives.items() for alias in names}
        if name not in known:
            raise self.build_error(f"the objective {name!r:.60}", f"Use one of {', '.join(known)}.")
        return known[name]

    def build_error(self, feature: str, remedy: str) -> InvalidModelError:
        return InvalidModelError(
            f"This {self.name} model uses {feature}, which cannot be reproduced exactly. {remedy}"
        )

    def reject_unknown_fields(self, paths: Iterable[str]) -> None:
        for path in paths:
            raise InvalidModelError(
                f"This {self.name} model has the field {path!r:.200}, which the importer does not know, so its "
                f"predictions may differ. Upgrade Treevote, or train with an earlier {self.name}."
            )

    def build_notes(self, objective: str, trees_kept: int, trees_in_file: int) -> dict[str, Any]:
        return {
            "imported_from": self.format,
            "objective": objective,
            "trees_kept": trees_kept,
            "trees_in_file": trees_in_file,
        }

    def build_result(self, model: Model, objective: str, *warnings: str) -> ImportedModel:
        differences = [self.warnings[objective]] if objective in self.warnings else []
        return ImportedModel(model, self.format, (*differences, *warnings, *_warn_of_raw_codes(model)))


def parse_count(text: Any, label: str, limit: int) -> int:
    if not 0 <= int(text) <= limit:
        raise InvalidModelError(f"The model declares {int(text):,} {label}, and the limit is {limit:,}.")
    return int(text)


def parse_ints(numbers: Any, length: int | None = None) -> Array:
    wide = parse_floats(numbers, length)
    if (wide != wide.astype(np.int32)).any():
        raise ValueError("an index is not a 32-bit integer")
    return wide.astype(np.int32)


def parse_floats(numbers: Any, length: int | None = None) -> Floats:
    array = np.array(numbers, np.float64)
    if array.ndim != 1 or length not in (None, len(array)):
        raise ValueError("a tree's lists differ in length")
    return array


def assemble_tree(
    splits: Array, sets: Mapping[int, Array], covers: Floats, values: Floats, first_output: int
) -> Tree:
    """Build a tree in which each leaf has its own row of `values`. `sets` has the left codes by split index."""
    first = 0
    for index, codes in sets.items():
        # No code is <= -inf, so that threshold represents an empty set.
        splits["threshold"][index] = 0 if len(codes) else -np.inf
        splits["first_category"][index], splits["n_categories"][index] = first, len(codes)
        first += len(codes)
    leaves = np.zeros(len(values), LEAF)
    leaves["cover"], leaves["value_row"] = covers if covers.any() else 1, np.arange(len(values))
    return Tree(splits, leaves, values, np.concatenate([np.empty(0, np.int32), *sets.values()]), first_output)


def assemble_model(
    names: Sequence[str], categories: Mapping[int, Sequence[str]], task: Task, ensemble: Ensemble
) -> Model:
    if not all(isinstance(name, str) and name.encode() for name in names):
        raise ValueError("a feature has no name")
    columns = tuple(
        Column(name, "category", tuple(categories[j])) if j in categories else Column(name)
        for j, name in enumerate(names)
    )
    classes = tuple(range(ensemble.n_outputs)) if task == "classification" else ()
    return Model(Schema(columns, UNNAMED_TARGET, task, classes), ensemble)


def add_missing_value(model: Model, missing: float, *, applies_to_codes: bool = False) -> Model:
    """Treat `missing` as a missing value in every number column, and optionally in the categories' codes."""
    if math.isnan(missing):
        return model

    def get_tokens(column: Column) -> tuple[str, ...]:
        if column.kind == "number":
            return (repr(missing).removesuffix(".0"),)
        is_code = applies_to_codes and missing.is_integer() and 0 <= missing < len(column.categories)
        return (column.categories[int(missing)],) if is_code else ()

    columns = tuple(
        replace(column, missing=column.missing + get_tokens(column)) for column in model.schema.columns
    )
    return replace(model, schema=replace(model.schema, columns=columns))


def _warn_of_raw_codes(model: Model) -> list[str]:
    """Return a warning for each such column. It stays numeric, so that every code is routed as in the library."""
    columns = model.schema.columns
    trees = (tree for estimator in model.ensemble.estimators for tree in iter_trees(estimator))
    splits = (tree.splits for tree in trees if len(tree.categories))
    used = {j for split in splits for j in split["feature"][split["n_categories"] > 0].tolist()}
    return [
        f"The file does not name the categories of '{column.name}'. Send the integer codes used in training."
        for j, column in enumerate(columns)
        if j in used and column.kind == "number"
    ]
