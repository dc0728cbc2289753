"""Running kernels on several threads, with progress and a prompt Ctrl-C."""

import collections
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

from twinforest.core.cluster import Cluster
from twinforest.core.progress import Progress

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], num_threads: int, description: str
) -> list[Result]:
    """Results in the order of the tasks. Ctrl-C waits only for running tasks, so keep each one short."""
    if len(tasks) == 1:
        return [work(tasks[0])]
    results: dict[int, Result] = {}
    waiting = collections.deque(enumerate(tasks))

    def take_tasks(report: Callable[[], None] = lambda: None) -> None:
        try:
            while numbered := _next_task(waiting):
                results[numbered[0]] = work(numbered[1])
                report()
        finally:
            waiting.clear()  # After an error, the other threads stop too.

    # This thread works as well. Left to wait, it would be woken after every task, and contend for a core.
    num_helpers = min(num_threads, len(tasks)) - 1
    with ThreadPoolExecutor(num_threads, "twinforest") as threads, Progress(description, len(tasks)) as progress:
        try:
            helpers = [threads.submit(take_tasks) for _ in range(num_helpers)]
            take_tasks(lambda: progress.advance(len(results) - progress.done))
        finally:
            waiting.clear()
        for helper in helpers:
            helper.result()
    return [results[number] for number in range(len(tasks))]


def _next_task(waiting: collections.deque[Task]) -> Task | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def run_on_cluster(
    client: Any, work: Callable[[Any, range], Result], shared: Any, count: int, largest: int, description: str
) -> list[Result]:
    """`work(shared, part)` for parts of 0…count on a Dask cluster. Every worker gets `shared` once."""
    with closing(Cluster(client, work, shared)) as cluster:
        parts = split_evenly(count, min(largest, -(-count // cluster.num_threads)), cluster.num_threads)
        for part in parts:
            cluster.submit(part)
        results = dict(run_tasks(lambda _: cluster.next_finished(), parts, 1, description))
    return [results[part] for part in parts]


def split_evenly(count: int, largest: int, num_threads: int) -> list[range]:
    """Ranges that cover 0…count, at most `largest` long, and as many for each thread where possible."""
    pieces = -(-count // max(1, largest))
    if pieces > 1:
        pieces = min(count, pieces + -pieces % num_threads)
    return [range(count * piece // pieces, count * (piece + 1) // pieces) for piece in range(pieces)]


def per_thread(make: Callable[[], Result]) -> Callable[[], Result]:
    """Gives each thread its own result of `make`, such as working space, and the same one every time."""
    local = threading.local()

    def get() -> Result:
        if not hasattr(local, "made"):
            local.made = make()
        return local.made

    return get
