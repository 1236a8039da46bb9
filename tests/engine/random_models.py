"""Random models that use every model class, and rows with edge-case values."""

import numpy as np

from engine.model.baselines import Linear, Neighbors
from engine.model.derived import CategoryTable, DatePart
from engine.model.ensemble import Ensemble, Estimator, Member, Model
from engine.model.schema import Column, Schema
from engine.model.tree import LEAF, SPLIT, Tree

NUMBERS, CATEGORIES, DATE = (0, 1, 2), {3: 5, 4: 900}, 5
COLUMNS = (
    *(Column(f"x{j}") for j in NUMBERS),
    *(Column(f"c{j}", "category", tuple(f"v{k}" for k in range(n))) for j, n in CATEGORIES.items()),
    Column("when", "datetime"),
)
# Adjacent float64 values that are equal in float32, zeros, and numbers outside the float32 range.
EDGE_VALUES = np.array(
    [0.1, np.nextafter(0.1, 1), 0.0, -0.0, 1e-300, -1e-300, 1e60, -1e60, np.inf, -np.inf, 1.0]
)


def make_rows(random, n, extreme=True):
    values = random.normal(size=(n, len(COLUMNS)))
    values[:, 1] = values[:, 1].round(1)
    if extreme:
        values[:, 2] = random.choice(EDGE_VALUES, n)
    for j, count in CATEGORIES.items():
        values[:, j] = random.integers(count, size=n)
    values[:, DATE] = random.integers(-4e9, 8e9, n)
    values[random.random(values.shape) < 0.1] = np.nan
    return values


def make_condition(random, n_features):
    feature = random.integers(n_features)
    codes = []
    if feature in CATEGORIES and random.random() < 0.9:
        size = random.integers(1, CATEGORIES[feature]) if random.random() < 0.6 else 2
        codes = np.sort(random.choice(CATEGORIES[feature], size, replace=False))
    threshold = {1: round(random.normal(), 1), 2: random.choice(EDGE_VALUES)}.get(feature, random.normal())
    if feature > DATE and random.random() < 0.5:
        threshold = random.uniform(0, 12)
    return threshold, feature, list(codes), random.random() < 0.5


def make_tree(random, n_features, width, n_splits, first_output=0, oblivious=False):
    splits, categories = np.zeros(n_splits, SPLIT), []
    levels = [make_condition(random, n_features) for _ in range(n_splits.bit_length())] if oblivious else []
    open_sides = []
    for k in range(n_splits):
        if k:
            parent, side = open_sides.pop(0 if oblivious else random.integers(len(open_sides)))
            splits[side][parent] = k
        threshold, feature, codes, missing_left = (
            levels[(k + 1).bit_length() - 1] if oblivious else make_condition(random, n_features)
        )
        splits[k] = (threshold, random.random(), feature, 0, 0, len(categories), len(codes), missing_left)
        categories += codes
        open_sides += [(k, "left"), (k, "right")]
    for leaf, (parent, side) in zip(random.permutation(n_splits + 1), open_sides, strict=False):
        splits[side][parent] = ~leaf
    leaves, n_values = np.zeros(n_splits + 1, LEAF), random.integers(n_splits // 2, n_splits + 1) + 1
    leaves["cover"], leaves["value_row"] = (
        random.integers(1, 9, n_splits + 1),
        random.integers(n_values, size=n_splits + 1),
    )
    return Tree(
        splits, leaves, random.normal(size=(n_values, width)), np.array(categories, np.int32), first_output
    )


def make_forest(random, sizes, width=1, oblivious=False, **settings):
    trees = [make_tree(random, len(COLUMNS), width, size, oblivious=oblivious) for size in sizes]
    estimators = tuple(Estimator((member_tree,), random.random()) for member_tree in trees)
    return Ensemble("forest", estimators, random.normal(size=width), **settings)


def make_linear(random, width):
    normal = random.normal
    starts = np.array([0, 0, 5, 5], np.int32)
    return Linear(
        np.array([0, 3, 1], np.int32),
        normal(size=3),
        normal(size=(3, width)),
        normal(size=(3, width)),
        starts,
        normal(size=(5, width)),
        None if width == 2 else np.array([[-1.0, 0, -0.5], [0.5, 0, 1]]),
    )


def make_neighbors(random, width, n_points=150):
    points = np.column_stack([random.integers(-1, 5, n_points), random.normal(size=(n_points, 2)).round(1)])
    return Neighbors(
        features=np.array([3, 1, random.integers(2)], np.int32),
        centres=np.zeros(3),
        scales=np.array([1, 1, random.choice([1, 2.5])]),
        is_category=np.array([True, False, False]),
        points=points.astype(np.float32),
        targets=random.integers(width, size=n_points).astype(float)
        if width > 1
        else random.normal(size=n_points),
        weights=random.uniform(0.5, 2, n_points),
        n_neighbors=int(random.choice([1, 7, 200])),
        by_distance=bool(random.integers(2)),
        n_classes=width if width > 1 else 0,
        bounds=None if width == 2 else np.array([[0, -1.0, -0.5], [0, 0.5, 1]]),
    )


def make_member(random, n_features, width, depth):
    inner = make_ensemble(random, n_features, depth - 1)
    reading = random.choice(["output", "log", "vote"]) if inner.link != "identity" else "output"
    mixed = inner.n_outputs != width or random.random() < 0.3
    return Member(
        "member",
        inner,
        str(reading),
        0.01,
        random.normal(size=(inner.n_outputs, width)) / 4 if mixed else None,
    )


def make_derived(random, n_features, depth):
    variant = random.integers(3 if depth else 2)
    if variant == 0:
        part = str(random.choice(["weekday", "month", "hour"]))
        return DatePart(DATE, part, *(((0, 10**9), (3600, -19_800, 7200)) if n_features % 2 else ()))
    if variant == 1:
        sources = [(3,), (3, 4), (4,)][random.integers(3)]
        radices = tuple(CATEGORIES[source] + 1 for source in sources)
        keys = np.flatnonzero(random.random(np.prod(radices)) < 0.6)
        return CategoryTable(
            sources, radices, keys, random.normal(size=(len(keys) + 1, 2)), ("mean", "count")
        )
    return make_member(random, n_features, 2, depth)


def make_body(random, n_features, width, depth):
    variant, size = random.integers(8 if depth else 6), int(random.integers(12))
    if variant < 2:
        return (make_tree(random, n_features, width, size),)
    if variant < 4:
        return tuple(make_tree(random, n_features, 1, 7, k, oblivious=variant == 3) for k in range(width))
    if variant < 6:
        return make_linear(random, width) if variant == 4 else make_neighbors(random, width)
    return make_member(random, n_features, width, depth)


def make_ensemble(random, n_features=None, depth=2):
    n_features = n_features or len(COLUMNS)
    width, settings = [
        (1, {}),
        (1, {"link": "sigmoid", "scale": 2.0}),
        (1, {"link": "exp", "scale": 0.1}),
        (1, {"rule": "weighted_median"}),
        (3, {"quantiles": (0.1, 0.5, 0.9)}),
        (3, {"link": "softmax"}),
        (6, {"link": "softmax", "scale": 0.5}),
    ][random.integers(7)]
    derived = []
    for _ in range(random.integers(3)):
        derived.append(make_derived(random, n_features, depth))
        n_features += derived[-1].width
    estimators = tuple(
        Estimator(
            make_body(random, n_features, width, depth),
            random.choice([0.5, random.random()]),
            {"error": 0.25},
        )
        for _ in range(random.integers(1, 6))
    )
    base = np.zeros(1) if "rule" in settings else random.normal(size=width)
    return Ensemble(
        "generated", estimators, base, derived=tuple(derived), notes={"seen": [1, None]}, **settings
    )


def make_model(ensemble):
    classes = tuple(range(ensemble.n_outputs)) if ensemble.link in ("sigmoid", "softmax") else ()
    return Model(Schema(COLUMNS, "y", "classification" if classes else "regression", classes), ensemble)
