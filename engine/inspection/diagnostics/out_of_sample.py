"""The diagnostics sections that are measured on out-of-sample rows, from each fold's estimator predictions."""

from collections.abc import Sequence

import numpy as np

from engine.arrays import Floats, Ints
from engine.inference.votes import VoteArrays
from engine.inspection.diagnostics.estimator_predictions import EstimatorPredictions
from engine.inspection.diagnostics.schemas import Averaging, CurvePoint, ErrorCurve, Majority, Members
from engine.metrics.metric_set import MetricSet, to_finite_or_none
from engine.metrics.predictions import LabeledPredictions

CURVE_POINTS = 25
MAX_MEMBERS_SCORED = 25
MIN_RELATIVE_CHANGE = 0.02
SATURATED_FLOOR_FRACTION = 0.95
CORRELATED_ERROR_RATIO = 1.25


def compute_error_curve(folds: Sequence[EstimatorPredictions], metric_set: MetricSet) -> ErrorCurve:
    """Return the error by number of estimators. A fold that stopped early repeats its last predictions."""
    max_size = max(len(fold.votes.weights) for fold in folds)
    spaced_sizes = np.geomspace(1, max_size, CURVE_POINTS).round()
    sizes = np.unique(np.append(spaced_sizes, (max_size + 1) // 2)).astype(int)
    by_size = zip(*(fold.predict_staged(sizes) for fold in folds), strict=True)
    stages = [LabeledPredictions.concatenate(parts) for parts in by_size]
    errors = np.array([metric_set.compute_error(stage) if len(stage) else np.nan for stage in stages])
    advice = _describe_curve(sizes, errors, folds[0].votes, len(stages[-1]), metric_set)
    points = [
        CurvePoint(n_estimators=n, error=to_finite_or_none(e))
        for n, e in zip(sizes.tolist(), errors, strict=True)
    ]
    return ErrorCurve(points=points, advice=advice)


def _has_named_members(votes: VoteArrays) -> bool:
    return bool(votes.nested) and not votes.ensemble.bagging and votes.ensemble.algorithm != "adaboost"


def _describe_curve(
    sizes: Ints, errors: Floats, votes: VoteArrays, n_rows: int, metric_set: MetricSet
) -> str:
    halfway, last = errors[sizes == (sizes[-1] + 1) // 2][0], errors[-1]
    if votes.ensemble.bagging:
        return (
            f"The later half of the estimators took the error from {halfway:.3g} to {last:.3g}; "
            "more of them bring ever less, and do not overfit."
        )
    if _has_named_members(votes):
        return f"Adding the members in their order takes the error from {errors[0]:.3g} to {last:.3g}."
    standard_error = np.sqrt(last * (1 - last) / n_rows) if metric_set.task == "classification" else 0
    min_change, best = max(MIN_RELATIVE_CHANGE * last, standard_error), errors.argmin()
    if halfway - last > min_change:
        return f"More estimators may help: the later half still cut the error by {1 - last / halfway:.0%}."
    if last - errors[best] > 2 * min_change:
        return f"Fewer estimators may do better: the error was lowest with {sizes[best]} of {sizes[-1]}."
    return "More estimators are unlikely to help: the later half hardly lowered the error."


def compare_members(folds: Sequence[EstimatorPredictions], metric_set: MetricSet) -> Members:
    n_members = min(fold.member_outputs.shape[1] for fold in folds)
    indices = np.unique(np.linspace(0, n_members - 1, MAX_MEMBERS_SCORED).round().astype(int))
    by_member = [
        LabeledPredictions.concatenate([fold.select_member(member) for fold in folds]) for member in indices
    ]
    errors = np.array(
        [metric_set.compute_error(labeled) for labeled in by_member if len(labeled)] or [np.nan]
    )
    combined = LabeledPredictions.concatenate([fold.combined for fold in folds])
    ensemble_error = metric_set.compute_error(combined)
    # A user can select a named member. Among randomly sampled members, the best one is best only by chance.
    votes = folds[0].votes
    is_named = bool(votes.members) or _has_named_members(votes)
    which, member_error = ("the best", errors.min()) if is_named else ("a", errors.mean())
    if ensemble_error < member_error:
        advice = (
            f"Combining pays: the error is {ensemble_error:.3g}, and a lone member's is {errors.mean():.3g}."
        )
    else:
        advice = (
            f"Combining gains nothing here: {which} lone member's error is {member_error:.3g} and the "
            f"ensemble's {ensemble_error:.3g}, so try members that differ more, or a simpler model."
        )
    return Members(
        member_error=to_finite_or_none(errors.mean()),
        best_member_error=to_finite_or_none(errors.min()),
        ensemble_error=to_finite_or_none(ensemble_error),
        disagreement=to_finite_or_none(_compute_disagreement(folds, metric_set)),
        advice=advice,
    )


def _compute_disagreement(folds: Sequence[EstimatorPredictions], metric_set: MetricSet) -> float:
    if metric_set.task != "classification":
        variance, covariance = _compute_moments(folds, metric_set)
        return float(np.sqrt(2 * max(variance - covariance, 0)))
    counts = np.concatenate([fold.count_class_votes() for fold in folds])
    n_voters = counts.sum(axis=1)
    return 1 - _average_rows(folds, (counts * (counts - 1)).sum(axis=1) / (n_voters * (n_voters - 1)))


def _average_rows(folds: Sequence[EstimatorPredictions], values: Floats) -> float:
    """Return the weighted mean of `values` over the rows where they are finite."""
    weights = np.concatenate([fold.combined.weights for fold in folds]) * np.isfinite(values)
    return float((np.where(weights > 0, values, 0) * weights).sum() / weights.sum())


def _compute_moments(folds: Sequence[EstimatorPredictions], metric_set: MetricSet) -> tuple[float, float]:
    """Return the variance of a member's error, and the covariance of two members' errors on the same row."""
    means, squares, products = [], [], []
    for fold in folds:
        target, n_members = fold.combined.target, fold.member_mask.sum(axis=1)
        if metric_set.task == "classification":
            one_hot = target[:, None] == np.arange(fold.member_outputs.shape[2])
            errors = fold.member_outputs - one_hot[:, None]
        else:
            errors = (metric_set.select_point(fold.member_outputs) - target[:, None])[:, :, None]
        errors *= fold.member_mask[:, :, None]
        sums, sum_of_squares = errors.sum(axis=1), np.einsum("rmk,rmk->r", errors, errors)
        n_members = np.where(n_members > 1, n_members, np.nan)
        means.append(sums / n_members[:, None])
        squares.append(sum_of_squares / n_members)
        products.append(((sums**2).sum(axis=1) - sum_of_squares) / (n_members * (n_members - 1)))
    shift = sum(np.square(_average_rows(folds, column)) for column in np.concatenate(means).T)
    return (
        _average_rows(folds, np.concatenate(squares)) - shift,
        _average_rows(folds, np.concatenate(products)) - shift,
    )


def measure_averaging(folds: Sequence[EstimatorPredictions], metric_set: MetricSet) -> Averaging:
    variance, covariance = _compute_moments(folds, metric_set)
    weights = folds[0].votes.weights
    correlation = covariance / variance if variance else np.nan
    return build_averaging_section(variance, correlation, float(weights.sum() ** 2 / (weights @ weights)))


def build_averaging_section(variance: float, correlation: float, n_members: float) -> Averaging:
    floor = correlation * variance if variance else 0.0
    total = floor + (variance - floor) / n_members
    if not total > 0:
        advice = "The members' errors leave no variance that more of them could be seen to remove."
    elif floor / total >= SATURATED_FLOOR_FRACTION:
        advice = f"More estimators cannot help: {floor / total:.0%} of the variance left is the floor."
    else:
        advice = f"More estimators would help: they can remove {min(1 - floor / total, 1):.0%} of the variance left."
    return Averaging(
        member_variance=to_finite_or_none(variance),
        correlation=to_finite_or_none(correlation),
        n_members=round(n_members, 6),
        ensemble_variance=to_finite_or_none(total),
        floor=to_finite_or_none(floor),
        advice=advice,
    )


def compute_independent_error(member_error: float, n_voters: int) -> float:
    """Return the probability that a majority of independent voters is wrong. Ties are broken at random."""
    from scipy.special import bdtrc  # SciPy is slow to import, and a server starts without it

    return float(bdtrc([n_voters // 2, (n_voters - 1) // 2], n_voters, member_error).mean())


def measure_majority_vote(folds: Sequence[EstimatorPredictions]) -> Majority:
    counts = np.concatenate([fold.count_class_votes() for fold in folds])
    target = np.concatenate([fold.combined.target for fold in folds]).astype(np.int64)
    correct, top = counts[np.arange(len(target)), target], counts.max(axis=1)
    member_error = float(np.clip(1 - _average_rows(folds, correct / counts.sum(axis=1)), 0, 1))
    observed = max(0.0, 1 - _average_rows(folds, (correct == top) / (counts == top[:, None]).sum(axis=1)))
    n_voters = folds[0].member_outputs.shape[1]
    ideal = compute_independent_error(member_error, n_voters)
    if member_error >= 0.5:
        advice = (
            "A member is wrong more often than right, so stronger members would help more than more of them."
        )
    elif observed > ideal * CORRELATED_ERROR_RATIO:
        advice = (
            f"The members err on the same rows: independent voters would be wrong on {ideal:.1%}, and these "
            f"are on {observed:.1%}, so only more varied members or better columns can close the gap."
        )
    else:
        advice = (
            f"The vote is wrong on {observed:.1%} of rows, and independent voters would do little better."
        )
    return Majority(
        n_voters=n_voters,
        member_error=member_error,
        independent_error=ideal,
        real_error=observed,
        advice=advice,
    )
