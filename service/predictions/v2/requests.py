"""Decoding of an inference request into encoded rows."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from service.core.errors import InvalidInputError
from service.encoding.bodies import decode_json
from service.encoding.encoder import EncodedRows, FeatureEncoder
from service.encoding.matrices import pack_numbers
from service.predictions.v2.tensors import Cells, InputTensor, read_tensors


class OutputParameters(msgspec.Struct):
    binary_data: bool | None = None
    classification: int = 0


class RequestedOutput(msgspec.Struct):
    name: str
    parameters: OutputParameters | None = None


class RequestParameters(msgspec.Struct):
    binary_data_output: bool = False


class InferRequest(msgspec.Struct):
    inputs: list[InputTensor]
    id: str | None = None
    outputs: list[RequestedOutput] | None = None
    parameters: RequestParameters | None = None


DECODER = msgspec.json.Decoder(InferRequest)


def split_request(body: bytes, json_length: int | None) -> tuple[InferRequest, memoryview]:
    """Return the decoded JSON, and the binary tensor data that follows it."""
    content, end = memoryview(body), len(body) if json_length is None else json_length
    if end > len(body):
        raise InvalidInputError(
            f"Inference-Header-Content-Length is {end}, but the body has {len(body)} bytes."
        )
    advice = "Before binary tensors, give the JSON's length in Inference-Header-Content-Length."
    request = decode_json(DECODER, content[:end], "This is not an inference request: {}.".format, advice)
    return request, content[end:]


def encode_request(encoder: FeatureEncoder, request: InferRequest, binary: memoryview) -> EncodedRows:
    tensors = read_tensors(request.inputs, binary)
    # A single input with an unknown name or several columns is the whole feature matrix.
    if len(tensors) == 1 and (request.inputs[0].name not in encoder.names or request.inputs[0].width > 1):
        return _encode_matrix(encoder, request.inputs[0], tensors[0])

    columns: dict[str, Cells] = {}
    for tensor, cells in zip(request.inputs, tensors, strict=True):
        if tensor.name in columns:
            raise InvalidInputError(f"Input {tensor.name!r} is given twice. Send it once.")
        if tensor.width != 1 or len(cells) != len(tensors[0]):
            raise InvalidInputError(
                f"Input {tensor.name!r} has the shape {tensor.shape}. Give each column one value for every "
                f"row: [{request.inputs[0].shape[0] if request.inputs[0].shape else 1}]."
            )
        columns[tensor.name] = cells
    if all(tensor.data is None for tensor in request.inputs):
        # NaN is a binary tensor's null, also in a column of category codes.
        arrays = {name: pa.array(cells, from_pandas=True) for name, cells in columns.items()}
        return encoder.encode_table(pa.record_batch(arrays))
    return encoder.encode_columns({name: _to_list(cells) for name, cells in columns.items()})


def _encode_matrix(encoder: FeatureEncoder, tensor: InputTensor, cells: Cells) -> EncodedRows:
    width = len(encoder.names)
    if other := next((column for column in encoder.columns if column.kind != "number"), None):
        if width == 1 == tensor.width:
            return encoder.encode_columns({other.name: _to_list(cells)})
        raise InvalidInputError(
            f"Column {other.name!r} is a {other.kind}, so this model cannot take one tensor of numbers. "
            "Send one input for each column, by name."
        )
    if tensor.width != width:
        raise InvalidInputError(
            f"Input {tensor.name!r} has the shape {tensor.shape}, but the model takes [rows, {width}], in the "
            "order of its metadata's inputs. Or send one input for each column, by name."
        )
    if isinstance(cells, np.ndarray):
        return encoder.encode_matrix(cells.astype(np.float64, copy=False).reshape(-1, width))
    if (numbers := pack_numbers([cells])) is None:
        return encoder.encode_columns({name: cells[n::width] for n, name in enumerate(encoder.names)})
    return encoder.encode_matrix(numbers.reshape(-1, width))


def _to_list(cells: Cells) -> list[Any]:
    return cells if isinstance(cells, list) else pa.array(cells, from_pandas=True).to_pylist()
