import json

import numpy as np
import pytest

from engine.learners.registry import LEARNERS
from service.encoding.encoder import EncodedRows
from service.predictions import media, plan
from service.predictions.loaded_model import LoadedModel
from service.predictions.options import PredictionOptions
from service.predictions.responses import write_response
from service.predictions.schemas import Predictions
from tests.engine import random_models, reference
from tests.service.harness import TREE, assert_problem_response, make_unique_name
from tests.service.predictions.support import (
    assert_close,
    assert_votes_add_up,
    get_outputs,
    import_model,
    make_constant_model,
)

SMALL = {"n_estimators": 4}
MEMBERS = {
    "estimators": [
        {"name": "forest", "algorithm": "random_forest", "params": SMALL},
        {"name": "boosted", "algorithm": "gradient_boosting", "params": SMALL},
    ]
}
PARAMS = {
    "auto": {"folds": 2},
    **dict.fromkeys(("bagging", "random_forest", "extra_trees", "adaboost", "gradient_boosting"), SMALL),
    **dict.fromkeys(("voting", "stacking", "blending"), MEMBERS),
}
LEARNER_CONFIGS = [
    *((name, PARAMS.get(name, {})) for name in LEARNERS),
    ("stacking", MEMBERS | {"final_estimator": {"algorithm": "gradient_boosting", "params": SMALL}}),
]


@pytest.mark.parametrize("target", ["sex", "species", "body_mass_g"])
@pytest.mark.parametrize(("algorithm", "params"), LEARNER_CONFIGS)
def test_votes_and_contributions_sum_to_score(client, penguins, penguin_rows, algorithm, params, target):
    job = client.train(
        penguins,
        target,
        name=make_unique_name(),
        algorithm=algorithm,
        params=params,
        validation={"method": "none"},
    )
    rows = penguin_rows[3::170]
    response = client.predict(job["model"], rows, votes="true", contributions="true")

    Predictions.model_validate(response, strict=True)
    for prediction, without_votes in zip(
        response["predictions"], client.predict(job["model"], rows)["predictions"], strict=True
    ):
        assert_votes_add_up(prediction)
        assert_close(get_outputs(prediction), get_outputs(without_votes))
        shap = prediction["contributions"]
        assert_close(np.sum([shap["base"], *shap["features"].values()], axis=0), prediction["votes"]["score"])
        assert set(shap["features"]) == set(rows[0]) - {target}


@pytest.mark.parametrize("seed", range(30))
def test_random_model_response_matches_reference_implementation(seed, monkeypatch):
    monkeypatch.setattr(plan, "CHUNK_CELLS", 200)
    random = np.random.default_rng(seed)
    model = random_models.make_model(random_models.make_ensemble(random))
    values, offsets = random_models.make_rows(random, 7, extreme=False), random.normal(size=7)
    with_votes = plan.PredictionPlan(
        LoadedModel("m", 1, model, lambda: None), PredictionOptions(votes="true")
    )

    with write_response(with_votes, [EncodedRows(values, offsets)], media.JSON).body as body:
        body.seek(0)
        response = json.load(body)

    Predictions.model_validate(response, strict=True)
    for prediction, row, offset in zip(response["predictions"], values, offsets, strict=True):
        assert_votes_add_up(prediction)
        assert_close(get_outputs(prediction), reference.predict_row(model.ensemble, row, offset))
        features = reference.compute_features(model.ensemble, row, offset)
        for vote, estimator in zip(prediction["votes"]["estimators"], model.ensemble.estimators, strict=True):
            trees = estimator.body if isinstance(estimator.body, tuple) else ()
            assert vote.get("leaves", []) == [reference.find_leaf(tree, features) for tree in trees]


def test_votes_summary_omits_only_estimators(client, forest, penguin_rows):
    (full,), (summary,) = (
        client.predict(forest, penguin_rows[:1], votes=votes)["predictions"] for votes in (True, "summary")
    )
    assert len(full["votes"].pop("estimators")) == sum(summary["votes"]["tally"].values()) == 20
    assert summary == full


def test_a_regression_forest_has_a_spread_and_boosting_has_no_tally(client, penguins, penguin_rows):
    def get_votes(target, algorithm):
        job = client.train(penguins, target, name=make_unique_name(), algorithm=algorithm, params=SMALL)
        return client.predict(job["model"], penguin_rows[:1], votes="true")["predictions"][0]["votes"]

    averaged = get_votes("body_mass_g", "random_forest")
    assert_close(averaged["spread"], np.std([estimator["vote"] for estimator in averaged["estimators"]]))
    assert not get_votes("sex", "gradient_boosting").keys() & {"tally", "agreement", "spread"}


def test_contributions_preserve_special_characters_in_names(client):
    model = client.fit('"mass, kg",p[0]<1,温度,net pay,net_pay,y / 0,0,0,0,0,10 / 0,0,0,1,0,20', **TREE)
    row = {"mass, kg": 0, "p[0]<1": 0, "温度": 0, "net pay": 1, "net_pay": 0}

    (prediction,) = client.predict(model, [row], contributions="true")["predictions"]

    assert prediction["prediction"] == 20
    assert prediction["contributions"] == {
        "base": [15],
        "features": {name: [pytest.approx(5 * value)] for name, value in row.items()},
        "exact": True,
    }


def test_votes_over_limit_return_413_with_max_rows(client):
    model = import_model(client, make_constant_model(1, n_trees=1000))
    body = {"columns": ["x"], "data": [[0]] * 5001}
    for option in ("votes", "contributions"):
        detail = assert_problem_response(
            client.post(f"/v1/models/{model}/predict?{option}=true", json=body), 413
        )
        assert "5,000 rows" in detail
        assert "scorings" in detail
    assert client.post(f"/v1/models/{model}/predict", json=body).status_code == 200


def test_large_response_is_complete(client):
    model = import_model(client, make_constant_model(1, n_leaves=64, n_trees=100))
    response = client.predict(model, [{"x": x % 64} for x in range(800)], votes="true")
    leaves = [
        [e["leaves"] for e in prediction["votes"]["estimators"]] for prediction in response["predictions"]
    ]
    assert len(leaves) == 800
    assert leaves[64:] == leaves[:-64]
    assert leaves[0] != leaves[63]
