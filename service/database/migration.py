"""Schema migrations: the service's tables through Alembic, and the queue's through DBOS."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from dbos import DBOS
from sqlalchemy import func, select

from service.core.errors import ConflictError
from service.core.settings import get_settings
from service.database.connection import begin_read_transaction, begin_write_transaction
from service.database.sqlite_file import enable_incremental_vacuum, lock_database_file

MIGRATION_LOCK = 0x74726565


def build_alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "migrations:.")
    return config


def migrate() -> None:
    if not get_settings().uses_sqlite:
        _upgrade_schema()
        return
    with lock_database_file():
        _upgrade_schema()
        # After large values are split, because VACUUM loads each row whole.
        enable_incremental_vacuum()


def _upgrade_schema() -> None:
    _reject_newer_revision(_read_stored_revision())
    DBOS.migrate(get_settings().database_url)
    with begin_write_transaction() as connection:
        if not get_settings().uses_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
        config = build_alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def prepare_database() -> None:
    """Migrate SQLite. Only check PostgreSQL, since other processes may be using it."""
    if get_settings().uses_sqlite:
        migrate()
        return
    revision = _read_stored_revision()
    _reject_newer_revision(revision)
    if revision != ScriptDirectory.from_config(build_alembic_config()).get_current_head():
        raise ConflictError("The database's schema is missing or out of date. Run `treevote migrate` first.")


def _read_stored_revision() -> str | None:
    with begin_read_transaction() as connection:
        return MigrationContext.configure(connection).get_current_revision()


def _reject_newer_revision(revision: str | None) -> None:
    known = {
        script.revision for script in ScriptDirectory.from_config(build_alembic_config()).walk_revisions()
    }
    if revision is not None and revision not in known:
        raise ConflictError(
            f"The database's schema, revision {revision}, is from a newer Treevote. Upgrade this one."
        )
