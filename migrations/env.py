"""Run revisions on the connection that `treevote migrate` passes in, or on the configured database."""

from contextlib import nullcontext

from alembic import context

from service.database.connection import begin_write_transaction
from service.database.tables import metadata

provided_connection = context.config.attributes.get("connection")
with nullcontext(provided_connection) if provided_connection else begin_write_transaction() as connection:
    context.configure(
        connection,
        target_metadata=metadata,
        render_as_batch=True,
        # On SQLite the queue's tables share the service's schema.
        include_name=lambda name, kind, _: kind != "table" or name in metadata.tables,
    )
    context.run_migrations()
