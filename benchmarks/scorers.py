"""Prediction timings of the reference libraries, each on one thread and on its fastest input format."""

from collections.abc import Callable
from functools import partial

import catboost
import lightgbm
import numpy as np
import onnx
import onnxruntime
import xgboost
import ydf
from onnx import helper, numpy_helper

from benchmarks.harness import time_call
from engine.data.training_set import TrainingSet
from engine.formats.onnx.export import write_onnx
from engine.model.ensemble import Model

onnxruntime.disable_telemetry_events()
ydf.verbose(0)


def list_category_columns(data: TrainingSet) -> list[int]:
    return [j for j, column in enumerate(data.schema.columns) if column.kind == "category"]


def train_lightgbm(data: TrainingSet, rounds: int, **params: object) -> lightgbm.Booster:
    rows = lightgbm.Dataset(data.values, data.target, categorical_feature=list_category_columns(data))
    return lightgbm.train({"objective": "binary", "verbose": -1} | params, rows, rounds)


def train_xgboost(data: TrainingSet, rounds: int, **params: object) -> xgboost.Booster:
    types = ["c" if column.kind == "category" else "q" for column in data.schema.columns]
    rows = xgboost.DMatrix(data.values, data.target, feature_types=types, enable_categorical=True)
    return xgboost.train({"objective": "binary:logistic", "max_depth": 0} | params, rows, rounds)


def train_ydf(learner: type, data: TrainingSet, **params: object) -> ydf.GenericModel:
    return learner(label="y", **params).train(_to_ydf_columns(data) | {"y": data.target.astype(int)})


def _to_ydf_columns(data: TrainingSet) -> dict[str, np.ndarray]:
    categories = list_category_columns(data)
    return {
        f"x{j}": b"code " + column.astype(bytes)
        if j in categories
        else np.ascontiguousarray(column, np.float32)
        for j, column in enumerate(data.values.T)
    }


def time_lightgbm(booster: lightgbm.Booster, data: TrainingSet) -> float:
    return time_call(lambda: booster.predict(data.values, num_threads=1))[0]


def time_xgboost(booster: xgboost.Booster, data: TrainingSet) -> float:
    booster.set_param("nthread", 1)
    rows = data.values.astype(np.float32)
    return time_call(lambda: booster.inplace_predict(rows))[0]


def time_ydf(model: ydf.GenericModel, data: TrainingSet) -> float:
    """Return the faster of `predict` and YDF's own benchmark, which leaves out reading the columns."""
    columns = _to_ydf_columns(data)
    builtin = model.benchmark(columns, benchmark_duration=0.5, warmup_duration=0.1, num_threads=1)
    return min(
        builtin.duration_per_example * len(data), time_call(lambda: model.predict(columns, num_threads=1))[0]
    )


def time_catboost(model: catboost.CatBoost, data: TrainingSet) -> float:
    """Time the prediction of raw scores."""
    rows = catboost.Pool(np.asfortranarray(data.values, np.float32))
    return time_call(lambda: model.predict(rows, prediction_type="RawFormulaVal", thread_count=1))[0]


def build_onnx_calls(model: Model) -> list[tuple[type, Callable[[np.ndarray], object]]]:
    """Return calls of only the export's TreeEnsemble, with no base and no link, in float32 and in float64."""
    (node,) = (
        node for node in onnx.load_from_string(write_onnx(model)).graph.node if node.op_type == "TreeEnsemble"
    )
    options, calls = onnxruntime.SessionOptions(), []
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    source = node.input[0]
    for precision in (np.float64, np.float32):
        for attribute in node.attribute:
            if attribute.name in ("nodes_splits", "leaf_weights", "membership_values"):
                with np.errstate(over="ignore"):
                    attribute.t.CopyFrom(
                        numpy_helper.from_array(numpy_helper.to_array(attribute.t).astype(precision))
                    )
        dtype = helper.np_dtype_to_tensor_dtype(np.dtype(precision))
        endpoints = (
            [helper.make_tensor_value_info(name, dtype, [None, None])] for name in (source, node.output[0])
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
        trees_only = helper.make_model(
            helper.make_graph([node], "trees", *endpoints), opset_imports=opsets, ir_version=10
        )
        session = onnxruntime.InferenceSession(trees_only.SerializeToString(), options)
        calls.append((precision, lambda rows, session=session: session.run(None, {source: rows})))
    return calls


def time_onnx(model: Model, data: TrainingSet) -> float:
    return min(
        time_call(partial(call, data.values.astype(dtype)))[0] for dtype, call in build_onnx_calls(model)
    )
