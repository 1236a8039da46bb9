"""Evaluates parts of an ensemble separately: the derived features, or one row's path through one tree."""

import math
from collections.abc import Sequence

import numpy as np

from engine.arrays import Array, Floats
from engine.inference.predictor import Predictor
from engine.model.ensemble import Derived, Ensemble
from engine.model.tree import Tree


def append_derived(
    derived: Sequence[Derived], values: Array, offset: Floats | None = None, threads: int = 1
) -> Floats:
    """Return `values` with the `derived` features appended, as float64."""
    ensemble = Ensemble("", (), np.zeros(1), derived=tuple(derived))
    return Predictor(ensemble, values.shape[1]).compute_features(values, offset, threads)


def trace_path(tree: Tree, row: Array) -> list[int]:
    """Return the indices of the splits that `row` visits from the root, followed by its leaf as ~leaf."""
    path = [0 if len(tree.splits) else ~0]
    while path[-1] >= 0:
        split = tree.splits[path[-1]]
        x = float(row[split["feature"]])
        if math.isnan(x):
            left = split["missing_left"]
        elif split["n_categories"]:
            left = x in tree.categories[split["first_category"] :][: split["n_categories"]]
        else:
            left = x <= split["threshold"]
        path.append(int(split["left" if left else "right"]))
    return path
