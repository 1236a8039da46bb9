"""Whether this replica should be sent traffic."""

import logging
import signal
from dataclasses import dataclass
from types import FrameType

from service.core.settings import get_settings
from service.database.connection import begin_poll_transaction
from service.jobs.heartbeats import count_live_workers

log = logging.getLogger(__name__)


@dataclass
class ReadinessState:
    is_ready: bool = False
    # Requests are still served, but those that only wait for a job should end now.
    is_draining: bool = False

    def check_workers(self) -> None:
        """Mark the replica as ready once the workers that it started, if any, take jobs."""
        if not self.is_ready:
            with begin_poll_transaction() as connection:
                self.is_ready = (
                    count_live_workers(connection, get_settings().server_id) >= get_settings().own_workers
                )
            if self.is_ready:
                log.info("Ready")

    def drain_on_signals(self) -> None:
        """Install signal handlers that start draining, and then call uvicorn's, which finish the open requests."""
        server_handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

        def drain(number: int, frame: FrameType | None) -> None:
            self.is_draining = True
            if callable(handler := server_handlers[signal.Signals(number)]):
                handler(number, frame)

        for number in server_handlers:
            signal.signal(number, drain)


readiness = ReadinessState()
