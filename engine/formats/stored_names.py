"""The names under which the model's classes and attributes are stored.

The strings are the file format and never change. To rename an attribute, write its entry as `stored=attribute`.
"""

from dataclasses import dataclass
from typing import NamedTuple

from engine.model.bag import Bagging
from engine.model.baselines import Linear, Neighbors
from engine.model.derived import CategoryTable, DatePart, NonZero
from engine.model.ensemble import Ensemble, Estimator, Member, Model
from engine.model.schema import Column, Schema


@dataclass(frozen=True)
class Header:
    model: Model  # without its estimators
    n_estimators: int


class StoredClass(NamedTuple):
    name: str
    attributes: dict[str, str]  # by stored field, in the order in which they are written


def _parse_entry(entry: str) -> StoredClass:
    name, *fields = entry.split()
    return StoredClass(name, {field.partition("=")[0]: field.rpartition("=")[2] for field in fields})


STORED_CLASSES: dict[type, StoredClass] = {
    Header: _parse_entry("Header model n_estimators"),
    Model: _parse_entry("Model schema ensemble threshold positive_class_index"),
    Schema: _parse_entry("Schema columns target task classes exposure target_missing"),
    Column: _parse_entry("Column name kind categories had_missing format missing range timezone"),
    Ensemble: _parse_entry(
        "Ensemble algorithm estimators base link scale rule independent derived quantiles bagging notes"
    ),
    Estimator: _parse_entry("Estimator body weight facts"),
    Member: _parse_entry("Member name ensemble reading floor mixing"),
    Linear: _parse_entry("Linear features centres slopes missing category_starts category_values bounds"),
    Neighbors: _parse_entry(
        "Neighbors features centres scales is_category points targets weights n_neighbors by_distance n_classes bounds"
    ),
    DatePart: _parse_entry("DatePart source part transitions offsets"),
    NonZero: _parse_entry("NonZero source tolerance"),
    CategoryTable: _parse_entry("CategoryTable sources radices keys values names"),
    Bagging: _parse_entry("Bagging n_rows n_drawn bootstrap seed by_group"),
}
