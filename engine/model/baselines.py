"""The two estimators that are not trees: linear and nearest neighbors."""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Array, Bools, Floats


@dataclass(frozen=True, eq=False)
class Linear:
    """A sum of one term for each of `features`.

    Term j is `missing[j]` where x is not finite. Otherwise it is `slopes[j] * (x - centres[j])`, unless the
    feature has rows in `category_values`: then it is row `category_starts[j] + x`.
    With `bounds`, a number is first clipped to them, so that only NaN is not finite.
    """

    features: Array  # int32 [terms]
    centres: Floats  # [terms]
    slopes: Floats  # [terms, scores]
    missing: Floats  # [terms, scores]
    category_starts: Array  # int32 [terms + 1]
    category_values: Floats  # [categories, scores]
    bounds: Floats | None = None  # [lower and upper, terms]


@dataclass(frozen=True, eq=False)
class Neighbors:
    """The weighted mean target, or the class proportions, of the nearest training rows.

    A number's coordinate is float32((x - center) / scale), and 0 where x is not finite. A category's is its
    code, or -1 where it is missing, and a mismatch adds 1 to the squared distance. Ties go to the earlier row.
    With `by_distance`, a row has weight / distance; if any rows are at distance 0, only those count.
    With `bounds`, a number is first clipped to them, so that only NaN is not finite.
    """

    features: Array  # int32 [coordinates]
    centres: Floats
    scales: Floats
    is_category: Bools
    points: Array  # float32 [rows, coordinates]
    targets: Floats  # a number, or a class index
    weights: Floats
    n_neighbors: int
    by_distance: bool
    n_classes: int  # 0 in regression
    bounds: Floats | None = None  # [lower and upper, coordinates]


def get_bounds(estimator: Linear | Neighbors) -> Floats:
    """Return the clipping bounds [2, features]. They are infinite for a category, or if `bounds` is None."""
    unbounded = np.tile([[-np.inf], [np.inf]], len(estimator.features))
    if estimator.bounds is None:
        return unbounded
    is_category = (
        np.diff(estimator.category_starts) > 0 if isinstance(estimator, Linear) else estimator.is_category
    )
    return np.where(is_category, unbounded, estimator.bounds)
