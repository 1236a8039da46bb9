from dataclasses import replace

import numpy as np
import pytest

from engine.errors import InvalidModelError
from engine.model.derived import CategoryTable, DatePart, NonZero
from engine.model.ensemble import Ensemble, Estimator, Member
from engine.model.tree import LEAF, SPLIT, Tree
from engine.model.validation import MAX_NESTING, validate_model
from tests.engine import random_models

SPLITS = np.array([(0.5, 1, 0, 1, ~0, 0, 0, True), (0, 1, 3, ~1, ~2, 0, 2, False)], SPLIT)
TREE = Tree(SPLITS, np.array([(1, 0), (1, 1), (1, 1)], LEAF), np.ones((2, 1)), np.array([1, 4], np.int32))
LINEAR, NEIGHBORS = (
    make(np.random.default_rng(0), 1) for make in (random_models.make_linear, random_models.make_neighbors)
)
TABLE = CategoryTable((3,), (6,), np.array([1, 2]), np.ones((3, 1)), ("mean",))


def make_ensemble(body=(TREE,), **settings):
    return replace(Ensemble("", (Estimator(body),), np.zeros(1)), **settings)


def replace_tree(**changes):
    return make_ensemble((replace(TREE, **changes),))


def set_field(part, field, index, value):
    array = getattr(TREE, part).copy()
    array[field][index] = value
    return replace_tree(**{part: array})


def make_nested(depth):
    return make_ensemble(Member("inner", make_nested(depth - 1))) if depth else make_ensemble()


INVALID_ENSEMBLES = {
    "child": [
        set_field("splits", "left", k, child)
        for k, child in [(0, 2), (0, 0), (1, 1), (1, ~3), (1, ~0), (0, ~1)]
    ],
    "feature that does not exist": [
        set_field("splits", "feature", 0, 6),
        set_field("splits", "feature", 0, -1),
        make_ensemble(replace(LINEAR, features=np.array([0, 3, 6]))),
        make_ensemble(replace(NEIGHBORS, features=np.array([3, 1, -1]))),
    ],
    "not a number": [set_field("splits", "threshold", 0, np.nan), set_field("splits", "gain", 0, np.inf)],
    "category set": [
        set_field("splits", "n_categories", 1, 3),
        set_field("splits", "n_categories", 1, -1),
        set_field("splits", "first_category", 1, -1),
        set_field("splits", "first_category", 1, 2**31 - 1),
        *(replace_tree(categories=np.array(codes)) for codes in ([4, 1], [1, 5], [-1, 1])),
    ],
    "leaf points": [
        *(set_field("leaves", "value_row", 0, row) for row in (2, -1)),
        set_field("leaves", "cover", 0, -1),
    ],
    "one leaf more": [replace_tree(leaves=TREE.leaves[:2])],
    "score that does not exist": [
        replace_tree(first_output=1),
        replace_tree(first_output=-1),
        replace_tree(values=np.ones((2, 2))),
    ],
    "not finite": [
        replace_tree(values=np.full((2, 1), np.inf)),
        make_ensemble(base=np.array([np.nan])),
        make_ensemble(scale=np.inf),
    ],
    "shape or type": [
        make_ensemble(replace(LINEAR, slopes=np.ones((2, 1)))),
        make_ensemble(replace(LINEAR, category_starts=np.array([0, 0, 6, 6]))),
        make_ensemble(replace(NEIGHBORS, weights=np.ones(3))),
        make_ensemble(Member("inner", make_ensemble(), mixing=np.ones((2, 1)))),
        make_ensemble(derived=(replace(TABLE, values=np.ones((2, 1))),)),
    ],
    "class": [make_ensemble(replace(NEIGHBORS, n_classes=1)), make_ensemble(replace(NEIGHBORS, n_classes=3))],
    "no source": [
        make_ensemble(derived=(derived,))
        for derived in (DatePart(6, "hour"), NonZero(-1, 0), replace(TABLE, sources=(7,)))
    ],
    "transitions": [
        make_ensemble(derived=(DatePart(0, "hour", transitions, offsets),))
        for transitions, offsets in (((5,), (0,)), ((5, 5), (0, 0, 0)), ((), (86_400,)))
    ],
    "bound": [
        make_ensemble(replace(LINEAR, bounds=bounds))
        for bounds in (np.zeros((2, 1)), np.full((2, 3), np.nan), np.array([[1.0] * 3, [0.0] * 3]))
    ],
    "keys": [
        make_ensemble(derived=(replace(TABLE, keys=np.array([2, 1])),)),
        make_ensemble(derived=(replace(TABLE, sources=(3, 4), radices=(2**32, 2**31)),)),
    ],
    "outputs": [
        make_ensemble(base=np.zeros(2)),
        make_ensemble(Member("inner", make_ensemble(link="sigmoid"))),
    ],
    "no estimators": [make_ensemble(estimators=())],
    "nests": [make_nested(MAX_NESTING + 1)],
    "numbers": [make_ensemble(base=np.zeros(5000), estimators=make_ensemble().estimators * 5000)],
    "notes": [make_ensemble(notes={"a": b""})],
}


@pytest.mark.parametrize("message", INVALID_ENSEMBLES)
def test_invalid_ensemble_is_rejected_with_the_expected_message(message):
    for ensemble in INVALID_ENSEMBLES[message]:
        with pytest.raises(InvalidModelError, match=message):
            validate_model(random_models.make_model(ensemble))


def test_valid_ensembles_pass_and_an_invalid_member_is_rejected():
    for ensemble in (
        make_ensemble(),
        make_ensemble(LINEAR),
        make_ensemble(NEIGHBORS),
        make_ensemble(derived=(TABLE,)),
        make_nested(MAX_NESTING),
    ):
        validate_model(random_models.make_model(ensemble))
    reads_itself = Member("inner", set_field("splits", "feature", 0, 6))
    with pytest.raises(InvalidModelError, match="feature that does not exist"):
        validate_model(random_models.make_model(make_ensemble(derived=(reads_itself,))))
