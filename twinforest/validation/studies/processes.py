"""Running calls that share one large object in local processes, any of which may die."""

import contextlib
import functools
import os
import pickle
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import cloudpickle
import psutil
from joblib.externals.loky.process_executor import ProcessPoolExecutor, TerminatedWorkerError

from twinforest.core.waiting import next_item

_PARENT_CHECK_SECONDS = 0.5
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_received: list[bytes] = []


class Processes:
    """Runs `work(job)` for each job, in as many processes as there are jobs at once. Each gets `work` once.

    Every process has an executor of its own and one job at a time. An executor fails all its jobs when one of its
    processes dies, so only in this way does a death point to a job.
    """

    def __init__(self, work: Callable[[Any], Any], threads_each: int) -> None:
        self._work = cloudpickle.dumps(work)
        self._environment = {name: os.environ.get(name, str(threads_each)) for name in _THREAD_VARIABLES}
        self._idle: list[Any] = []
        self._running: dict[Any, tuple[Any, Any]] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def submit(self, job: Any) -> None:
        executor = self._idle.pop() if self._idle else self._new_executor()
        try:
            future = executor.submit(_call, job)
        except TerminatedWorkerError:  # The process was killed while it had no job.
            executor.shutdown()
            return self.submit(job)
        self._running[future] = job, executor
        future.add_done_callback(self._finished.put)

    def next_finished(self) -> tuple[Any, Any]:
        """Wait for any job, and return it with its result, or with None if its process died."""
        future = next_item(self._finished)
        job, executor = self._running.pop(future)
        if isinstance(future.exception(), TerminatedWorkerError):
            executor.shutdown()
            return job, None
        self._idle.append(executor)
        return job, future.result()

    def close(self) -> None:
        for _, executor in self._running.values():
            executor.shutdown(kill_workers=True)
        # A process takes a moment to exit, so they do it side by side.
        closing = [threading.Thread(target=executor.shutdown) for executor in self._idle]
        for thread in closing:
            thread.start()
        for thread in closing:
            thread.join()

    def _new_executor(self) -> Any:
        return ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(), self._work), env=self._environment)


def _start(parent: int, work: bytes) -> None:
    """The work stays pickled until the first job, where an error in unpickling it reaches the caller."""

    def exit_with_parent() -> None:
        """Workers would otherwise outlive a killed study. On Windows, `os.getppid` does not show its death."""
        with contextlib.suppress(psutil.NoSuchProcess):
            study = psutil.Process(parent)
            while study.is_running() and study.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_PARENT_CHECK_SECONDS)
        os._exit(1)

    _received.append(work)
    threading.Thread(target=exit_with_parent, daemon=True).start()


@functools.cache
def _work() -> Callable[[Any], Any]:
    return pickle.loads(_received[0])


def _call(job: Any) -> Any:
    return _work()(job)
