"""Estimates of the cost of predicting one row, in units of about a nanosecond."""

from typing import NamedTuple

from engine.model.baselines import Linear, Neighbors
from engine.model.ensemble import Ensemble, iter_parts
from engine.model.tree import Tree


class UnitCosts(NamedTuple):
    ensemble: int
    tree_level: int
    leaf_output: int
    neighbor_coordinate: float


# These set the sample sizes and the cost limits of reports.
REPORT_COSTS = UnitCosts(ensemble=50, tree_level=2, leaf_output=0, neighbor_coordinate=0.25)


def estimate_row_cost(ensemble: Ensemble, costs: UnitCosts = REPORT_COSTS) -> int:
    total = 0
    for part in iter_parts(ensemble):
        match part:
            case Tree():
                total += costs.tree_level * len(part.leaves).bit_length()
                total += costs.leaf_output * part.values.shape[1]
            case Ensemble():
                total += costs.ensemble
            case Neighbors():
                total += int(costs.neighbor_coordinate * part.points.size)
            case Linear():
                total += part.slopes.size
    return total
