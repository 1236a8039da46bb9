"""Error messages for invalid parameters, including those named as in another library."""

import json
from typing import Any

from pydantic import ValidationError

from engine.errors import suggest_name

NAME_ALIASES = {
    "n_estimators": "num_boost_round num_iterations num_round num_trees n_trees iterations max_iter ntree",
    "learning_rate": "eta shrinkage shrinkage_rate",
    "max_depth": "depth",
    "max_leaves": "num_leaves max_leaf_nodes max_num_nodes",
    "min_samples_leaf": "min_child_samples min_data_in_leaf min_data min_examples nodesize",
    "min_child_weight": "min_sum_hessian_in_leaf min_hessian",
    "reg_lambda": "lambda lambda_l2 l2_leaf_reg l2_regularization C alpha",
    "reg_alpha": "alpha lambda_l1 l1_regularization",
    "gamma": "min_split_loss min_split_gain min_gain_to_split",
    "subsample": "bagging_fraction bagging_freq subsample_freq max_samples",
    "max_samples": "subsample",
    "sampling": "data_sample_strategy sampling_method bootstrap_type boosting boosting_type",
    "colsample_bytree": "feature_fraction sub_feature",
    "colsample_bynode": "feature_fraction_bynode colsample_bylevel rsm max_features",
    "max_features": "mtry num_candidate_attributes colsample_bynode",
    "max_bins": "max_bin border_count",
    "growth": "grow_policy growing_strategy",
    "loss": "objective loss_function",
    "quantiles": "quantile quantile_alpha alpha",
    "huber_quantile": "alpha",
    "tweedie_power": "tweedie_variance_power variance_power",
    "random_thresholds": "extra_trees splitter",
    "monotone_constraints": "monotonic_cst monotone_constraint",
    "early_stopping_rounds": "early_stopping early_stopping_round n_iter_no_change od_wait",
    "validation_fraction": "validation_ratio",
    "category_smoothing": "cat_smooth cat_l2",
    "target_statistics_above": "one_hot_max_size",
    "max_combination_size": "max_ctr_complexity",
    "bundle_features": "enable_bundle",
    "ccp_alpha": "cp",
    "estimator": "base_estimator",
    "folds": "cv",
    "n_neighbors": "k",
}
JOB_ALIASES = {
    "the job's field 'seed'": "random_state random_seed seed",
    "the job's field 'class_weight'": "class_weight class_weights scale_pos_weight is_unbalance auto_class_weights",
    "the job's field 'weight'": "sample_weight",
    "the job's field 'categorical'": "cat_features categorical_feature categorical_features enable_categorical",
    "the job's field 'validation'": "oob_score eval_set",
    "the job's field 'task'": "num_class",
    "the setting TREEVOTE_THREADS": "n_jobs nthread num_threads thread_count",
}
VALUE_ALIASES = {
    "squared_error": "mse l2 ls rmse regression reg:squarederror friedman_mse",
    "absolute_error": "mae l1 lad regression_l1 reg:absoluteerror",
    "quantile": "reg:quantileerror multiquantile",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie",
    "log_loss": "logloss binary multiclass deviance binary:logistic multi:softprob multi:softmax",
    "lambdarank": "rank:ndcg rank:pairwise lambdamart",
    "entropy": "log_loss",
    "leafwise": "lossguide",
    "oblivious": "symmetrictree",
}
CONTAINERS = ("estimator", "estimators", "final_estimator", "weights", "quantiles", "monotone_constraints")
LIBRARIES = ("xgboost", "lightgbm", "catboost")
TYPE_DESCRIPTIONS = {
    "model_type": 'an object such as {"algorithm": "decision_tree", "params": {}}',
    "dict_type": "an object, keyed by name",
    "list_type": "a list",
}


def explain_unknown_algorithm(algorithm: str, known: list[str]) -> str:
    advice = suggest_name(algorithm, known)
    if algorithm.lower() in LIBRARIES:
        advice = f'Use gradient_boosting with the params {{"preset": "{algorithm.lower()}"}}.'
    return f"There is no algorithm '{algorithm:.80}'. {advice}"


def explain_invalid_params(error: ValidationError, algorithm: str, known: list[str]) -> str:
    problems = error.errors()
    first = next((problem for problem in problems if problem["type"] == "extra_forbidden"), problems[0])
    name = str(first["loc"][0]) if first["loc"] else "params"
    if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
        return f"'{name}' is not a parameter of {algorithm}. {_format_name_advice(name, known)}"
    if first["type"] in ("extra_forbidden", "missing"):
        defect = "lacks the" if first["type"] == "missing" else "has the unknown"
        return f"The parameter '{name}' {defect} field '{first['loc'][-1]}'."
    # A union reports once for each of its types.
    expected = dict.fromkeys(
        TYPE_DESCRIPTIONS.get(p["type"], p["msg"].removeprefix("Input should be "))
        for p in problems
        if p["loc"][:1] == first["loc"][:1]
    )
    value = json.dumps(first["input"], default=str, ensure_ascii=False)
    verb = "hold" if first["loc"][1:] and name in CONTAINERS else "be"
    advice = _format_value_advice(name, first["input"], ", or ".join(expected))
    return f"The parameter '{name}' cannot {verb} {value:.80}. {advice}"


def _format_value_advice(name: str, value: Any, expected: str) -> str:
    for canonical, aliases in VALUE_ALIASES.items():
        if f"'{canonical}'" in expected and str(value).lower() in [canonical, *aliases.split()]:
            return f"Here it is '{canonical}'."
    if name in ("max_depth", "max_leaves") and value in (0, -1):
        return "For no limit, give null."
    return f"Expected: {expected}."


def _format_name_advice(name: str, known: list[str]) -> str:
    matches = [f"'{field}'" for field in known if name in NAME_ALIASES.get(field, "").split()]
    matches = matches or [location for location, aliases in JOB_ALIASES.items() if name in aliases.split()]
    return f"Here it is {' or '.join(matches)}." if matches else suggest_name(name, known)
