"""A limit on concurrent requests, periodic tasks, and a map that prefetches its results."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from service.core.errors import TooManyRequestsError

log = logging.getLogger(__name__)


class ConcurrencyLimiter:
    """Admits `count` concurrent requests, and rejects more with 429. For use on the event loop only.

    `activity` completes the error's "This replica is already ...", with `{}` for the count.
    """

    def __init__(self, activity: str, count: int) -> None:
        self._error_message = f"This replica is already {activity.format(count)}. Try again shortly."
        self._free_slots = count

    def __enter__(self) -> None:
        if not self._free_slots:
            raise TooManyRequestsError(self._error_message)
        self._free_slots -= 1

    def __exit__(self, *_: object) -> None:
        self._free_slots += 1


@contextmanager
def run_periodically(task: Callable[[], object], interval_seconds: float) -> Iterator[None]:
    """Run `task` in its own thread. Consecutive failures, as in a database outage, are logged once."""
    stopped = threading.Event()

    def repeat() -> None:
        is_failing = False
        while not stopped.wait(interval_seconds):
            try:
                task()
                is_failing = False
            except Exception:
                if not is_failing:
                    log.warning("%s failed, and will be tried again", task.__qualname__, exc_info=True)
                is_failing = True

    threading.Thread(target=repeat, name=task.__qualname__, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def map_with_prefetch[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> Iterator[Result]:
    """Yield `function` of each item in order, computing at most one result a thread in advance."""
    if n_threads == 1 or len(items) <= 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(n_threads) as executor:
        yield from executor.map(function, items, buffersize=n_threads)
