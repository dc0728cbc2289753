"""Running replications here, in other processes, or on a Dask cluster. They come back as they finish."""

import functools
import itertools
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import joblib

from twinforest.core.machine import thread_count
from twinforest.validation.studies.replication import Outcome, Replication

_PARENT_CHECK_SECONDS = 0.5
_QUEUED_ON_A_CLUSTER = 2000


def run_locally(replications: list[Replication], num_workers: int) -> Iterator[list[Outcome]]:
    num_workers = min(num_workers, len(replications))
    if num_workers <= 1:
        return (replication.run(None) for replication in replications)
    threads_each = max(1, thread_count(None) // num_workers)
    # Batches would hold finished replications back from the store.
    parallel = joblib.Parallel(num_workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    return parallel(joblib.delayed(_run_for)(os.getpid(), replication, threads_each) for replication in replications)


def _run_for(parent: int, replication: Replication, num_threads: int) -> list[Outcome]:
    if os.getppid() == parent:
        _exit_with(parent)
    return replication.run(num_threads)


@functools.cache
def _exit_with(parent: int) -> None:
    """joblib's workers would otherwise outlive a killed study."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_CHECK_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_on_cluster(replications: list[Replication], client: Any) -> Iterator[list[Outcome]]:
    """Dask gives the work of a lost worker to the others."""
    from distributed import as_completed

    waiting = (client.submit(Replication.run, replication, 1, pure=False) for replication in replications)
    running = as_completed(list(itertools.islice(waiting, _QUEUED_ON_A_CLUSTER)))
    try:
        for future in running:
            yield future.result()
            future.release()
            running.update(list(itertools.islice(waiting, 1)))
    finally:
        client.cancel(list(running.futures))
