"""The worker's entry point. Its job process loads the kernels while the worker is still importing."""

import signal
import sys

from service.worker.process_handle import JobProcess


def run_worker() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    job_process = JobProcess()
    try:
        from service.worker.worker import Worker

        Worker(job_process).run()
    finally:
        job_process.kill()
