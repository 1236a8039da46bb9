"""Validates an untrusted model before any kernel dereferences its indices."""

import json
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from engine.arrays import Array, Floats
from engine.errors import InvalidModelError
from engine.kernels.arguments import to_read_only
from engine.kernels.jit import allocating_kernel, internal_kernel
from engine.model.baselines import Linear, Neighbors
from engine.model.derived import CategoryTable, DatePart
from engine.model.ensemble import Derived, Ensemble, Member, Model
from engine.model.schema import Schema
from engine.model.timezones import MIXED_OFFSETS, NO_TIMEZONE, SECONDS_PER_DAY, is_timezone
from engine.model.tree import LEAF, SPLIT, Tree

MAX_NESTING = 16
# Limits the values per row: features, plus estimators times scores, summed over all nested ensembles.
MAX_ROW_SIZE = 1 << 24
MAX_NEIGHBORS = 1000
# Limits the codes in the sets of a feature without named categories. Float32 is exact below this.
MAX_CODE = 1 << 24
# Splits may share a set, as in oblivious trees, but each reference uses memory once the model is loaded.
MAX_SET_SHARING = 4096

TREE_ERRORS = (
    "",
    "a split's child is out of range, comes before it, or has two parents",
    "a split reads a feature that does not exist",
    "a threshold or a gain is not a number",
    "a category set is out of range, out of order, or names a category that its column lacks",
    "a leaf points outside the values, or its cover is negative or not finite",
    "a leaf's value is not finite",
)
_, BAD_CHILD, BAD_FEATURE, BAD_NUMBER, BAD_SET, BAD_LEAF, BAD_VALUE = range(len(TREE_ERRORS))


def validate_model(model: Model) -> None:
    """Raise InvalidModelError with the first validation error in `model`, if there is one."""
    schema, ensemble = model.schema, model.ensemble
    _check_schema(schema)
    n_codes = [len(column.categories) if column.kind == "category" else MAX_CODE for column in schema.columns]
    _check_ensemble(ensemble, np.array(n_codes, np.int64), depth=0)
    expected = len(schema.classes) if schema.task == "classification" else len(ensemble.quantiles) or 1
    _require(ensemble.n_outputs == expected, f"it has {ensemble.n_outputs} outputs; expected {expected}")
    _require(model.positive_class_index in (0, 1), "positive_class_index must be 0 or 1")
    if model.threshold is not None:
        _require(
            len(schema.classes) == 2 and 0 <= model.threshold <= 1,
            "threshold requires two classes and must be from 0 to 1",
        )


def _require(condition: Any, error: str) -> None:
    if not condition:
        raise InvalidModelError(f"The model is not valid: {error}.")


def _check_array(array: Array, name: str, kinds: str, *shape: int | None) -> None:
    """Check the `shape`, in which None matches any length, that `dtype.kind` is in `kinds`, and finiteness."""
    has_shape = array.ndim == len(shape) and all(
        size in (None, actual) for size, actual in zip(shape, array.shape, strict=True)
    )
    _require(has_shape and array.dtype.kind in kinds, f"its array '{name}' has the wrong shape or type")
    _require(np.isfinite(array).all(), f"its array '{name}' contains a number that is not finite")


def _check_features(features: Array, n_codes: Array) -> None:
    _check_array(features, "features", "iu", None)
    _require(((features >= 0) & (features < len(n_codes))).all(), "it reads a feature that does not exist")


def _check_schema(schema: Schema) -> None:
    names = {column.name for column in schema.columns}
    _require(names and len(names) == len(schema.columns), "it needs columns with unique names")
    _require(schema.exposure not in names, "its exposure is also a column")
    for column in schema.columns:
        _require(
            len(set(column.categories)) == len(column.categories),
            f"column '{column.name}' repeats a category",
        )
        _require(
            column.timezone in ("UTC", NO_TIMEZONE, MIXED_OFFSETS) or is_timezone(column.timezone),
            f"column '{column.name}' has an unknown time zone",
        )
        if column.range is not None:
            _require(
                column.kind != "category" and -math.inf < column.range[0] <= column.range[1] < math.inf,
                f"column '{column.name}' has a range that is empty or not finite, or is a category",
            )
    n_classes = len({str(label) for label in schema.classes})
    _require(n_classes == len(schema.classes), "it repeats a class")
    _require(
        n_classes >= 2 if schema.task == "classification" else n_classes == 0,
        "its classes do not match its task",
    )
    _require(
        all(math.isfinite(label) for label in schema.classes if isinstance(label, float)),
        "a class is not finite",
    )


def _check_ensemble(ensemble: Ensemble, n_codes: Array, depth: int) -> int:
    """Check `ensemble`, and return its number of values per row. `n_codes` counts each feature's categories."""
    _require(depth <= MAX_NESTING, f"it nests more than {MAX_NESTING} ensembles deep")
    _check_combination(ensemble)
    width = len(ensemble.base)
    n_inputs = len(n_codes)
    n_codes = np.append(n_codes, np.full(sum(map(_check_derived_width, ensemble.derived)), MAX_CODE))
    size = _check_row_size(len(n_codes) + len(ensemble.estimators) * width)
    for derived in ensemble.derived:
        size = _check_row_size(size + _check_derived(derived, n_codes[:n_inputs], depth))
        n_inputs += derived.width
    for index, estimator in enumerate(ensemble.estimators):
        body = estimator.body
        if isinstance(body, Member):
            size = _check_row_size(size + _check_member(body, n_codes, depth))
            _require(body.width == width, f"member '{body.name}' has the wrong number of outputs")
        elif isinstance(body, Linear):
            _check_linear(body, n_codes, width)
        elif isinstance(body, Neighbors):
            _check_neighbors(body, n_codes, width)
        else:
            for tree in body:
                _check_tree(tree, n_codes, width, index)
    return size


def _check_row_size(size: int) -> int:
    _require(
        size <= MAX_ROW_SIZE, f"one row's features and votes would be more than {MAX_ROW_SIZE:,} numbers"
    )
    return size


def _check_combination(ensemble: Ensemble) -> None:
    _check_array(ensemble.base, "base", "fiu", None)
    _require(_is_json(ensemble.notes), "its notes are not JSON values")
    width, levels = len(ensemble.base), ensemble.quantiles
    weights = np.array([estimator.weight for estimator in ensemble.estimators], float)
    _require(width and len(weights), "it has no scores or no estimators")
    _require(
        np.isfinite(weights).all() and math.isfinite(ensemble.scale), "a weight or the scale is not finite"
    )
    _require(ensemble.link != "sigmoid" or width == 1, "the link sigmoid takes one score")
    _require(
        len(levels) in (0, width) and all(0 < level < 1 for level in levels),
        "its quantiles do not match its scores",
    )
    if ensemble.rule == "weighted_median":
        _require(
            width == 1 and (weights >= 0).all(), "a weighted median takes one score and no negative weight"
        )
    if bag := ensemble.bagging:
        _require(
            min(bag.n_rows, bag.n_drawn) > 0 and 0 <= bag.seed < 2**63,
            "its bags are empty or their seed is out of range",
        )


def _is_json(notes: Mapping[str, Any]) -> bool:
    try:
        json.dumps(dict(notes))
    except TypeError, RecursionError:
        return False
    return True


def _check_derived_width(derived: Derived) -> int:
    """Return `derived.width` after checking the arrays that it reads, so that stored data bounds it."""
    if isinstance(derived, Member):
        _check_array(derived.ensemble.base, "base", "fiu", None)
        if derived.mixing is not None:
            _check_array(derived.mixing, "mixing", "fiu", derived.ensemble.n_outputs, None)
            _require(derived.mixing.size, f"member '{derived.name}' has an empty mixing")
    return derived.width


def _check_derived(derived: Derived, n_codes: Array, depth: int) -> int:
    if isinstance(derived, Member):
        return _check_member(derived, n_codes, depth)
    sources = derived.sources if isinstance(derived, CategoryTable) else (derived.source,)
    _require(
        sources and all(0 <= source < len(n_codes) for source in sources), "a derived feature has no source"
    )
    if isinstance(derived, DatePart):
        _require(
            len(derived.offsets) == len(derived.transitions) + 1
            and all(abs(offset) < SECONDS_PER_DAY for offset in derived.offsets)
            and all(earlier < later for earlier, later in pairwise([-(2**53), *derived.transitions, 2**53])),
            "a date part's transitions are out of order, or its offsets do not match them",
        )
    if isinstance(derived, CategoryTable):
        radices, keys = derived.radices, derived.keys
        _require(
            len(radices) == len(sources) < 64 and min(radices) > 0,
            "a category table's radices do not match its sources",
        )
        _require(math.prod(radices) < 2**63, "a category table's keys overflow")
        _check_array(keys, "keys", "i", None)
        _require((keys[1:] > keys[:-1]).all(), "a category table's keys are out of order")
        _check_array(derived.values, "values", "f", len(keys) + 1, derived.width)
    return 0


def _check_member(member: Member, n_codes: Array, depth: int) -> int:
    _check_derived_width(member)
    _require(
        0 <= member.floor < math.inf, f"member '{member.name}' has a floor that is negative or not finite"
    )
    return _check_ensemble(member.ensemble, n_codes, depth + 1)


def _check_bounds(model: Linear | Neighbors) -> None:
    if model.bounds is not None:
        _check_array(model.bounds, "bounds", "f", 2, len(model.features))
        _require((model.bounds[0] <= model.bounds[1]).all(), "a lower bound is above its upper bound")


def _check_linear(model: Linear, n_codes: Array, width: int) -> None:
    _check_features(model.features, n_codes)
    _check_bounds(model)
    n_terms, starts = len(model.features), model.category_starts
    _check_array(model.centres, "centres", "f", n_terms)
    _check_array(model.slopes, "slopes", "f", n_terms, width)
    _check_array(model.missing, "missing", "f", n_terms, width)
    _check_array(starts, "category_starts", "i", n_terms + 1)
    _require(
        starts[0] == 0 and (starts[1:] >= starts[:-1]).all(), "a linear model's categories are out of order"
    )
    _check_array(model.category_values, "category_values", "f", int(starts[-1]), width)


def _check_neighbors(model: Neighbors, n_codes: Array, width: int) -> None:
    _check_features(model.features, n_codes)
    _check_bounds(model)
    n_coordinates, targets = len(model.features), model.targets
    _check_array(model.centres, "centres", "f", n_coordinates)
    _check_array(model.scales, "scales", "f", n_coordinates)
    _check_array(model.is_category, "is_category", "b", n_coordinates)
    _check_array(model.points, "points", "f", None, n_coordinates)
    _check_array(targets, "targets", "fiu", len(model.points))
    _check_array(model.weights, "weights", "f", len(targets))
    _require(model.points.dtype == np.float32 and len(targets), "a neighbors model needs float32 points")
    _require(0 < model.n_neighbors <= MAX_NEIGHBORS, f"n_neighbors must be from 1 to {MAX_NEIGHBORS}")
    _require(
        (model.weights > 0).all() and model.scales[~model.is_category].all(),
        "a neighbor's weight or scale is zero",
    )
    _require((model.n_classes or 1) == width, "a neighbors model has the wrong number of classes")
    _require(
        not model.n_classes or np.isin(targets, np.arange(width)).all(), "a neighbor's class does not exist"
    )


def _check_tree(tree: Tree, n_codes: Array, width: int, estimator: int) -> None:
    values = tree.values
    if len(tree.leaves) != len(tree.splits) + 1:
        error = "a tree must have one leaf more than it has splits"
    elif values.ndim != 2 or not 0 <= tree.first_output < tree.first_output + values.shape[1] <= width:
        error = "a tree adds to a score that does not exist"
    else:
        splits = to_read_only(tree.splits, SPLIT)
        leaves = to_read_only(tree.leaves, LEAF)
        categories = to_read_only(tree.categories, np.int32)
        error = TREE_ERRORS[
            _find_tree_error(splits, leaves, to_read_only(values, np.float64), categories, n_codes)
        ]
    _require(not error, f"in estimator {estimator}, {error}")


@internal_kernel
def _is_valid_set(categories: Array, first: int, count: int, n_codes: int) -> bool:
    if first < 0 or count < 0 or first + count > len(categories):
        return False
    previous = -1
    for j in range(first, first + count):
        if not previous < categories[j] < n_codes:
            return False
        previous = categories[j]
    return True


@allocating_kernel
def _find_tree_error(splits: Array, leaves: Array, values: Floats, categories: Array, n_codes: Array) -> int:
    """Return an index into `TREE_ERRORS`, or 0 if the tree is valid.

    If the 2n children are distinct and none is the root, they are the other n - 1 splits and the n + 1 leaves.
    """
    n_splits, codes_left = len(splits), MAX_SET_SHARING * len(categories)
    has_parent = np.zeros(2 * n_splits + 1, np.bool_)
    for k in range(n_splits):
        split = splits[k]
        for child in (split.left, split.right):
            exists = (child > k) & (child < n_splits) | (child < 0) & (~child <= n_splits)
            if not exists or has_parent[child]:
                return BAD_CHILD
            has_parent[child] = True
        if not 0 <= split.feature < len(n_codes):
            return BAD_FEATURE
        if not math.isfinite(split.gain) or (math.isnan(split.threshold) and split.n_categories == 0):
            return BAD_NUMBER
        if split.n_categories:
            codes_left -= split.n_categories
            if codes_left < 0 or not _is_valid_set(
                categories, split.first_category, split.n_categories, n_codes[split.feature]
            ):
                return BAD_SET
    for k in range(len(leaves)):
        if not (0 <= leaves[k].value_row < len(values) and 0 <= leaves[k].cover < math.inf):
            return BAD_LEAF
    for value in values.flat:
        if not math.isfinite(value):
            return BAD_VALUE
    return 0
