import pytest

from engine.errors import InvalidParameterError
from engine.learners.context import Context
from engine.learners.registry import LEARNERS, fit_with_details, infer_task, resolve
from engine.model.schema import Column, Schema
from tests.engine.learners.training import fit_boosting, make_mixed_data

COLUMNS = (Column("age"), Column("plan", "category", ("a", "b")))
SCHEMAS = {
    "binary": Schema(COLUMNS, "y", "classification", (0, 1)),
    "multiclass": Schema(COLUMNS, "y", "classification", (0, 1, 2)),
    "regression": Schema(COLUMNS, "y", "regression"),
    "ranking": Schema(COLUMNS, "y", "ranking"),
    "exposed": Schema(COLUMNS, "y", "regression", exposure="years"),
}
BOOSTING = "gradient_boosting"


def make_nested_params(depth):
    return {"estimator": {"algorithm": "bagging", "params": make_nested_params(depth - 1)}} if depth else {}


@pytest.mark.parametrize(
    ("algorithm", "params", "task", "message"),
    [
        ("random_forrest", {}, "binary", "Did you mean 'random_forest'"),
        (BOOSTING, {"num_leaves": 9}, "binary", "'num_leaves' is not a parameter .* it is 'max_leaves'"),
        (BOOSTING, {"feature_fraction": 0.5}, "binary", "'colsample_bytree'"),
        (BOOSTING, {"min_child_samples": 5}, "binary", "'min_samples_leaf'"),
        ("random_forest", {"random_state": 1}, "binary", "the job's field 'seed'"),
        (
            "random_forest",
            {"learning_rate": 0.1},
            "binary",
            "'learning_rate' is not a parameter of random_forest",
        ),
        ("random_forest", {"max_detph": 3}, "binary", "Did you mean 'max_depth'"),
        ("random_forest", {"n_estimators": 0}, "binary", "'n_estimators' cannot be 0"),
        ("random_forest", {"n_estimators": True}, "binary", "'n_estimators' cannot be true"),
        ("random_forest", {"max_features": 1.5}, "binary", "'max_features' cannot be 1.5"),
        ("random_forest", {"max_features": 3}, "binary", "only 2 features"),
        ("random_forest", {"max_samples": 101}, "binary", "only 100 rows"),
        ("random_forest", {"voting": "hard"}, "regression", "'voting' applies only to classification"),
        ("random_forest", {}, "ranking", "'ranking' does not apply to random_forest"),
        ("linear", {}, "exposed", "'exposure' does not apply to linear"),
        ("decision_tree", {"criterion": "gini"}, "regression", "'gini' does not apply to regression"),
        ("adaboost", {"loss": "square"}, "binary", "'loss' applies only to regression"),
        ("adaboost", {"estimator": {"params": {}}}, "binary", "lacks the field 'algorithm'"),
        (
            "adaboost",
            {"estimator": {"algorithm": "linear", "params": {"C": 1}}},
            "binary",
            "In 'estimator'.*'reg_lambda'",
        ),
        ("bagging", make_nested_params(5), "binary", "at most 4 deep"),
        ("voting", {"weights": [1, 2]}, "binary", "each of the 4 members"),
        ("voting", {"estimators": [{"algorithm": "linear", "name": "a"}] * 2}, "binary", "named 'a'"),
        (
            "voting",
            {"estimators": [{"algorithm": BOOSTING, "params": {"loss": "quantile"}}]},
            "regression",
            "inside",
        ),
        ("XGBoost", {}, "binary", 'gradient_boosting with the params {"preset": "xgboost"}'),
        (BOOSTING, {"loss": "reg:squarederror"}, "regression", "Here it is 'squared_error'"),
        (BOOSTING, {"growth": "Lossguide"}, "regression", "Here it is 'leafwise'"),
        (BOOSTING, {"max_depth": -1}, "regression", "For no limit, give null"),
        ("voting", {"estimators": ["linear"]}, "binary", 'cannot hold "linear". Expected: an object such as'),
        ("nearest_neighbors", {"n_neighbors": 101}, "binary", "only 100 rows"),
        (
            "bagging",
            {"max_features": 1, "estimator": {"algorithm": "decision_tree", "params": {"max_features": 2}}},
            "binary",
            "only 1 features",
        ),
        ("blending", {"folds": 3}, "binary", "'folds' is not a parameter of blending"),
        (BOOSTING, {"loss": "poisson"}, "binary", "'poisson' does not apply to classification"),
        (BOOSTING, {"loss": "exponential"}, "multiclass", "exactly two classes"),
        (BOOSTING, {"loss": "huber"}, "exposed", "'exposure' does not apply to the loss 'huber'"),
        (BOOSTING, {"quantiles": [0.5]}, "regression", "'quantiles' applies only to the loss 'quantile'"),
        (BOOSTING, {"sampling": "goss", "subsample": 0.5}, "binary", "'subsample' applies only"),
        (BOOSTING, {"top_rate": 0.3}, "binary", "'top_rate' applies only"),
        (
            BOOSTING,
            {"preset": "xgboost", "validation_fraction": 0.3},
            "binary",
            "only with 'early_stopping_rounds'",
        ),
        (
            BOOSTING,
            {"preset": "catboost", "min_samples_leaf": 5},
            "binary",
            "'min_samples_leaf' does not apply",
        ),
        (BOOSTING, {"growth": "oblivious", "max_depth": 30}, "binary", "'max_depth' is at most"),
        (BOOSTING, {"monotone_constraints": {"agee": 1}}, "binary", "Did you mean 'age'"),
        (BOOSTING, {"monotone_constraints": {"plan": 1}}, "binary", "no order"),
        (BOOSTING, {"monotone_constraints": {"age": 1}}, "multiclass", "'monotone_constraints' applies only"),
    ],
)
def test_invalid_parameter_is_rejected_by_name(algorithm, params, task, message):
    with pytest.raises(InvalidParameterError, match=message):
        resolve(algorithm, params, SCHEMAS[task], 100)


def test_a_preset_only_picks_defaults():
    def resolve_boosting(**params):
        return resolve(BOOSTING, params, SCHEMAS["binary"], 1000).params

    assert (
        resolve_boosting(preset="xgboost").learning_rate,
        resolve_boosting(preset="xgboost").max_depth,
    ) == (0.3, 6)
    assert resolve_boosting(preset="xgboost", max_depth=None).max_depth is None
    assert resolve_boosting(preset="lightgbm", growth="oblivious").min_samples_leaf == 1
    explicit = resolve_boosting(preset="catboost").model_dump(exclude={"preset"})
    assert resolve_boosting(**explicit).model_dump(exclude={"preset"}) == explicit


def test_forest_max_features_defaults_to_sqrt_for_classification_and_a_third_for_regression():
    assert resolve("random_forest", {}, SCHEMAS["binary"], 9).params.max_features == "sqrt"
    assert resolve("extra_trees", {}, SCHEMAS["regression"], 9).params.max_features == 1 / 3


def test_meta_model_has_one_feature_per_member_output():
    def resolve_stacking(count):
        final = {"algorithm": "random_forest", "params": {"max_features": count}}
        return resolve("stacking", {"final_estimator": final}, SCHEMAS["regression"], 100).params

    assert resolve_stacking(4).final_estimator.params["max_features"] == 4
    with pytest.raises(InvalidParameterError, match="only 4 features"):
        resolve_stacking(5)


def test_loss_or_criterion_implies_the_task():
    assert infer_task(BOOSTING, {"loss": "poisson"}) == "regression"
    assert infer_task("random_forest", {"criterion": "entropy"}) == "classification"
    assert infer_task(BOOSTING, {"loss": ["nonsense"]}) is None


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_every_parameter_is_described(learner):
    assert all(item.get("description") for item in learner.params.model_json_schema()["properties"].values())


def test_validation_fraction_is_rejected_with_a_validation_dataset_and_params_still_replay():
    data, eval_set = make_mixed_data("regression"), make_mixed_data("regression", seed=1)
    with pytest.raises(InvalidParameterError, match="'validation_fraction' does not apply"):
        fit_boosting(data, {"early_stopping_set": eval_set}, validation_fraction=0.3)
    result = fit_with_details(
        resolve(BOOSTING, {}, data.schema, len(data)), data, Context(early_stopping_set=eval_set)
    )
    replayed = fit_boosting(data, {"early_stopping_set": eval_set}, **result.params.model_dump())
    assert len(replayed.estimators) == len(result.ensemble.estimators)
