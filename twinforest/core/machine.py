"""What this machine can give a fit: cores and memory."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import psutil
from threadpoolctl import ThreadpoolController

from twinforest.core import settings

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_blas_turn = threading.RLock()
_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@dataclass(frozen=True)
class Resources:
    """What one call may use to grow trees. They never change its result."""

    num_threads: int
    client: Any = None
    """A Dask client, to grow them on its cluster."""

    def __post_init__(self) -> None:
        if self.client is not None and not hasattr(self.client, "scatter"):
            raise ValueError(f"client must be a distributed.Client, not {self.client!r}.")


def guess_num_cores() -> int:
    """Give the number of threads that a call uses by default. This is dbarts' `guessNumCores`.

    Returns
    -------
    int
        The cores that this process may use, or in a study's worker its share of them.

    Examples
    --------
    >>> from twinforest import guess_num_cores
    >>> guess_num_cores() >= 1
    True
    """
    return _thread_limit.get() or _usable_cores()


def thread_count(requested: int | None, name: str = "num_threads") -> int:
    return guess_num_cores() if requested is None else settings.whole_number(name, requested)


@contextmanager
def limit_threads(num_threads: int | None) -> Iterator[None]:
    """Change what "all cores" means, for a worker that shares the machine with others."""
    token = _thread_limit.set(num_threads)
    try:
        yield
    finally:
        _thread_limit.reset(token)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Linear algebra on one thread. Its last bits depend on how many it has, and idle ones spin beside our own.

    The limit holds for the whole process, and only the thread that set it can lift it, so threads take turns.
    """
    with _blas_turn, _blas_libraries().limit(limits=1):
        yield


@functools.cache
def _blas_libraries() -> ThreadpoolController:
    """Finding them takes longer than a small fit."""
    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _usable_cores() -> int:
    return joblib.cpu_count()


@functools.cache
def total_memory() -> int:
    limit = _CONTAINER_LIMIT.read_text(encoding="ascii").strip() if _CONTAINER_LIMIT.exists() else ""
    installed = psutil.virtual_memory().total
    return min(installed, int(limit)) if limit.isdigit() else installed


def require_memory(num_bytes: float, what: str, advice: str = "Use fewer rows or columns.") -> None:
    if num_bytes > total_memory():
        raise ValueError(
            f"{what} needs about {num_bytes / 1e9:,.1f} GB of memory, "
            f"but this machine has {total_memory() / 1e9:,.1f} GB. {advice}"
        )
