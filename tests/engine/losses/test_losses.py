"""Contract tests for every loss in `LOSSES`."""

import numpy as np
import pytest
from sklearn import metrics

from engine.losses.loss import LossOptions, Targets
from engine.losses.quantiles import compute_leaf_quantiles
from engine.losses.registry import LOSSES

N_ROWS = 700
POINTWISE = [
    (name, 2 * (loss.task == "classification")) for name, loss in LOSSES.items() if loss.task != "ranking"
]
for_every_loss = pytest.mark.parametrize(("name", "n_classes"), [*POINTWISE, ("log_loss", 4)])


def make_loss_and_scores(name, n_classes=0):
    random = np.random.default_rng(0)
    target = random.integers(0, n_classes, N_ROWS) if n_classes else random.gamma(2, size=N_ROWS)
    targets = Targets(target.astype(float), random.uniform(0.5, 2, N_ROWS), n_classes, np.arange(N_ROWS) % 20)
    loss = LOSSES[name](targets, LossOptions(quantiles=(0.3,), softmax_hessian_scale=1.0))
    return loss, random.normal(size=(loss.n_scores, N_ROWS))


def compute_derivatives(loss, raw):
    gradient, hessian = np.empty_like(raw), np.empty_like(raw)
    for rows in (slice(0, 7), slice(7, N_ROWS)):
        loss.gradients(raw, gradient, hessian, rows)
    return gradient, hessian


@for_every_loss
def test_derivatives_equal_numerical_ones(name, n_classes):
    loss, raw = make_loss_and_scores(name, n_classes)
    gradient, hessian = compute_derivatives(loss, raw)
    for score, step in enumerate(1e-6 * np.eye(loss.n_scores)[:, :, None]):
        slope = (loss.row_losses(raw + step) - loss.row_losses(raw - step)) / 2e-6
        np.testing.assert_allclose(gradient[score], slope, 1e-6, 1e-7)
        if name not in ("absolute_error", "huber", "quantile"):
            curvature = (
                compute_derivatives(loss, raw + step)[0] - compute_derivatives(loss, raw - step)[0]
            ) / 2e-6
            np.testing.assert_allclose(hessian[score], curvature[score], 1e-6, 1e-7)


@pytest.mark.parametrize(
    ("name", "n_classes"), [case for case in [*POINTWISE, ("log_loss", 4)] if case[0] != "huber"]
)
def test_start_minimizes_the_loss_among_constants(name, n_classes):
    loss, raw = make_loss_and_scores(name, n_classes)
    start = np.zeros_like(raw) + loss.start()[:, None]
    for step in 0.01 * np.eye(loss.n_scores)[:, :, None]:
        assert loss.compute_mean(start) < min(
            loss.compute_mean(start + step), loss.compute_mean(start - step)
        )


@for_every_loss
def test_derivatives_are_finite_for_extreme_scores(name, n_classes):
    loss, raw = make_loss_and_scores(name, n_classes)
    gradient, hessian = compute_derivatives(loss, 1e4 * raw)
    assert np.isfinite([gradient, hessian]).all()
    assert (hessian > 0).all()


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_deviances_equal_scikit_learns(name, power):
    loss, raw = make_loss_and_scores(name)
    expected = metrics.mean_tweedie_deviance(
        loss.target, np.exp(raw[0]), sample_weight=loss.targets.weights, power=power
    )
    assert 2 * loss.compute_mean(raw) == pytest.approx(expected, 1e-12)


def test_lambdarank_derivatives_match_a_loop_over_pairs():
    loss, raw = make_loss_and_scores("lambdarank")
    gradient, hessian = compute_derivatives(loss, raw)
    rows = np.flatnonzero(loss.targets.groups == 9)
    rows = rows[np.argsort(-raw[0, rows])]
    gains, discounts, scores = 2 ** loss.target[rows] - 1, 1 / np.log2(np.arange(len(rows)) + 2), raw[0, rows]
    best = (np.sort(gains)[::-1] * discounts)[:30].sum()
    lambdas, hessians, total = np.zeros(len(rows)), np.zeros(len(rows)), 0
    for better, worse in zip(*np.nonzero(gains[:, None] > gains), strict=True):
        if min(better, worse) < 30:
            margin = scores[better] - scores[worse]
            delta = (
                (gains[better] - gains[worse])
                * abs(discounts[better] - discounts[worse])
                / best
                / (0.01 + abs(margin))
            )
            p_error = 1 / (1 + np.exp(margin))
            lambdas[[better, worse]] += np.array([-1, 1]) * delta * p_error
            hessians[[better, worse]] += delta * p_error * (1 - p_error)
            total += 2 * delta * p_error
    factor = np.log2(1 + total) / total
    np.testing.assert_allclose(
        [gradient[0, rows], hessian[0, rows]], [lambdas * factor, hessians * factor], 1e-9
    )


@pytest.mark.parametrize("level", [0.01, 0.37, 0.5, 0.99])
def test_leaf_quantiles_equal_numpys(level):
    random = np.random.default_rng(0)
    values, leaves = random.normal(size=900).round(1), random.integers(0, 9, 900).astype(np.uint32)
    weights = random.integers(0, 4, 900).astype(float)
    expected = [
        np.quantile(values[leaves == k], level, weights=weights[leaves == k], method="inverted_cdf")
        for k in range(9)
    ]
    assert compute_leaf_quantiles(values, weights, leaves, 10, level).tolist() == [*expected, 0]
