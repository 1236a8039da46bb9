"""Probes for load balancers, and metrics for Prometheus."""

import os

from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from pydantic import BaseModel

from service.api.readiness import readiness
from service.api.routing import create_router, require_scope
from service.core.errors import ServiceUnavailableError
from service.jobs.metrics import QueueMetrics

router = create_router("", "Operations")


class Health(BaseModel):
    status: str


@router.get("/health/live", name="live", dependencies=[require_scope("public")])
async def check_liveness() -> Health:
    """Check liveness.

    Succeeds while the process is running.
    """
    return Health(status="live")


@router.get("/health/ready", name="ready", dependencies=[require_scope("public")])
async def check_readiness() -> Health:
    """Check readiness.

    The kernels are loaded, the database was read once, and the replica is not draining.

    It stays ready through a database outage, because loaded models still predict.

    503: This replica is warming up or shutting down.
    """
    if readiness.is_draining:
        raise ServiceUnavailableError("This replica is shutting down.")
    if not readiness.is_ready:
        raise ServiceUnavailableError(
            "This replica is still warming up. The first start compiles its kernels."
        )
    return Health(status="ready")


@router.get(
    "/metrics", name="metrics", dependencies=[require_scope("predict")], response_class=PlainTextResponse
)
def get_metrics() -> PlainTextResponse:
    """Scrape metrics.

    This replica's metrics, summed over its processes, in Prometheus's text format.
    """
    registry = REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return PlainTextResponse(
        generate_latest(registry) + generate_latest(QueueMetrics()), media_type=CONTENT_TYPE_LATEST
    )
