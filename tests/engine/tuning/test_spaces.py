"""Search spaces, and the validation of a search before any trial."""

import numpy as np
import pytest

from engine.errors import EngineError
from engine.learners.registry import resolve
from engine.tuning.default_spaces import SPACES
from tests.engine.tuning.searches import make_noisy_data, make_search_plan, run_search

MEMBERS = [{"algorithm": "linear"}, {"algorithm": "decision_tree", "name": "tree"}]
SMALL = {
    **dict.fromkeys(["bagging", "random_forest", "extra_trees", "adaboost"], {"n_estimators": 5}),  # noqa: RUF024
    **dict.fromkeys(["voting", "stacking", "blending"], {"estimators": MEMBERS}),  # noqa: RUF024
    "gradient_boosting": {"n_estimators": 20},
}


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("algorithm", SPACES)
def test_every_default_space_starts_from_the_defaults_and_keeps_what_is_fixed(algorithm, task):
    data, fixed = make_noisy_data(80, task), SMALL.get(algorithm, {})
    validation = {"method": "cross_validation", "folds": 2}
    result = run_search(algorithm, data, fixed, validation, trials=8)
    assert [trial.error for trial in result.trials] == [None] * 8
    assert len({str(trial.params) for trial in result.trials}) == 8
    space = make_search_plan(algorithm, data, fixed).space
    assert space.build_config(result.trials[0].params) == resolve(algorithm, fixed, data.schema, len(data))
    if "n_estimators" in fixed:
        assert result.config.params.n_estimators == fixed["n_estimators"]


@pytest.mark.parametrize("algorithm", ["voting", "stacking"])
def test_the_default_members_are_searched_too(algorithm):
    paths = make_search_plan(algorithm).space.dimensions
    assert {"estimators.linear.params.reg_lambda", "estimators.extra_trees.params.max_features"} <= set(paths)


def test_a_default_space_leaves_out_what_fixed_parameters_rule_out():
    paths = make_search_plan(
        "gradient_boosting", params={"sampling": "goss", "min_samples_leaf": 5}
    ).space.dimensions
    assert "learning_rate" in paths
    assert not {"subsample", "min_samples_leaf", "growth"} & set(paths)


def test_a_users_space_bounds_every_trial_and_starts_nearest_the_defaults():
    space = {
        "max_depth": {"low": 2, "high": 5},
        "min_category_weight": {"low": 0, "high": 10},
        "ccp_alpha": {"low": 1e-4, "high": 0.1, "log": True},
        "criterion": {"choices": ["entropy", "gini"]},
        "max_features": [None, 2, 0.5, "sqrt"],
    }
    points = [trial.params for trial in run_search("decision_tree", trials=12, space=space).trials]
    assert list(points[0].values()) == [5, 0, 1e-4, "gini", None]
    assert all(type(point["max_depth"]) is int and 2 <= point["max_depth"] <= 5 for point in points)
    assert all(1e-4 <= point["ccp_alpha"] <= 0.1 for point in points)
    assert any(point["min_category_weight"] % 1 for point in points)


@pytest.mark.parametrize(
    ("algorithm", "fixed", "path", "read"),
    [
        ("adaboost", {}, "estimator.params.max_depth", lambda p: p.estimator.params["max_depth"]),
        (
            "voting",
            {},
            "estimators.random_forest.params.max_depth",
            lambda p: p.estimators[2].params["max_depth"],
        ),
        ("voting", {}, "weights.1", lambda p: p.weights[1]),
        (
            "stacking",
            {"estimators": MEMBERS},
            "estimators.1.params.max_depth",
            lambda p: p.estimators[1].params["max_depth"],
        ),
        (
            "voting",
            {"estimators": [{"algorithm": "adaboost"}]},
            "estimators.adaboost.params.estimator.params.max_depth",
            lambda p: p.estimators[0].params["estimator"]["params"]["max_depth"],
        ),
    ],
)
def test_dotted_path_sets_a_nested_parameter(algorithm, fixed, path, read):
    before = str(fixed)
    assert (
        read(make_search_plan(algorithm, params=fixed, grid={path: [3]}).space.build_config({path: 3}).params)
        == 3
    )
    assert str(fixed) == before


def test_a_value_may_depend_on_another_choice():
    result = run_search(
        "gradient_boosting",
        params={"n_estimators": 5},
        grid={"sampling": ["uniform", "goss"], "top_rate": [0.3]},
    )
    assert [trial.status for trial in result.trials] == ["failed", "succeeded"]
    assert "top_rate" in result.trials[0].error


def test_auto_may_be_given_a_space():
    fixed = {"folds": 2, "estimators": MEMBERS}
    result = run_search("auto", params=fixed, grid={"estimators.tree.params.max_depth": [1, 3]})
    assert len({trial.score for trial in result.trials}) == 2
    counts = make_noisy_data(task="regression", offset=np.zeros(240))
    assert make_search_plan("auto", counts, grid={"folds": [2, 3]}).metric.name == "deviance"


def test_small_space_is_exhausted_before_any_point_repeats():
    trials = run_search("decision_tree", trials=5, space={"max_depth": [1, 2, 3]}).trials
    assert {trial.params["max_depth"] for trial in trials[:3]} == {1, 2, 3}
    assert [trial.seconds for trial in trials[3:]] == [0, 0]


@pytest.mark.parametrize(
    ("algorithm", "arguments", "message"),
    [
        ("decision_tree", {"space": {"max_dept": [1]}}, "Did you mean 'max_depth'"),
        ("gradient_boosting", {"grid": {"num_leaves": [4]}}, "Here it is 'max_leaves'"),
        ("decision_tree", {"grid": {"max_depth": [1, 0]}}, "tune.grid, 'max_depth'"),
        ("decision_tree", {"grid": {"max_depth": [1, 1]}}, "twice"),
        ("decision_tree", {"space": {"max_depth": {"low": 0, "high": 4}}}, "cannot be 0"),
        ("decision_tree", {"space": {"max_depth": {"low": 1.5, "high": 4}}}, "cannot be 1.5"),
        ("decision_tree", {"space": {"max_depth": {"low": 4, "high": 4}}}, "below 'high'"),
        ("decision_tree", {"space": {"max_depth": {"min": 1, "max": 4}}}, "a range such as"),
        ("decision_tree", {"space": {"max_depth": {"low": 1, "high": 10**400}}}, "a range such as"),
        ("decision_tree", {"space": {"max_depth": 3}}, "a list of choices"),
        ("decision_tree", {"space": {"max_depth": []}}, "0 choices"),
        ("decision_tree", {"space": {"criterion": {"low": 1, "high": 4}}}, "'gini'"),
        ("decision_tree", {"space": {"ccp_alpha": {"low": 0, "high": 1, "log": True}}}, "above 0"),
        ("decision_tree", {"space": {"max_depth.x": [1]}}, "'max_depth.x'"),
        ("decision_tree", {"params": {"max_depth": 2}, "grid": {"max_depth": [1]}}, "also fixed"),
        ("decision_tree", {"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ("decision_tree", {"metric": "rmse"}, "no metric 'rmse'"),
        ("decision_tree", {"data": make_noisy_data(8)}, "at least 10 rows"),
        ("auto", {}, "params.seconds"),
        ("linear", {"params": {"reg_lambda": 1.0}}, "fixes all"),
        ("adaboost", {"grid": {"estimator.max_depth": [1]}}, "params.max_depth"),
        (
            "adaboost",
            {"grid": {"estimator": [{"algorithm": "linear"}], "estimator.params.x": [1]}},
            "only one",
        ),
        ("voting", {"grid": {"estimators.linaer.params.reg_lambda": [1]}}, "Did you mean 'linear'"),
        ("voting", {"grid": {"weights.4": [1]}}, "0 to 3"),
        ("linear", {"grid": {"x." * 5000: [1]}}, "at most 16"),
    ],
)
def test_invalid_search_is_rejected_by_name(algorithm, arguments, message):
    with pytest.raises(EngineError) as error:
        make_search_plan(algorithm, **arguments)
    assert message in str(error.value)
