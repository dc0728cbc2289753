"""A progress bar for long work, shown only on a terminal."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

_QUIET_SECONDS = 0.5
_hidden = ContextVar("hidden", default=False)


@contextmanager
def hidden() -> Iterator[None]:
    """For work that another bar already counts."""
    token = _hidden.set(True)
    try:
        yield
    finally:
        _hidden.reset(token)


class Progress:
    """Counts finished work. The bar appears once the work has taken a noticeable time, and leaves no trace."""

    def __init__(self, description: str, total: int | None) -> None:
        self._description = description
        self._total = total
        self.done = 0
        self._started = time.monotonic()
        self._bar: Any = None
        # Bars from several threads would overwrite one another.
        on_main_thread = threading.current_thread() is threading.main_thread()
        self._visible = on_main_thread and not _hidden.get() and sys.stderr is not None and sys.stderr.isatty()

    def __enter__(self) -> Self:
        self._token = _hidden.set(True)
        return self

    def __exit__(self, *_: object) -> None:
        _hidden.reset(self._token)
        if self._bar is not None:
            self._bar.stop()

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        if self._bar is None and self._visible and time.monotonic() - self._started > _QUIET_SECONDS:
            self._show()
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self.done)

    def _show(self) -> None:
        from rich import console, markup, progress  # Imported late, since most fits end before this.

        self._bar = progress.Progress(console=console.Console(stderr=True), transient=True)
        self._bar.add_task(markup.escape(self._description), total=self._total, completed=self.done)
        self._bar.start()
