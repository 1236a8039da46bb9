"""Parameters named by a path, such as estimator.params.max_depth or estimators.linear.params.reg_lambda."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from engine.errors import InvalidParameterError, suggest_name
from engine.learners.registry import LEARNERS

ABSENT: Any = object()
MAX_SEGMENTS = 16


def get_path_value(params: Any, path: str, resolved: Any) -> Any:
    """Return the value at `path`, or ABSENT if `params` do not set it. `resolved` supplies the members' names."""
    for part in path.split("."):
        key = _resolve_key(part, resolved)
        params, resolved = _get_child(params, key), _get_child(resolved, key)
    return params


def set_path_value(algorithm: str, params: Mapping[str, Any], path: str, value: Any, resolved: Any) -> Any:
    """Return a copy of `params` with `value` at `path`. Missing containers on the path take their defaults."""
    parts = path.split(".")
    if len(parts) > MAX_SEGMENTS:
        raise InvalidParameterError(f"A path has at most {MAX_SEGMENTS} parts.")
    return _set_nested(algorithm, params, parts, value, resolved)


def _set_nested(algorithm: str, node: Any, parts: list[str], value: Any, resolved: Any) -> Any:
    if not parts:
        return value
    key = _resolve_key(parts[0], resolved if isinstance(resolved, list) else node)
    if isinstance(node, list) and _get_child(node, key) is ABSENT:
        names = [member["name"] for member in resolved or () if isinstance(member, dict)]
        advice = suggest_name(parts[0], names) if names else f"Count from 0 to {len(node) - 1}."
        raise InvalidParameterError(f"There is no member '{parts[0]:.80}'. {advice}")
    if not isinstance(node, list | dict):
        raise InvalidParameterError(f"The parameter before '{parts[0]:.80}' has no parts.")
    child = _get_child(node, key)
    if isinstance(node, dict) and "algorithm" in node:
        if key not in ("algorithm", "params", "name"):
            raise InvalidParameterError(f"A method's parameters lie under 'params': write params.{key:.80}.")
        algorithm = str(node["algorithm"])
    if child is ABSENT or child is None:
        child = _get_default(algorithm, parts[0], resolved)
    copy: Any = node.copy()
    copy[key] = _set_nested(algorithm, child, parts[1:], value, _get_child(resolved, key, None))
    return copy


def _get_default(algorithm: str, name: str, resolved: Any) -> Any:
    if algorithm == "voting" and name == "weights":
        return [1.0] * len(_get_child(resolved, "estimators", ()))
    field = LEARNERS[algorithm].params.model_fields.get(name) if algorithm in LEARNERS else None
    return {} if field is None or field.default is None else to_jsonable_python(field.default, fallback=vars)


def _resolve_key(part: str, node: Any) -> int | str:
    """Return the key for `part` in `node`. A list item is addressed by its index or its name."""
    if not isinstance(node, list):
        return part
    names = [_get_child(item, "name") for item in node]
    return names.index(part) if part in names else int(part) if part.isdecimal() and len(part) < 9 else part


def _get_child(node: Any, key: int | str, default: Any = ABSENT) -> Any:
    if isinstance(node, list):
        key = _resolve_key(str(key), node)
        return node[key] if isinstance(key, int) and key < len(node) else default
    return node.get(key, default) if isinstance(node, dict) else default
