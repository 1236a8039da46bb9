"""Model references: `name:3`, `name@alias`, or `name` for its alias `live`."""

import re
from typing import NamedTuple

from service.core.errors import InvalidInputError

LIVE = "live"
LATEST = "latest"
REFERENCE_PATTERN = re.compile(r"(?P<name>[^:@]+)(?::(?P<version>[0-9]{1,9})|@(?P<alias>[^:@]+))?")


class ModelReference(NamedTuple):
    name: str
    version: int | None
    alias: str | None


def parse_reference(text: str) -> ModelReference:
    match = REFERENCE_PATTERN.fullmatch(text)
    if match is None:
        raise InvalidInputError(f"{text[:200]!r} is not a model reference. Write name, name:3 or name@alias.")
    if match["version"]:
        return ModelReference(match["name"], int(match["version"]), None)
    return ModelReference(match["name"], None, match["alias"] or LIVE)


def build_reference(name: str, version: str | None = None) -> str:
    """Combine V2's path parameters. `name` may be any reference, and `version` is a number or an alias."""
    if version is None:
        return name
    return f"{name}:{version}" if version.isdigit() else f"{name}@{version}"
