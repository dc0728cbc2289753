"""Waiting in a way that the user can interrupt."""

import contextlib
import queue
from typing import TypeVar

Item = TypeVar("Item")
_WAKE_SECONDS = 0.1


def next_item(items: queue.SimpleQueue[Item]) -> Item:
    """On Windows, Ctrl-C does not wake a thread that waits for a lock, so this one wakes by itself."""
    while True:
        with contextlib.suppress(queue.Empty):
            return items.get(timeout=_WAKE_SECONDS)
