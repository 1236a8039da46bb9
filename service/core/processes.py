"""Child processes that exit with their parent. This module imports little, so that they can start early."""

import multiprocessing
import os
import signal
import threading
from multiprocessing.process import BaseProcess
from pkgutil import resolve_name


def spawn_process(function: str, *arguments: object, orphan_signal: signal.Signals) -> BaseProcess:
    """Run `function` ("module:name") in a new interpreter, which sends itself `orphan_signal` if this one dies."""
    process = multiprocessing.get_context("spawn").Process(
        target=_run_child, args=(function, arguments, orphan_signal)
    )
    process.start()
    return process


def _run_child(function: str, arguments: tuple[object, ...], orphan_signal: signal.Signals) -> None:
    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), orphan_signal)

    # Ctrl-C reaches the whole process group, and the parent knows the order in which to stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if orphan_signal == signal.SIGKILL:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=wait_for_parent, daemon=True).start()
    resolve_name(function)(*arguments)
