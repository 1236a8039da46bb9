"""Measuring the values in a database."""

from sqlalchemy import JSON, LargeBinary, Text, cast, func, select

from service.database.tables import metadata

MAX_VALUE_BYTES = 64_000_000


def find_oversized_columns(connection):
    """Return the columns, of every table, that hold a value above 64 MB."""
    oversized = []
    for table in metadata.tables.values():
        for column in table.c:
            column_type = getattr(column.type, "impl", column.type)
            if isinstance(column_type, JSON | LargeBinary | Text):
                value = cast(column, Text) if isinstance(column_type, JSON) else column
                if connection.dialect.name == "sqlite":
                    size = func.length(cast(value, LargeBinary))
                else:
                    size = func.octet_length(value)
                if (connection.scalar(select(func.max(size))) or 0) > MAX_VALUE_BYTES:
                    oversized.append(str(column))
    return oversized
