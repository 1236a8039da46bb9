"""The `treevote` command. Each command imports only what it needs, and as late as it can."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from service.core.errors import ServiceError

app = typer.Typer(help="Tree ensembles over REST.", add_completion=False, pretty_exceptions_enable=False)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Beyond loopback it needs TREEVOTE_ADMIN_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    processes: Annotated[int, typer.Option(min=1, help="API processes.")] = 1,
    training_workers: Annotated[int, typer.Option(min=0, help="0 for an API-only replica.")] = 1,
) -> None:
    """Serve the API, with training workers beside it."""
    with _exit_on_operator_error():
        from service import server

        server.serve(host, port, processes, training_workers)


@app.command("worker")
def start_worker() -> None:
    """Run one training worker, on any machine that reaches the database."""
    with _exit_on_operator_error():
        from service.worker.main import run_worker

        run_worker()


@app.command()
def migrate() -> None:
    """Bring the database's schema up to date."""
    with _exit_on_operator_error():
        from service.database import migration

        migration.migrate()
    typer.echo("The database is up to date.")


@app.command()
def compile_kernels() -> None:
    """Fill the kernel cache, so that no later start has to compile."""
    from engine.learners.warm_up import warm_up as warm_up_learners
    from service.predictions.warm_up import warm_up_predictions as warm_up_predictions

    warm_up_learners()
    warm_up_predictions()


@contextmanager
def _exit_on_operator_error() -> Iterator[None]:
    """Exit with a message, and no traceback, on an error that an operator can fix."""
    try:
        yield
    except Exception as error:
        from pydantic import ValidationError
        from sqlalchemy.exc import DatabaseError

        if isinstance(error, ValidationError):
            sys.exit(
                "\n".join(
                    f"TREEVOTE_{detail['loc'][0]}".upper() + f": {detail['msg']}" for detail in error.errors()
                )
            )
        if isinstance(error, DatabaseError):
            sys.exit(f"Cannot use the database. Check TREEVOTE_DATABASE_URL. It said: {error.orig}")
        if isinstance(error, ServiceError | PermissionError):
            sys.exit(str(error))
        raise
