"""Estimates of a model's memory use and of its prediction cost per row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from engine.inference.cost import UnitCosts, estimate_row_cost
from engine.model.ensemble import Ensemble, Model, iter_parts
from engine.model.tree import Tree

# Python object overhead per model component, and per category in the encoder's lookup tables.
BYTES_PER_COMPONENT = 1000
BYTES_PER_CATEGORY = 300
SERVING_COSTS = UnitCosts(ensemble=0, tree_level=1, leaf_output=1, neighbor_coordinate=1)


@dataclass
class ModelCost:
    """Totals over a model, including its nested members."""

    n_bytes: int = 0
    n_estimators: int = 0
    # The number of values in one row's votes.
    n_vote_cells: int = 0
    # Roughly the nodes or coordinates that one row visits, at about a nanosecond each.
    row_cost: int = 0

    @classmethod
    def from_model(cls, model: Model) -> Self:
        total = cls(row_cost=len(model.schema.columns) + model.ensemble.n_outputs)
        total.row_cost += estimate_row_cost(model.ensemble, SERVING_COSTS)
        for column in model.schema.columns:
            total.n_bytes += BYTES_PER_COMPONENT + sum(BYTES_PER_CATEGORY + len(c) for c in column.categories)
        for component in iter_parts(model.ensemble):
            arrays = (value for value in vars(component).values() if isinstance(value, np.ndarray))
            total.n_bytes += BYTES_PER_COMPONENT + sum(array.nbytes for array in arrays)
            if isinstance(component, Ensemble):
                total.n_estimators += len(component.estimators)
                total.n_vote_cells += len(component.estimators) * (len(component.base) + 1)
            elif isinstance(component, Tree):
                total.n_vote_cells += 1
        return total
