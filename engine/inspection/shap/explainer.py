"""SHAP values of any ensemble, attributed to its input features."""

from dataclasses import dataclass, replace

import numpy as np

from engine.arrays import Array, Floats
from engine.inference.cost import estimate_row_cost
from engine.inference.predictor import Predictor
from engine.inspection.feature_usage import (
    add_to_sources,
    count_all_features,
    find_directly_used,
    iterate_derived_reversed,
)
from engine.inspection.shap.packing import pack_trees
from engine.inspection.shap.permutations import PermutationSampler
from engine.inspection.shap.rescaling import rescale_for_link, rescale_for_log
from engine.inspection.shap.tree_shap import BLOCK, add_tree_shap
from engine.kernels.threads import map_parallel
from engine.model.baselines import Linear, Neighbors, get_bounds
from engine.model.derived import NonZero
from engine.model.ensemble import Ensemble, Estimator, Member

BATCH_ELEMENTS = 1 << 20
MAX_BATCH_ROWS = 1024


@dataclass(frozen=True, eq=False)
class ShapValues:
    """base + features.sum(axis=1) is the score. Quantiles are in their sorted order."""

    base: Floats  # [rows, scores]
    features: Floats  # [rows, features, scores]
    exact: bool


class ShapExplainer:
    """Computes SHAP values. It is thread-safe, and costly to build because it reads every tree, so cache it."""

    def __init__(self, ensemble: Ensemble, n_features: int) -> None:
        self._ensemble, self._n_inputs = ensemble, n_features
        self._n_features = count_all_features(ensemble, n_features)
        self._sampler = PermutationSampler(ensemble, n_features) if _needs_sampling(ensemble) else None
        summed = [(e.weight, e.body) for e in ensemble.estimators if not self._sampler]
        trees = [(weight, tree) for weight, body in summed if isinstance(body, tuple) for tree in body]
        self._base = ensemble.base.astype(np.float64)
        self._trees = pack_trees(trees, self._base) if trees else None
        self._linears = [(weight, body) for weight, body in summed if isinstance(body, Linear)]
        self._members = [
            (weight, _MemberExplainer(body, self._n_features))
            for weight, body in summed
            if isinstance(body, Member)
        ]
        self._deriver = None
        if ensemble.derived and not self._sampler:
            self._deriver = Predictor(replace(ensemble, estimators=()), n_features)
        self.exact: bool = (
            not self._sampler
            and all(member.exact for _, member in self._members)
            and not (ensemble.derived and _has_shared_attributions(ensemble, n_features))
        )

    @property
    def nbytes(self) -> int:
        """The size of the layouts, without the ensemble's own arrays."""
        predictor = self._sampler.predictor if self._sampler else self._deriver
        return (
            sum(array.nbytes for array in self._trees or ())
            + sum(member.nbytes for _, member in self._members)
            + (predictor.nbytes if predictor else 0)
        )

    @property
    def cost_per_row(self) -> int:
        """Approximate, in units of about a nanosecond. It sizes samples and limits, and changes no SHAP value."""
        if self._sampler:
            return self._sampler.n_steps * estimate_row_cost(self._ensemble)
        headers = None if self._trees is None else self._trees.headers
        tree_cost = 0 if headers is None else int(headers["n_splits"] @ headers["n_points"])
        return self._n_features + tree_cost + sum(member.inner.cost_per_row for _, member in self._members)

    def explain(self, values: Array, offset: Floats | None = None, threads: int = 1) -> ShapValues:
        n_rows, n_scores = len(values), len(self._base)
        base, attributions = np.empty((n_rows, n_scores)), np.empty((n_rows, self._n_inputs, n_scores))
        step = min(max(BATCH_ELEMENTS // (self._n_features * n_scores) // BLOCK, 1) * BLOCK, MAX_BATCH_ROWS)
        step = min(step, -(-max(n_rows, 1) // (threads * BLOCK)) * BLOCK)

        def explain_block(start: int) -> None:
            rows = slice(start, start + step)
            explain = self._sampler.explain if self._sampler else self._explain_sum
            base[rows], attributions[rows] = explain(
                np.asarray(values[rows], np.float64), None if offset is None else offset[rows]
            )

        map_parallel(explain_block, range(0, n_rows, step), threads if n_rows > step else 1)
        return ShapValues(base, attributions, self.exact)

    def _explain_sum(self, values: Floats, offset: Floats | None) -> tuple[Floats, Floats]:
        features = values if self._deriver is None else self._deriver.compute_features(values, offset)
        base = np.repeat(self._base[None], len(values), axis=0)
        if offset is not None and self._ensemble.link == "exp":
            base += offset[:, None]
        attributions = np.zeros((*features.shape, len(self._base)))
        if self._trees is not None:
            add_tree_shap(self._trees, features, attributions)
        for weight, linear in self._linears:
            terms = weight * _compute_linear_terms(linear, features)
            np.add.at(attributions.swapaxes(0, 1), linear.features, terms.swapaxes(0, 1))
        for weight, member in self._members:
            member_base, member_values = member.explain(features, offset)
            base += weight * member_base
            attributions += weight * member_values
        for derived, columns in iterate_derived_reversed(self._ensemble, self._n_inputs):
            assert not isinstance(derived, Member)
            add_to_sources(derived, columns, attributions.swapaxes(0, 1))
        attributions = attributions[:, : self._n_inputs]
        if self._ensemble.quantiles:
            order = (base + attributions.sum(axis=1)).argsort(axis=1, kind="stable")
            return np.take_along_axis(base, order, 1), np.take_along_axis(attributions, order[:, None], 2)
        return base, attributions


class _MemberExplainer:
    """SHAP values of a member's output, after the transform (`reading`) that the outer ensemble applies."""

    def __init__(self, member: Member, n_features: int) -> None:
        self._member = member
        ensemble = _to_voting_ensemble(member) if member.reading == "vote" else member.ensemble
        self.inner = ShapExplainer(ensemble, n_features)
        self._predictor = Predictor(member.ensemble, n_features) if member.reading == "log" else None
        self.exact = self.inner.exact and (member.ensemble.link, member.reading) == ("identity", "output")
        self.nbytes: int = self.inner.nbytes + (self._predictor.nbytes if self._predictor else 0)

    def explain(self, features: Floats, offset: Floats | None) -> tuple[Floats, Floats]:
        member, inner = self._member, self.inner.explain(features, offset)
        base, values = inner.base, inner.features
        if member.reading != "vote":
            scale = member.ensemble.scale
            base, values = rescale_for_link(member.ensemble.link, scale * base, scale * values)
        if self._predictor:
            base, values = rescale_for_log(
                member.floor, base, values, self._predictor.predict(features, offset)
            )
        return (base, values) if member.mixing is None else (base @ member.mixing, values @ member.mixing)


def _to_voting_ensemble(member: Member) -> Ensemble:
    return Ensemble("voting", (Estimator(replace(member, mixing=None)),), np.zeros(member.ensemble.n_outputs))


def _needs_sampling(ensemble: Ensemble) -> bool:
    """Return whether the score is not additive: a median, nearest neighbors, a meta-model or a single hard vote."""
    bodies = [estimator.body for estimator in ensemble.estimators]
    return (
        ensemble.rule == "weighted_median"
        or any(isinstance(body, Neighbors) for body in bodies)
        or any(isinstance(derived, Member) for derived in ensemble.derived)
        or (len(bodies) == 1 and isinstance(bodies[0], Member) and bodies[0].reading == "vote")
    )


def _has_shared_attributions(ensemble: Ensemble, n_inputs: int) -> bool:
    """Return whether a derived feature is used, other than a `NonZero` whose source is not used.

    Distributing such a feature's SHAP value to its sources is an approximation.
    """
    is_used = find_directly_used(ensemble, n_inputs)
    return any(
        is_used[columns].any() and (not isinstance(derived, NonZero) or is_used[derived.source])
        for derived, columns in iterate_derived_reversed(ensemble, n_inputs)
    )


def _compute_linear_terms(linear: Linear, features: Floats) -> Floats:
    """Return each term's value relative to its center, as [rows, terms, scores]."""
    x = np.clip(features[:, linear.features], *get_bounds(linear))
    is_known, is_category = np.isfinite(x), np.diff(linear.category_starts) > 0
    terms: Floats = np.where(is_known, x - linear.centres, 0)[:, :, None] * linear.slopes
    rows, columns = np.nonzero(is_known & is_category)
    indices = linear.category_starts[columns] + x[rows, columns].astype(int)
    terms[rows, columns] = linear.category_values[indices]
    return np.where(is_known[:, :, None], terms, linear.missing)
