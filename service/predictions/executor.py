"""A thread pool for work that is too slow for the event loop, with limits on queue length and wait time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from service.core.concurrency import ConcurrencyLimiter
from service.core.errors import ServiceUnavailableError
from service.predictions.limits import get_limits
from service.predictions.metrics import POOL_REQUESTS


class BoundedExecutor:
    """A request holds a `limiter` slot for as long as it holds memory, and a thread only while it runs."""

    def __init__(self, activity: str, n_threads: int, max_requests: int) -> None:
        self.limiter = ConcurrencyLimiter(activity + " for {} requests", max_requests)
        self._activity = activity
        self._threads = ThreadPoolExecutor(n_threads, activity)
        self._idle_threads = asyncio.Semaphore(n_threads)
        self._requests = POOL_REQUESTS.labels(activity)

    async def run[Result](self, function: Callable[[], Result]) -> Result:
        with self._requests.track_inprogress():
            await self._acquire_thread()
            try:
                return await asyncio.get_running_loop().run_in_executor(self._threads, function)
            finally:
                self._idle_threads.release()

    async def _acquire_thread(self) -> None:
        try:
            async with asyncio.timeout(get_limits().prediction_wait_seconds):
                await self._idle_threads.acquire()
        except TimeoutError:
            raise ServiceUnavailableError(
                f"Every thread for {self._activity} is busy. Try again shortly."
            ) from None
