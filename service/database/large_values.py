"""Values above MAX_VALUE_BYTES are stored in parts, and their column holds a reference to the parts.

`pg_dump` cannot write a row above 512 MB, and neither database accepts a value of 1 GB.
"""

from collections.abc import Buffer, Mapping
from typing import Any

import orjson
from sqlalchemy import Connection, insert, select

from service.database.connection import BINARY_RESULTS, to_json
from service.database.size_limit import MAX_VALUE_BYTES
from service.database.tables import generate_id, value_parts

PART_BYTES = 16 * 2**20
# A binary reference is this prefix and the value's id. No stored format starts with it.
REFERENCE_PREFIX = b"\0value_parts:"
# A JSON reference is an object with this key, whose value is the id.
REFERENCE_KEY = "$value_parts"


class ValueSplitter:
    """Replaces large values by references, and holds them until the row that owns them is inserted."""

    def __init__(self) -> None:
        self._values: dict[str, memoryview] = {}

    def split_bytes(self, content: Buffer) -> Buffer:
        """Return the value for the column: `content`, or a reference if it is too large."""
        value_id = self._retain_if_large(content)
        return content if value_id is None else REFERENCE_PREFIX + value_id.encode()

    def split_json(self, document: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
        """Return the value for the column: `document`, or a reference if it is too large."""
        value_id = self._retain_if_large(to_json(document))
        return document if value_id is None else {REFERENCE_KEY: value_id}

    def insert_parts(self, connection: Connection, **owner: int | str) -> None:
        """`owner` is a `version_id`, `dataset_id` or `job_id`. The parts are deleted with that row."""
        for value_id, content in self._values.items():
            for position, offset in enumerate(range(0, len(content), PART_BYTES)):
                part = content[offset : offset + PART_BYTES]
                row = {"value_id": value_id, "position": position, "content": part, **owner}
                connection.execute(insert(value_parts), row)

    def _retain_if_large(self, content: Buffer) -> str | None:
        view = memoryview(content)
        if view.nbytes <= MAX_VALUE_BYTES:
            return None
        value_id = generate_id("value")
        self._values[value_id] = view
        return value_id


def join_bytes(connection: Connection, stored: bytes) -> bytes:
    """The inverse of `split_bytes`. Call it in the transaction that read `stored`."""
    if not stored.startswith(REFERENCE_PREFIX):
        return stored
    return _read_parts(connection, stored.removeprefix(REFERENCE_PREFIX).decode())


def join_json(connection: Connection, stored: Mapping[str, Any] | None) -> Any:
    """The inverse of `split_json`. Call it in the transaction that read `stored`."""
    if stored is None or REFERENCE_KEY not in stored:
        return stored
    return orjson.loads(_read_parts(connection, stored[REFERENCE_KEY]))


def _read_parts(connection: Connection, value_id: str) -> bytes:
    query = select(value_parts.c.content).filter_by(value_id=value_id).order_by(value_parts.c.position)
    return b"".join(connection.scalars(query, execution_options=BINARY_RESULTS))
