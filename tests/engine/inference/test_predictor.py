import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine.inference.predictor import Predictor
from tests.engine import random_models, reference


@pytest.mark.parametrize("seed", range(40))
def test_random_model_matches_the_reference_implementation(seed):
    random = np.random.default_rng(seed)
    ensemble, rows, offsets = (
        random_models.make_ensemble(random),
        random_models.make_rows(random, 20),
        random.normal(size=20),
    )
    predictor = Predictor(ensemble, rows.shape[1])
    votes = predictor.predict_votes(rows, offsets)

    def apply_to_rows(function):
        return np.array([function(ensemble, row, offset) for row, offset in zip(rows, offsets, strict=True)])

    assert_allclose(
        predictor.predict(rows, offsets), apply_to_rows(reference.predict_row), rtol=1e-10, atol=1e-12
    )
    assert_allclose(
        predictor.predict_scores(rows, offsets), apply_to_rows(reference.predict_score), atol=1e-12
    )
    assert_allclose(
        predictor.compute_features(rows, offsets), apply_to_rows(reference.compute_features), atol=1e-12
    )
    values = apply_to_rows(reference.predict_estimators)
    if ensemble.quantiles:
        values = np.take_along_axis(values, votes.order[:, None], 2)
    assert_allclose(votes.values, values, atol=1e-12)
    assert_array_equal(votes.outputs, predictor.predict(rows, offsets))
    if ensemble.rule == "sum":
        assert_allclose(votes.base + votes.weights @ votes.values, votes.score, atol=1e-12)
