"""Running a study's tasks here, in other processes, or on a Dask cluster. Results come back as they finish."""

import itertools
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Self

from joblib.externals import loky

from twinforest.core.machine import thread_count
from twinforest.validation.studies.methods import EstimatorMethod
from twinforest.validation.studies.replication import Batch, Plan, Task

_PARENT_CHECK_SECONDS = 0.5
_QUEUED_ON_A_CLUSTER = 2000
_LARGEST_BATCH = 5000
# About what it costs to start the workers.
_SECONDS_WORTH_SHARING = 3.0
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Workers:
    """Each run starts its own processes, since those of an earlier run would still hold the user's earlier code."""

    def __init__(self, plan: Plan, count: int | None, client: Any) -> None:
        self._plan, self._count, self._client = plan, thread_count(count, "workers"), client
        self._executor: Any = None
        # Plain functions are often so quick that the study is over before a process could start.
        self._may_stay_here = count is None and not any(isinstance(m, EstimatorMethod) for m in plan.methods.values())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=error_type is not None)

    def run(self, tasks: Sequence[Task]) -> Iterator[Batch]:
        waiting, started = deque(tasks), time.perf_counter()

        def belongs_here() -> bool:
            done = len(tasks) - len(waiting)
            is_quick = not done or (time.perf_counter() - started) / done * len(waiting) < _SECONDS_WORTH_SHARING
            return min(self._count, len(tasks)) == 1 or (self._may_stay_here and is_quick)

        while waiting and self._client is None and self._executor is None and belongs_here():
            batch = self._plan.run(list(itertools.islice(waiting, _LARGEST_BATCH)), None)
            for _ in range(batch.tasks_done):
                waiting.popleft()
            yield batch
        yield from self._run_elsewhere(waiting)

    def _run_elsewhere(self, waiting: deque[Task]) -> Iterator[Batch]:
        """Dask gives the work of a lost worker to the others."""
        most_running = 2 * self._count if self._client is None else _QUEUED_ON_A_CLUSTER
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        running: dict[Any, list[Task]] = {}
        size = 1
        try:
            while waiting or running:
                while waiting and len(running) < most_running:
                    tasks = [waiting.popleft() for _ in range(min(size, len(waiting) // most_running + 1))]
                    running[future := self._submit(tasks)] = tasks
                    future.add_done_callback(finished.put)
                future = finished.get()
                tasks, batch = running.pop(future), future.result()
                waiting.extendleft(reversed(tasks[batch.tasks_done :]))
                size = min(2 * batch.tasks_done, _LARGEST_BATCH)
                yield batch
        finally:
            if self._client is not None:
                self._client.cancel(list(running))

    def _submit(self, tasks: list[Task]) -> Any:
        plan, threads = self._plan.needed_for(tasks), max(1, thread_count(None) // self._count)
        if self._client is not None:
            return self._client.submit(Plan.run, plan, tasks, 1, pure=False)
        if self._executor is None:
            environment = {name: os.environ.get(name, str(threads)) for name in _THREAD_VARIABLES}
            self._executor = loky.ProcessPoolExecutor(
                self._count, initializer=_exit_with, initargs=(os.getpid(),), env=environment
            )
        return self._executor.submit(plan.run, tasks, threads)


def _exit_with(parent: int) -> None:
    """Workers would otherwise outlive a killed study."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_CHECK_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
