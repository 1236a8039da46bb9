"""The limit on the size of one stored value, which keeps every row small enough to back up."""

from collections.abc import Buffer

from sqlalchemy import Dialect, LargeBinary, Text, TypeDecorator
from sqlalchemy.exc import DontWrapMixin

from service.core.errors import ContentTooLargeError

MAX_VALUE_BYTES = 64_000_000


class ValueTooLargeError(ContentTooLargeError, DontWrapMixin):
    """SQLAlchemy passes it on unwrapped, so it is reported as a 413 and never retried."""


def validate_value_size(content: Buffer) -> None:
    if (byte_count := memoryview(content).nbytes) > MAX_VALUE_BYTES:
        raise ValueTooLargeError(
            f"A value of {byte_count:,} bytes cannot be stored: the limit is {MAX_VALUE_BYTES:,} bytes. "
            "Use shorter names and parameters."
        )


class BoundedBinary(TypeDecorator[Buffer]):
    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Buffer | None, dialect: Dialect) -> Buffer | None:
        validate_value_size(value or b"")
        return value


class BoundedText(TypeDecorator[str]):
    """For text whose length no request schema limits, such as a name inside an imported file."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        validate_value_size((value or "").encode())
        return value
