"""A model's output tensors, and the inference response that holds them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from engine.arrays import Array
from engine.model.ensemble import Model
from engine.model.schema import Label
from service.core.errors import InvalidInputError, suggest_similar_name
from service.predictions.batch import PredictionBatch, get_regression_values
from service.predictions.columns import render_votes
from service.predictions.plan import PredictionPlan
from service.predictions.responses import JSON_TYPE, Headers
from service.predictions.v2.requests import InferRequest
from service.predictions.v2.tensors import DTYPES, to_tensor_bytes
from service.tables.formatting import format_label

JSON_LENGTH = b"inference-header-content-length"
INT64 = range(-(2**63), 2**63)


class OutputTensorSpec(NamedTuple):
    name: str
    datatype: str
    row_shape: tuple[int, ...] = ()
    is_binary: bool = False


def list_outputs(model: Model) -> list[OutputTensorSpec]:
    """Return the model's output tensors. The last, `votes`, is sent only on request."""
    classes, width = model.schema.classes, model.ensemble.n_outputs
    outputs = [OutputTensorSpec("prediction", _get_label_datatype(classes) if classes else "FP64")]
    if classes or model.ensemble.quantiles:
        outputs.append(OutputTensorSpec("probabilities" if classes else "quantiles", "FP64", (width,)))
    return [*outputs, OutputTensorSpec("votes", "BYTES")]


def select_outputs(model: Model, request: InferRequest) -> list[OutputTensorSpec]:
    available = list_outputs(model)
    all_binary = bool(request.parameters and request.parameters.binary_data_output)
    if not request.outputs:
        return [OutputTensorSpec(*output[:3], all_binary) for output in available[:-1]]
    by_name, selected = {output.name: output for output in available}, {}
    for requested in request.outputs:
        if requested.name not in by_name:
            raise InvalidInputError(
                f"The model has no output {requested.name!r}. {suggest_similar_name(requested.name, by_name)}"
            )
        if requested.parameters and requested.parameters.classification:
            raise InvalidInputError(
                "The classification extension is not offered. Ask for `prediction` instead."
            )
        is_binary = requested.parameters.binary_data if requested.parameters else None
        selected[requested.name] = OutputTensorSpec(
            *by_name[requested.name][:3], all_binary if is_binary is None else is_binary
        )
    return list(selected.values())


def get_output_cells(
    plan: PredictionPlan, output: OutputTensorSpec, batch: PredictionBatch
) -> Array | list[bytes]:
    """Return the flattened values of `output` for one chunk."""
    model = plan.loaded_model.model
    if output.name == "votes":
        return render_votes(plan, batch)
    if output.name != "prediction":
        return batch.outputs.ravel()
    if not model.schema.classes:
        return get_regression_values(model.ensemble, batch)
    predicted = model.decision_rule.predict_classes(batch.outputs)
    if output.datatype == "BYTES":
        texts = [format_label(label).encode() for label in model.schema.classes]
        return list(map(texts.__getitem__, predicted.tolist()))
    labels: Array = np.array(model.schema.classes, DTYPES[output.datatype])[predicted]
    return labels


def serialize_cells(output: OutputTensorSpec, cells: Array | list[bytes]) -> bytes:
    """Serialize `cells` as binary, or as JSON values without the enclosing brackets."""
    if output.is_binary:
        return to_tensor_bytes(cells)
    values = list(map(bytes.decode, cells)) if isinstance(cells, list) else cells
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def assemble_response(
    plan: PredictionPlan,
    request: InferRequest,
    n_rows: int,
    chunks: dict[OutputTensorSpec, list[bytes]],
    warnings: list[dict[str, Any]],
) -> tuple[Headers, bytes]:
    tensors, binary = [], []
    for output, parts in chunks.items():
        tensor: dict[str, Any] = {"name": output.name, "datatype": output.datatype}
        tensor["shape"] = [n_rows, *output.row_shape]
        if output.is_binary:
            tensor["parameters"] = {"binary_data_size": sum(map(len, parts))}
            binary += parts
        else:
            tensor["data"] = orjson.Fragment(b"[%b]" % b",".join(parts))
        tensors.append(tensor)
    response = {
        "model_name": plan.loaded_model.name,
        "model_version": str(plan.loaded_model.version),
        "outputs": tensors,
    }
    extras: dict[str, Any] = {} if request.id is None else {"id": request.id}
    if warnings:
        # A parameter's value can only be text, a number or a boolean.
        extras["parameters"] = {"warnings": orjson.dumps(warnings).decode()}
    head = orjson.dumps(response | extras)
    if not binary:
        return [JSON_TYPE], head
    headers = [(b"content-type", b"application/octet-stream"), (JSON_LENGTH, b"%d" % len(head))]
    return headers, b"".join([head, *binary])


def _get_label_datatype(classes: Sequence[Label]) -> str:
    types = set(map(type, classes))
    if types == {bool}:
        return "BOOL"
    if types == {int}:
        return "INT64" if all(label in INT64 for label in classes) else "BYTES"
    return "FP64" if types <= {int, float} else "BYTES"
