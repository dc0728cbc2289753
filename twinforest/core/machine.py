"""What this machine can give a fit: cores and memory."""

import functools
from pathlib import Path

import joblib
import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def thread_count(requested: int | None) -> int:
    return requested or _usable_cores()


@functools.cache
def _usable_cores() -> int:
    return joblib.cpu_count()


@functools.cache
def total_memory() -> int:
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    installed = psutil.virtual_memory().total
    return min(installed, int(limit)) if limit.isdigit() else installed


def require_memory(num_bytes: float, what: str, advice: str = "Use fewer rows or columns.") -> None:
    if num_bytes > total_memory():
        raise ValueError(
            f"{what} needs about {num_bytes / 1e9:,.1f} GB of memory, "
            f"but this machine has {total_memory() / 1e9:,.1f} GB. {advice}"
        )
