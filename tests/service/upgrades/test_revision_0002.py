"""Revision 0002 splits the large values that revision 0001 stored, and makes a SQLite file private."""

import json
import sqlite3
import stat
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import Text, cast, column, func, select, table, update

from service.database.large_values import join_bytes, join_json
from service.database.tables import metadata, value_parts
from tests.service.database.sizes import MAX_VALUE_BYTES, find_oversized_columns
from tests.service.harness import Deployment
from tests.service.upgrades.snapshots import restore_snapshot

pytestmark = pytest.mark.own_database

JSON_COLUMNS = ["datasets.description", "versions.description", "jobs.result"]
BINARY_COLUMNS = ["dataset_chunks.content", "versions.header", "estimators.content", "artifacts.content"]


def make_large_value(name):
    """Return a value just above the limit. A JSON one has fewer characters than bytes."""
    if name in JSON_COLUMNS:
        return {"column": name, "text": "€" * (MAX_VALUE_BYTES // 3)}
    return np.random.default_rng(BINARY_COLUMNS.index(name)).bytes(MAX_VALUE_BYTES + 1)


def find_first_row(connection, name):
    """Return the column, and the primary key of its table's first row."""
    table_name, column_name = name.split(".")
    stored_table = metadata.tables[table_name]
    key = select(*stored_table.primary_key).order_by(*stored_table.primary_key)
    return stored_table.c[column_name], connection.execute(key).mappings().first()


def store_large_values(connection):
    for name in JSON_COLUMNS + BINARY_COLUMNS:
        stored_column, key = find_first_row(connection, name)
        value = make_large_value(name)
        if name in JSON_COLUMNS:
            value = json.dumps(value, ensure_ascii=False)
            value = (
                value if connection.dialect.name == "sqlite" else cast(cast(value, Text), stored_column.type)
            )
        # Without column types, which refuse such a value.
        untyped_table = table(stored_column.table.name, *map(column, [*key, stored_column.name]))
        connection.execute(update(untyped_table).filter_by(**key).values({stored_column.name: value}))


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_migration_splits_every_large_value_and_preserves_its_bytes(request, tmp_path, dialect):
    postgres = request.getfixturevalue("postgres") if dialect == "postgresql" else None
    url = postgres.create_database() if postgres else f"sqlite:///{tmp_path / 'treevote.db'}"
    restore_snapshot("0001", url, tmp_path)
    with Deployment(url, tmp_path) as deployment:
        with deployment.connect() as connection:
            store_large_values(connection)
        deployment.migrate()
    with Deployment(url, tmp_path).connect() as connection:
        assert find_oversized_columns(connection) == []
        assert connection.scalar(select(func.count(value_parts.c.value_id.distinct()))) == 7
        for name in JSON_COLUMNS + BINARY_COLUMNS:
            stored_column, key = find_first_row(connection, name)
            stored = connection.scalar(select(stored_column).filter_by(**key))
            join_value = join_json if name in JSON_COLUMNS else join_bytes
            # Not in the assertion, whose report would compare 64 MB.
            is_preserved = join_value(connection, stored) == make_large_value(name)
            assert is_preserved, name


def test_migration_erases_earlier_deletes_from_sqlite_file_and_sets_mode_0600(tmp_path):
    file = tmp_path / "treevote.db"
    restore_snapshot("0001", f"sqlite:///{file}", tmp_path)
    file.chmod(0o644)
    original_size = file.stat().st_size
    with closing(sqlite3.connect(file, autocommit=True)) as connection:
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute("INSERT INTO artifacts VALUES (1, 'deleted', ?)", [b"secret" * 1_000_000])
        connection.execute("DELETE FROM artifacts WHERE name = 'deleted'")
    assert b"secret" in file.read_bytes()
    with Deployment(f"sqlite:///{file}", tmp_path) as deployment:
        deployment.migrate()
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.glob("treevote.db*"))
    assert file.stat().st_size < original_size + 1_000_000
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
