"""Notification that a kernel is being compiled. A kernel that is found in the cache raises no event."""

from collections.abc import Callable

from numba.core import event


class _CompileListener(event.Listener):  # type: ignore[misc]
    def __init__(self, callback: Callable[[], object]) -> None:
        self._callbacks = [callback]

    def on_start(self, _: object) -> None:
        while self._callbacks:
            self._callbacks.pop()()

    def on_end(self, _: object) -> None:
        pass


def call_on_first_compile(callback: Callable[[], object]) -> None:
    event.register("numba:compile", _CompileListener(callback))
