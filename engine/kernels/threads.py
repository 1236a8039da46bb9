"""Threads for kernels, which release the GIL. OpenMP is avoided: it is unsafe with server threads and fork."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> list[Result]:
    """Return `function(item)` for `items`, in order. An exception cancels the items that have not started."""
    if threads <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


@cache
def use_one_blas_thread() -> None:
    """Limit BLAS to one thread in this process. Its summation order, and so the model, depends on the count."""
    import scipy.optimize  # noqa: F401 - its BLAS must be loaded to be limited
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")
