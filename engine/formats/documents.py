"""Serializes model objects as MessagePack. Reading creates only model classes, and validates their fields."""

import struct
from collections.abc import Callable
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, cast, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
from msgspec.msgpack import Ext

from engine.arrays import Array
from engine.errors import InvalidModelError
from engine.formats.packed_tree import pack_tree, unpack_tree
from engine.formats.stored_names import STORED_CLASSES
from engine.model.tree import Tree

TREE, ARRAY = 1, 2
CLASS_BY_STORED_NAME: dict[str, Any] = {
    stored.name: model_class for model_class, stored in STORED_CLASSES.items()
}
DTYPES = ("<f8", "<f4", "<i8", "<i4", "|b1", "<i2", "|i1", "<u8", "<u4", "<u2", "|u1")
# The index of the dtype in DTYPES, the number of axes, and two lengths; a vector's second length is 1.
ARRAY_HEADER = struct.Struct("<4I")


def write_document(part: object) -> bytes:
    return msgspec.msgpack.encode(_to_primitives(part), enc_hook=_encode_scalar)


def read_document[Part](data: memoryview, cls: type[Part]) -> Part:
    try:
        part: Part = _get_reader(cast(Any, cls))(msgspec.msgpack.decode(data, ext_hook=_decode_extension))
    except (ValueError, TypeError, IndexError, RecursionError, struct.error, msgspec.MsgspecError) as error:
        raise InvalidModelError(f"The model's data is damaged: {error}.") from error
    return part


def _encode_scalar(value: np.generic) -> Any:
    return value.tolist()


def _to_primitives(part: Any) -> Any:
    if isinstance(part, Tree):
        return Ext(TREE, pack_tree(part))
    if isinstance(part, np.ndarray):
        header = ARRAY_HEADER.pack(DTYPES.index(part.dtype.str), part.ndim, *(*part.shape, 1)[:2])
        return Ext(ARRAY, header + part.tobytes())
    if isinstance(part, tuple):
        return [_to_primitives(item) for item in part]
    if stored := STORED_CLASSES.get(type(part)):
        return {"type": stored.name} | {
            field: _to_primitives(getattr(part, name)) for field, name in stored.attributes.items()
        }
    return part


def _decode_extension(code: int, data: memoryview) -> Tree | Array:
    if code == TREE:
        return unpack_tree(data)
    if code != ARRAY:
        raise ValueError(f"extension {code} is unknown")
    dtype, n_axes, *lengths = ARRAY_HEADER.unpack_from(data)
    return np.frombuffer(data, DTYPES[dtype], offset=ARRAY_HEADER.size).reshape(lengths[:n_axes]).copy()


@cache
def _get_field_types(model_class: Any) -> dict[str, Any]:
    return get_type_hints(model_class)


@cache
def _get_reader(hint: Any) -> Callable[[Any], Any]:
    """Return a function that validates a decoded value against the annotation `hint`, and converts it."""
    options = get_args(hint) if get_origin(hint) is UnionType or NoneType in get_args(hint) else (hint,)
    if any(map(_is_part, options)):
        return partial(_read_part, {get_origin(option) or option: option for option in options})
    return partial(msgspec.convert, type=hint)


def _is_part(hint: Any) -> bool:
    inner = get_args(hint)
    return hint in (Tree, *STORED_CLASSES) or get_origin(hint) is np.ndarray or any(map(_is_part, inner))


def _read_part(options: dict[type, Any], value: Any) -> Any:
    """Convert `value`. `options` maps each class that the annotation allows to its annotation."""
    if isinstance(value, dict):
        model_class = CLASS_BY_STORED_NAME.get(value.pop("type", ""))
        if model_class in options:
            (name, attributes), hints = STORED_CLASSES[model_class], _get_field_types(model_class)
            if unknown := value.keys() - attributes.keys():
                raise ValueError(f"{name} has no field {unknown.pop()!r}")
            return model_class(
                **{attributes[key]: _get_reader(hints[attributes[key]])(item) for key, item in value.items()}
            )
    elif isinstance(value, list) and tuple in options:
        return tuple(map(_get_reader(get_args(options[tuple])[0]), value))
    elif type(value) in options:
        return value
    raise ValueError(f"expected {' or '.join(option.__name__ for option in options)}")
