"""Running a study's tasks here, in other processes, or on a Dask cluster. Results come back as they finish."""

import contextlib
import functools
import itertools
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from twinforest.core.cluster import Cluster
from twinforest.core.machine import thread_count
from twinforest.validation.studies.methods import EstimatorMethod
from twinforest.validation.studies.outcomes import WORKER_DIED
from twinforest.validation.studies.processes import Processes
from twinforest.validation.studies.replication import Batch, Plan, Task

_QUEUED_ON_A_CLUSTER = 2000
_LARGEST_BATCH = 5000
# About what it costs to start the workers.
_SECONDS_WORTH_SHARING = 3.0
# Workers also die through no fault of their work, so a fit is blamed only when it has been on this many.
_DEATHS_TO_FAIL = 3
_PATIENCE_SETTING, _PATIENCE = "distributed.deploy.lost-worker-timeout", "1 day"
_one_batch_at_a_time = threading.Lock()


@dataclass(frozen=True)
class _Job:
    """Tasks that go to a worker together. After a death, each job is a single fit."""

    tasks: list[Task]
    deaths: int = 0
    counts: bool = True
    """Of the fits into which a task is split, only one counts as progress."""
    name: str = field(default_factory=lambda: f"twinforest-{uuid.uuid4().hex}")

    def after_a_death(self) -> Iterator["_Job"]:
        for task in self.tasks:
            for method in task.methods:
                counts = self.counts and method == task.methods[-1]
                yield _Job([task._replace(methods=(method,))], self.deaths + 1, counts)


class Workers:
    """Each run starts its own processes, since those of an earlier run would still hold the user's earlier code.

    With `may_crash`, no fit runs in this process, whatever the count.
    """

    def __init__(self, plan: Plan, count: int | None, client: Any, *, may_crash: bool) -> None:
        self._plan, self._count, self._client = plan, thread_count(count, "workers"), client
        self._pool: Cluster | Processes | None = None
        self._must_leave = may_crash or (count is not None and self._count > 1)
        # Plain functions are often so quick that the study is over before a process could start.
        self._may_be_quick = not any(isinstance(method, EstimatorMethod) for method in plan.methods.values())
        self._cleanup = contextlib.ExitStack()
        if client is not None:
            self._pool = self._cleanup.enter_context(contextlib.closing(Cluster(client, _run_on_cluster, plan)))
            self._cleanup.enter_context(_keeping_dead_workers(client))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run(self, tasks: Sequence[Task]) -> Iterator[Batch]:
        waiting, started = deque(tasks), time.perf_counter()

        def belongs_here() -> bool:
            done = len(tasks) - len(waiting)
            is_quick = not done or (time.perf_counter() - started) / done * len(waiting) < _SECONDS_WORTH_SHARING
            return min(self._count, len(tasks)) == 1 or (self._may_be_quick and is_quick)

        while waiting and not self._must_leave and self._pool is None and belongs_here():
            batch = self._plan.run(list(itertools.islice(waiting, _LARGEST_BATCH)), None)
            for _ in range(batch.tasks_done):
                waiting.popleft()
            yield batch
        if waiting:
            yield from self._run_elsewhere(waiting)

    def _run_elsewhere(self, waiting: deque[Task]) -> Iterator[Batch]:
        if self._pool is None:
            threads = max(1, thread_count(None) // self._count)
            self._pool = Processes(functools.partial(_run_in_process, self._plan, threads), threads)
            self._cleanup.callback(self._pool.close)
        most_running = self._count if self._client is None else _QUEUED_ON_A_CLUSTER
        suspects: deque[_Job] = deque()
        running, size, batch = 0, 1, None
        while True:
            while (suspects or waiting) and running < most_running:
                count = 0 if suspects else min(size, len(waiting) // (2 * most_running) + 1)
                self._pool.submit(suspects.popleft() if suspects else _Job([waiting.popleft() for _ in range(count)]))
                running += 1
            # The last batch is handed over only now, so that the workers are busy while it is stored.
            if batch is not None:
                yield batch
            if not running:
                return
            job, batch = self._pool.next_finished()
            running -= 1
            if batch is None:
                batch = self._after_a_death(job, suspects)
            elif not job.deaths:
                waiting.extendleft(reversed(job.tasks[batch.tasks_done :]))
                size = min(2 * batch.tasks_done, _LARGEST_BATCH)
            if batch is not None and not job.counts:
                batch = batch._replace(tasks_done=0)

    def _after_a_death(self, job: _Job, suspects: deque[_Job]) -> Batch | None:
        """Queue the job's fits to run one by one, or return the failure of a fit that has had all its chances."""
        if self._client is not None:
            from distributed import Event

            Event(job.name, self._client).clear()
        if job.deaths + 1 == _DEATHS_TO_FAIL:
            return Batch(self._plan.failures(job.tasks[0], WORKER_DIED), 1, set())
        suspects.extend(job.after_a_death())
        return None


def _keeping_dead_workers(client: Any) -> contextlib.AbstractContextManager[Any]:
    """A LocalCluster drops for good a worker that is down 15 seconds after a death, even if it has since restarted
    and died again. Repeated crashes would empty it, so it is told to wait longer while the study runs.
    """
    import dask.config
    from distributed import LocalCluster

    # If a study in another thread has changed the setting, that one will put it back.
    is_needed = isinstance(client.cluster, LocalCluster) and dask.config.get(_PATIENCE_SETTING) != _PATIENCE
    return dask.config.set({_PATIENCE_SETTING: _PATIENCE} if is_needed else {})


def _run_in_process(plan: Plan, num_threads: int, job: _Job) -> Batch:
    return plan.run(job.tasks, num_threads)


def _run_on_cluster(plan: Plan, job: _Job) -> Batch | None:
    """Return None if a worker died while it ran this job.

    A worker runs one batch at a time, with all its threads, because much that a fit touches belongs to the whole
    process: the filters and records of warnings, the limits of thread pools, the time spent compiling or starting R,
    and any global random generator that a method seeds.
    """
    from distributed import Event, get_worker

    with _one_batch_at_a_time:
        # Dask hands a dead worker's jobs to others without saying which was running. The scheduler keeps this mark.
        is_running = Event(job.name)
        if is_running.is_set():
            return None
        is_running.set()
        try:
            return plan.run(job.tasks, get_worker().state.nthreads)
        finally:
            is_running.clear()
