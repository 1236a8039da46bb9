"""One interface for Treevote and the reference libraries.

A contender takes the training rows and does whatever is not to be timed, such as building a data frame.
It returns the call to time, which trains from those rows, binning included, and returns a predictor.
"""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from engine.data.training_set import TrainingSet
from engine.inference.predictor import Predictor
from engine.learners.context import Context
from engine.learners.registry import fit, resolve
from engine.model.ensemble import Ensemble

Predict = Callable[[TrainingSet], np.ndarray]
Contender = Callable[[TrainingSet, int], Callable[[], Predict]]


def wrap_treevote(
    algorithm: str, seed: int = 0, on_model: Callable[[Ensemble], None] = lambda model: None, **params: Any
) -> Contender:
    def prepare(data: TrainingSet, threads: int) -> Callable[[], Predict]:
        def train() -> Predict:
            ensemble = fit(resolve(algorithm, params, data.schema, len(data)), data, Context(seed, threads))
            on_model(ensemble)
            return lambda test: Predictor(ensemble, test.values.shape[1]).predict(test.values, test.offset)

        return train

    return prepare


def wrap_lightgbm(n_rounds: int = 100, **params: Any) -> Contender:
    import lightgbm as library

    def prepare(data: TrainingSet, threads: int) -> Callable[[], Predict]:
        objective = {0: "regression", 2: "binary"}.get(data.n_classes, "multiclass")
        settings = {"objective": objective, "num_threads": threads, "verbose": -1} | params
        settings |= {"num_class": data.n_classes} if data.n_classes > 2 else {}
        extras = {"init_score": data.offset, "categorical_feature": _list_category_columns(data)}
        if data.schema.task == "ranking":
            extras["group"] = np.unique(data.groups, return_counts=True)[1]

        def train() -> Predict:
            model = library.train(settings, library.Dataset(data.values, data.target, **extras), n_rounds)
            return lambda test: _expand_binary(model.predict(test.values) * _get_exposure(test), test)

        return train

    return prepare


def wrap_xgboost(n_rounds: int = 100, **params: Any) -> Contender:
    import xgboost as library

    def prepare(data: TrainingSet, threads: int) -> Callable[[], Predict]:
        objective = {0: "reg:squarederror", 2: "binary:logistic"}.get(data.n_classes, "multi:softprob")
        settings = {"objective": objective, "nthread": threads} | params
        settings |= {"num_class": data.n_classes} if data.n_classes > 2 else {}
        types = ["c" if column.categories else "q" for column in data.schema.columns]
        options = {"feature_types": types, "enable_categorical": True, "nthread": threads}

        def train() -> Predict:
            model = library.train(
                settings, library.QuantileDMatrix(data.values, data.target, **options), n_rounds
            )
            return lambda test: _expand_binary(model.predict(library.DMatrix(test.values, **options)), test)

        return train

    return prepare


def wrap_catboost(**params: Any) -> Contender:
    import catboost as library

    def prepare(data: TrainingSet, threads: int) -> Callable[[], Predict]:
        model_class = library.CatBoostClassifier if data.n_classes else library.CatBoostRegressor
        options = {
            "cat_features": _list_category_columns(data),
            "thread_count": threads,
            "allow_writing_files": False,
        }
        frame = _to_frame(data, int)

        def train() -> Predict:
            model = model_class(verbose=0, **options, **params).fit(frame, data.target)
            return lambda test: _predict_outputs(model, _to_frame(test, int), test)

        return train

    return prepare


def wrap_sklearn(make: Callable[[bool, int], Any], *, fill_missing: bool = False) -> Contender:
    """Wrap `make(is_classification, threads)`. Categories are passed as integer codes."""

    def prepare(data: TrainingSet, threads: int) -> Callable[[], Predict]:
        medians = np.nanmedian(data.values, axis=0)

        def get_values(rows: TrainingSet) -> np.ndarray:
            return np.where(np.isnan(rows.values), medians, rows.values) if fill_missing else rows.values

        matrix, target = get_values(data), data.target.astype(int) if data.n_classes else data.target

        pools = ThreadpoolController()

        def train() -> Predict:
            with pools.limit(limits=threads):
                model = make(data.n_classes > 0, threads).fit(matrix, target)
            return lambda test: _predict_outputs(model, get_values(test), test)

        return train

    return prepare


def wrap_ydf_forest(n_trees: int) -> Contender:
    """Wrap an unpruned YDF forest that samples as many features per split as Treevote."""
    import ydf

    logging.getLogger("absl").setLevel(logging.ERROR)

    def prepare(data: TrainingSet, threads: int) -> Callable[[], Predict]:
        ydf.verbose(0)
        n_features = data.values.shape[1]
        learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if data.n_classes else ydf.Task.REGRESSION,
            num_trees=n_trees,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=max(1, int(n_features**0.5) if data.n_classes else n_features // 3),
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=threads,
        )
        frame = _to_frame(data, str).assign(y=data.target.astype(int) if data.n_classes else data.target)

        def train() -> Predict:
            model = learner.train(frame)

            def predict(test: TrainingSet) -> np.ndarray:
                outputs = _expand_binary(model.predict(_to_frame(test, str)), test)
                return _align_classes(outputs, model.label_classes(), test) if test.n_classes else outputs

            return predict

        return train

    return prepare


def _list_category_columns(data: TrainingSet) -> list[int]:
    return [index for index, column in enumerate(data.schema.columns) if column.categories]


def _to_frame(data: TrainingSet, category_type: type) -> pd.DataFrame:
    frame = pd.DataFrame(data.values).add_prefix("x")
    for name in frame.columns[_list_category_columns(data)]:
        frame[name] = frame[name].fillna(-1).astype(int).astype(category_type)
    return frame


def _get_exposure(test: TrainingSet) -> np.ndarray | float:
    return 1.0 if test.offset is None else np.exp(test.offset)


def _expand_binary(outputs: np.ndarray, test: TrainingSet) -> np.ndarray:
    return np.column_stack([1 - outputs, outputs]) if test.n_classes == 2 else outputs


def _align_classes(probabilities: np.ndarray, classes: Any, test: TrainingSet) -> np.ndarray:
    outputs = np.zeros((len(test), test.n_classes))
    outputs[:, np.array(classes, float).astype(int)] = probabilities
    return outputs


def _predict_outputs(model: Any, values: Any, test: TrainingSet) -> np.ndarray:
    return (
        _align_classes(model.predict_proba(values), model.classes_, test)
        if test.n_classes
        else model.predict(values)
    )
