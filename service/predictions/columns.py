"""Predictions as flat Arrow columns, for file responses and scored datasets."""

from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from engine.arrays import Array
from engine.model.ensemble import Model
from engine.model.schema import Label
from service.predictions.batch import PredictionBatch, get_regression_values
from service.predictions.plan import PredictionPlan, validate_keep_names
from service.predictions.row_templates import render_class_sets
from service.tables.formatting import format_label


def build_prediction_table(plan: PredictionPlan, batch: PredictionBatch) -> pa.Table:
    """Return `batch` as a table, with votes and class sets as JSON text. Passthrough columns must be Arrow."""
    model = plan.loaded_model.model
    keys = _list_output_keys(model)
    columns = {"prediction": _build_prediction_column(model, batch)}
    if model.schema.classes or model.ensemble.quantiles:
        stem = "probability" if model.schema.classes else "quantile"
        columns |= _split_columns([f"{stem}_{key}" for key in keys], batch.outputs)
    if batch.interval is not None and model.schema.classes:
        columns["classes"] = pa.array(render_class_sets(model, batch.interval), pa.string())
    elif batch.interval is not None:
        columns |= _split_columns(["interval_low", "interval_high"], batch.interval)
    if batch.votes is not None:
        columns["votes"] = pa.array(render_votes(plan, batch), pa.string())

    names, arrays = list(columns), list(columns.values())
    if (shap := batch.contributions) is not None:
        # Lists rather than a dict, since two column names with a class suffix may be equal.
        suffixes = [f"_{key}" for key in keys] if shap.base.shape[1] > 1 else [""]
        stems = ["base", *(f"contribution_{column.name}" for column in model.schema.columns)]
        names += [stem + suffix for stem in stems for suffix in suffixes]
        cells = np.concatenate([shap.base[:, None], shap.features], axis=1)
        arrays += map(pa.array, cells.reshape(len(cells), len(stems) * len(suffixes)).T.copy())
    passthrough = batch.passthrough or {}
    validate_keep_names(passthrough, names)
    return pa.table([*passthrough.values(), *arrays], [*passthrough, *names])


def _build_prediction_column(model: Model, batch: PredictionBatch) -> pa.Array:
    if not model.schema.classes:
        return pa.array(get_regression_values(model.ensemble, batch))
    return _get_label_array(*model.schema.classes).take(
        pa.array(model.decision_rule.predict_classes(batch.outputs))
    )


def render_votes(plan: PredictionPlan, batch: PredictionBatch) -> list[bytes]:
    """Return each row's votes as JSON."""
    return bytes(plan.votes_template.render_rows(batch)).split(b"\n") if len(batch) else []


def to_arrow_array(cells: list[Any]) -> pa.Array:
    """Convert JSON values to an array of their common type, or to text if they have none."""
    if not any(isinstance(cell, list | dict) for cell in cells):
        try:
            return pa.array(cells)
        except pa.ArrowException, OverflowError:
            pass
    return pa.array(
        [c if c is None or isinstance(c, str) else msgspec.json.encode(c) for c in cells], pa.string()
    )


@lru_cache(maxsize=64, typed=True)
def _get_label_array(*classes: Label) -> pa.Array:
    """Return `classes` as an array. As separate arguments, 1, 1.0 and True are distinct cache keys."""
    return to_arrow_array(list(classes))


def _list_output_keys(model: Model) -> list[str]:
    return list(map(format_label, model.schema.classes or model.ensemble.quantiles))


def _split_columns(names: list[str], cells: Array) -> dict[str, pa.Array]:
    return dict(zip(names, map(pa.array, cells.T.copy()), strict=True))
