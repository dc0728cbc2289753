"""Timing an estimator's own work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from twinforest.bridge.session import seconds_starting


class Stopwatch:
    seconds = 0.0


@contextmanager
def stopwatch() -> Iterator[Stopwatch]:
    """Leaves out compiling and starting R, which a process does once."""
    watch, compiling = Stopwatch(), list[float]()
    started = time.perf_counter() - seconds_starting()
    try:
        with event.install_timer("numba:compiler_lock", compiling.append):
            yield watch
    finally:
        watch.seconds = max(0.0, time.perf_counter() - seconds_starting() - started - sum(compiling))
