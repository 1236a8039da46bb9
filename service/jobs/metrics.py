"""Gauges that are read from the database at each scrape, so every replica reports the same values."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from service.database.connection import begin_poll_transaction
from service.database.tables import jobs
from service.jobs.heartbeats import count_live_workers
from service.jobs.schemas import ACTIVE_STATUSES


class QueueMetrics(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        by_status = (
            select(jobs.c.status, func.count())
            .where(jobs.c.status.in_(ACTIVE_STATUSES))
            .group_by(jobs.c.status)
        )
        try:
            with begin_poll_transaction() as connection:
                counts = dict(connection.execute(by_status).all())
                n_workers = count_live_workers(connection)
        except SQLAlchemyError:
            yield _build_database_gauge(False)
            return
        yield _build_database_gauge(True)
        yield GaugeMetricFamily(
            "treevote_queue_depth", "Jobs that wait for a worker.", counts.get("queued", 0)
        )
        yield GaugeMetricFamily(
            "treevote_running_jobs", "Jobs that a worker holds.", counts.get("running", 0)
        )
        yield GaugeMetricFamily("treevote_workers", "Workers with a fresh heartbeat.", n_workers)


def _build_database_gauge(is_up: bool) -> GaugeMetricFamily:
    return GaugeMetricFamily("treevote_database_up", "Whether this replica reaches the database.", is_up)
