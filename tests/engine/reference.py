"""A slow, literal reference implementation of inference, one row at a time, to compare the kernels with."""

from datetime import UTC, datetime

import numpy as np

from engine.model.baselines import Linear, Neighbors
from engine.model.derived import CategoryTable, DatePart, NonZero
from engine.model.ensemble import Member


def find_leaf(tree, row):
    node = 0 if len(tree.splits) else -1
    while node >= 0:
        split = tree.splits[node]
        x = row[split["feature"]]
        if np.isnan(x):
            left = split["missing_left"]
        elif split["n_categories"]:
            left = x in tree.categories[split["first_category"] :][: split["n_categories"]]
        else:
            left = x <= split["threshold"]
        node = split["left"] if left else split["right"]
    return ~node


def predict_linear(linear, row):
    total = np.zeros(linear.slopes.shape[1])
    for term, x in enumerate(row[linear.features]):
        start, stop = linear.category_starts[term : term + 2]
        if linear.bounds is not None and stop == start:
            x = np.clip(x, *linear.bounds[:, term])
        if not np.isfinite(x):
            total += linear.missing[term]
        elif stop > start:
            total += linear.category_values[start + int(x)]
        else:
            total += linear.slopes[term] * (x - linear.centres[term])
    return total


def predict_neighbors(model, row):
    x = row[model.features]
    if model.bounds is not None:
        x = np.where(model.is_category, x, np.clip(x, *model.bounds))
    standard = np.where(np.isfinite(x), (x - model.centres) / model.scales, 0)
    point = np.where(model.is_category, np.nan_to_num(x, nan=-1), standard).astype(np.float32)
    deltas = np.where(model.is_category, model.points != point, model.points.astype(float) - point)
    distances = np.sqrt((deltas**2).sum(axis=1))
    nearest = np.argsort(distances, kind="stable")[: model.n_neighbors]
    weights = model.weights[nearest]
    if model.by_distance:
        weights = (
            weights * (distances[nearest] == 0)
            if distances[nearest[0]] == 0
            else weights / distances[nearest]
        )
    targets = model.targets[nearest]
    values = np.eye(model.n_classes)[targets.astype(int)] if model.n_classes else targets[:, None]
    return weights @ values / weights.sum()


def predict_member(member, row, offset):
    value = predict_row(member.ensemble, row, offset)
    if member.reading == "log":
        value = np.log(value + member.floor)
    elif member.reading == "vote":
        value = np.eye(len(value))[value.argmax()]
    return value if member.mixing is None else value @ member.mixing


def compute_derived(derived, row, offset):
    if isinstance(derived, DatePart):
        if np.isnan(row[derived.source]):
            return [np.nan]
        offset = derived.offsets[sum(transition <= row[derived.source] for transition in derived.transitions)]
        timestamp = datetime.fromtimestamp(row[derived.source] + offset, UTC)
        return [timestamp.weekday() if derived.part == "weekday" else getattr(timestamp, derived.part)]
    if isinstance(derived, NonZero):
        return [np.nan if abs(row[derived.source]) <= derived.tolerance else row[derived.source]]
    if isinstance(derived, CategoryTable):
        key = 0
        for source, radix in zip(derived.sources, derived.radices, strict=True):
            key = key * radix + (0 if np.isnan(row[source]) else int(row[source]) + 1)
        matches = np.flatnonzero(derived.keys == key)
        return derived.values[matches[0] if len(matches) else -1]
    return predict_member(derived, row, offset)


def compute_features(ensemble, row, offset=0.0):
    for derived in ensemble.derived:
        row = np.append(row, compute_derived(derived, row, offset))
    return row


def predict_estimators(ensemble, row, offset=0.0):
    """Return each estimator's unweighted value, as [estimators, scores]."""
    row = compute_features(ensemble, np.asarray(row, float), offset)
    values = np.zeros((len(ensemble.estimators), len(ensemble.base)))
    for value, estimator in zip(values, ensemble.estimators, strict=True):
        body = estimator.body
        if isinstance(body, Member):
            value += predict_member(body, row, offset)
        elif isinstance(body, Linear):
            value += predict_linear(body, row)
        elif isinstance(body, Neighbors):
            value += predict_neighbors(body, row)
        else:
            for tree in body:
                leaf_value = tree.values[tree.leaves["value_row"][find_leaf(tree, row)]]
                value[tree.first_output : tree.first_output + len(leaf_value)] += leaf_value
    return values


def predict_score(ensemble, row, offset=0.0):
    values = predict_estimators(ensemble, row, offset)
    weights = np.array([estimator.weight for estimator in ensemble.estimators])
    if ensemble.rule == "weighted_median":
        order = np.argsort(values[:, 0], kind="stable")
        cumulative = np.cumsum(weights[order])
        return values[order[np.argmax(cumulative >= cumulative[-1] / 2)]]
    total = ensemble.base + (offset if ensemble.link == "exp" else 0) + weights @ values
    return np.sort(total) if ensemble.quantiles else total


def predict_row(ensemble, row, offset=0.0):
    scaled = ensemble.scale * predict_score(ensemble, row, offset)
    if ensemble.link in ("sigmoid", "softmax"):
        logits = np.append(0, scaled) if ensemble.link == "sigmoid" else scaled
        odds = np.exp(logits - logits.max())
        return odds / odds.sum()
    return np.exp(scaled) if ensemble.link == "exp" else scaled


def predict(ensemble, rows, offsets=None):
    offsets = np.zeros(len(rows)) if offsets is None else offsets
    return np.array([predict_row(ensemble, row, offset) for row, offset in zip(rows, offsets, strict=True)])
