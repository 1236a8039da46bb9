"""The worker's handle on its job process."""

import multiprocessing
import signal

from service.core.processes import spawn_process
from service.worker.messages import READY


class JobProcess:
    """Starts, restarts and kills the job process, and holds the pipe to it."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self.pipe, child_pipe = multiprocessing.Pipe()
        self.process = spawn_process(
            "service.worker.job_process:serve_jobs", child_pipe, orphan_signal=signal.SIGKILL
        )
        child_pipe.close()
        self._is_ready = False

    def wait_until_ready(self) -> None:
        """Wait until the kernels are loaded. Raise EOFError if the process cannot start."""
        if self._is_ready and not self.process.is_alive():
            self.restart()
        self._is_ready = self._is_ready or self.pipe.recv() == READY

    def kill(self) -> None:
        self.process.kill()
        self.process.join()

    def restart(self) -> None:
        self.kill()
        self.pipe.close()
        self._start()
