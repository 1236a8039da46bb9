"""Small XGBoost and LightGBM models, and rows that lie on their thresholds."""

import lightgbm
import numpy as np
import pandas as pd
import xgboost

from engine.inference.predictor import Predictor

FRUITS = [f"fruit {k}" for k in range(40)]


def make_table(seed=0, n=400, missing=True):
    """Return a frame and a signal. It has one-decimal numbers, many zeros, and text and integer categories."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": random.normal(size=n).round(1),
            "fruit": pd.Categorical(random.choice(FRUITS, n), FRUITS),
            "b": random.normal(size=n) * (random.random(n) < 0.7),
            "shop": pd.Categorical(random.choice([70, -2, 5], n), [-2, 5, 70]),
        }
    )
    signal = frame.a + np.sin(frame.fruit.cat.codes) + (frame.b == 0) - frame.b / 2 + (frame.shop == 5)
    return frame.mask(random.random(frame.shape) < 0.1 * missing), signal.to_numpy() / 2


def make_target(target_type, signal):
    return {
        "number": signal,
        "positive": np.exp(signal / 2),
        "binary": signal > 0.3,
        "classes": np.digitize(signal, [0, 0.7]),
    }[target_type].astype(float)


def encode_frame(frame):
    """Return `frame` as a float matrix, with categories as codes."""
    coded = frame.apply(
        lambda column: column.cat.codes.replace(-1, np.nan) if column.dtype == "category" else column
    )
    return coded.to_numpy(float)


def make_boundary_rows(thresholds):
    """Return test rows whose numbers are often a threshold, or adjacent to one in float64 or float32."""
    frame, random = make_table(seed=1, n=1500)[0], np.random.default_rng(2)
    values = np.append([value for value in thresholds if abs(value) < 1e30], [0, 1e-36, -1e-36])
    single = values.astype(np.float32)
    near = [
        values,
        single,
        *(np.nextafter(x, x.dtype.type(side)) for x in (values, single) for side in (-np.inf, np.inf)),
    ]
    for name in "ab":
        frame[name] = np.where(
            random.random(len(frame)) < 0.6, random.choice(np.concatenate(near), len(frame)), frame[name]
        )
    return frame


def list_thresholds(model):
    return np.concatenate(
        [tree.splits["threshold"] for estimator in model.ensemble.estimators for tree in estimator.body]
    )


def predict(model, rows):
    """Return the predictions in the shape that XGBoost and LightGBM use."""
    outputs = Predictor(model.ensemble, len(model.schema.columns)).predict(np.asarray(rows, float))
    return outputs if model.ensemble.link == "softmax" else outputs[:, -1]


def train_xgboost(rows, y, rounds=6, matrix=(), **params):
    data = xgboost.DMatrix(rows, y, enable_categorical=True, **dict(matrix))
    return xgboost.train({"nthread": 1, "max_depth": 4} | params, data, rounds)


def train_lightgbm(rows, y, rounds=6, dataset=(), **params):
    defaults = {
        "num_threads": 1,
        "verbose": -1,
        "min_data_in_leaf": 3,
        "min_data_per_group": 3,
        "cat_smooth": 1,
    }
    return lightgbm.train(defaults | params, lightgbm.Dataset(rows, y, **dict(dataset)), rounds)


def save_model(booster, file_format="json"):
    if isinstance(booster, lightgbm.Booster):
        return booster.model_to_string().encode()
    return bytes(booster.save_raw(file_format))
