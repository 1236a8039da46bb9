"""Tensor serialization: as JSON, or as little-endian bytes after the JSON."""

import math
import struct
from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np

from engine.arrays import Array
from service.core.errors import InvalidInputError, suggest_similar_name

DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
}
DATATYPES = (*DTYPES, "BYTES")
LENGTH = struct.Struct("<I")

Size = Annotated[int, msgspec.Meta(ge=0, le=2**31)]
# Numbers from bytes, or JSON values.
Cells = Array | list[Any]


class InputParameters(msgspec.Struct):
    binary_data_size: Size | None = None


class InputTensor(msgspec.Struct):
    name: str
    shape: Annotated[list[Size], msgspec.Meta(max_length=2)]
    datatype: str
    data: list[Any] | None = None
    parameters: InputParameters | None = None

    @property
    def width(self) -> int:
        return self.shape[1] if len(self.shape) == 2 else 1


def read_tensors(inputs: Sequence[InputTensor], binary: memoryview) -> list[Cells]:
    """Return each input's flattened cells. `binary` holds the data of the binary inputs, in order."""
    tensors: list[Cells] = []
    for tensor in inputs:
        if tensor.datatype not in DATATYPES:
            hint = suggest_similar_name(tensor.datatype, DATATYPES)
            raise InvalidInputError(
                f"Input {tensor.name!r} has the unknown datatype {tensor.datatype!r}. {hint}"
            )
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is None:
            cells: Cells = _from_json(tensor)
        elif size > len(binary):
            raise InvalidInputError(
                f"Input {tensor.name!r} states {size} bytes, but only {len(binary)} are left after the JSON. "
                "Check `binary_data_size` and Inference-Header-Content-Length."
            )
        else:
            cells, binary = _from_bytes(tensor, binary[:size]), binary[size:]
        if len(cells) != math.prod(tensor.shape):
            raise InvalidInputError(
                f"Input {tensor.name!r} has {len(cells)} values, which does not fit its shape {tensor.shape}."
            )
        tensors.append(cells)
    if len(binary):
        raise InvalidInputError(f"{len(binary)} bytes follow the last tensor. Check each `binary_data_size`.")
    return tensors


def to_tensor_bytes(cells: Array | list[bytes]) -> bytes:
    if isinstance(cells, list):
        return b"".join(chain.from_iterable((LENGTH.pack(len(cell)), cell) for cell in cells))
    return cells.astype(cells.dtype.newbyteorder("<"), copy=False).tobytes()


def _from_json(tensor: InputTensor) -> list[Any]:
    data = tensor.data
    if data is None:
        raise InvalidInputError(
            f"Input {tensor.name!r} has neither `data` nor a `binary_data_size` parameter."
        )
    if not data or not isinstance(data[0], list):
        return data
    width = tensor.width
    for row, cells in enumerate(data):
        if not isinstance(cells, list) or len(cells) != width:
            raise InvalidInputError(
                f"Row {row} of input {tensor.name!r} does not fit its shape {tensor.shape}."
            )
    return list(chain.from_iterable(data))


def _from_bytes(tensor: InputTensor, content: memoryview) -> Cells:
    try:
        if tensor.datatype == "BYTES":
            return _decode_strings(content)
        numbers = np.frombuffer(content, DTYPES[tensor.datatype])
    except ValueError, struct.error:
        expected = "UTF-8 texts, each after its length" if tensor.datatype == "BYTES" else tensor.datatype
        raise InvalidInputError(
            f"The bytes of input {tensor.name!r} are not a complete sequence of {expected}."
        ) from None
    return numbers.astype(np.float32) if tensor.datatype == "FP16" else numbers


def _decode_strings(content: memoryview) -> list[str | None]:
    """Decode length-prefixed UTF-8 strings. A binary tensor has no null, so an empty string means null."""
    texts, stop = [], 0
    while stop < len(content):
        start = stop + LENGTH.size
        stop = start + LENGTH.unpack_from(content, stop)[0]
        texts.append(str(content[start:stop], "utf-8") or None)
    if stop > len(content):
        raise ValueError("the last string is truncated")
    return texts
