"""The worker registry. A worker is alive while its heartbeat is younger than `heartbeat_timeout`."""

import time

from sqlalchemy import ColumnElement, Connection, Double, cast, delete, extract, func, literal, select, update

from service.core.settings import get_settings
from service.database.connection import begin_read_transaction, begin_write_transaction, build_upsert
from service.database.tables import workers
from service.jobs.limits import get_job_limits


def record_heartbeat(worker_id: str, server: str | None) -> None:
    row = build_upsert(workers).values(
        id=worker_id,
        server=server,
        heartbeat=_build_clock_expression(),
        memory=get_job_limits().max_job_bytes,
    )
    with begin_write_transaction() as connection:
        connection.execute(
            row.on_conflict_do_update(
                index_elements=["id"], set_={"heartbeat": _build_clock_expression(), "server": server}
            )
        )


def deregister_worker(worker_id: str) -> None:
    """Expire the worker's heartbeat, so that other workers recover its job at once."""
    with begin_write_transaction() as connection:
        connection.execute(update(workers).filter_by(id=worker_id).values(heartbeat=0))


def list_expired_workers(only_deregistered: bool) -> list[str]:
    with begin_read_transaction() as connection:
        condition = workers.c.heartbeat == 0 if only_deregistered else ~_build_liveness_condition()
        return list(connection.scalars(select(workers.c.id).where(condition)))


def delete_expired_workers(worker_ids: list[str]) -> None:
    with begin_write_transaction() as connection:
        connection.execute(delete(workers).where(workers.c.id.in_(worker_ids), ~_build_liveness_condition()))


def count_live_workers(connection: Connection, server: str | None = None) -> int:
    query = select(func.count()).where(_build_liveness_condition())
    return connection.execute(query.where(workers.c.server == server) if server else query).scalar_one()


def get_max_worker_memory(connection: Connection) -> int | None:
    memory: int | None = connection.scalar(
        select(func.max(workers.c.memory)).where(_build_liveness_condition())
    )
    return memory


def _build_liveness_condition() -> ColumnElement[bool]:
    return workers.c.heartbeat > _build_clock_expression() - get_job_limits().heartbeat_timeout


def _build_clock_expression() -> ColumnElement[float]:
    return literal(time.time()) if get_settings().uses_sqlite else cast(extract("epoch", func.now()), Double)
