"""Starting, talking to and stopping the process that hosts R. worker.py is the other side."""

import contextlib
import os
import pickle
import queue
import re
import shutil
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from twinforest.bridge.errors import RWorkerDied
from twinforest.core.progress import Progress

Printer = Callable[[str, str], None]
"""Takes "stdout" or "stderr", and what R printed there."""

_WORKER = Path(__file__).with_name("worker.py")
_POLL_SECONDS = 0.25
_KILLED = -9


class Worker:
    def __init__(self, python: str, environment: dict[str, str]) -> None:
        # R refuses a temporary folder whose path has a space, except on Windows, where it takes the short name.
        has_space = os.name == "posix" and re.search(r"\s", tempfile.gettempdir())
        self._folder = tempfile.mkdtemp(prefix="twinforest-r-", dir="/tmp" if has_space else None)
        self._log, self._last_messages = Path(self._folder, "output.txt"), deque[str](maxlen=20)
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [python, "-I", str(_WORKER), str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder,  # Where R starts, it reads a project's .Renviron and .Rprofile.
                env={**environment, "TMPDIR": self._folder},
                start_new_session=True,  # The terminal's Ctrl-C then reaches only us.
            )
        # Windows cannot wait for a pipe with a time limit, but it can wait for a thread that reads one.
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._read_messages, daemon=True).start()

    def exchange(self, function: str, arguments: dict[str, Any], printer: Printer | None = None) -> dict[str, Any]:
        assert self.process.stdin is not None
        request, folder = _encode(arguments), None
        with contextlib.suppress(FileNotFoundError):  # Our working folder may have been deleted.
            folder = os.getcwd()
        with contextlib.suppress(OSError):  # The reader reports a worker that has died.
            pickle.dump((function, request, folder), self.process.stdin, protocol=4)
            self.process.stdin.flush()
        self._last_messages.clear()
        with Progress("Waiting for R", total=None) as progress:
            while True:
                try:
                    kind, contents = self._messages.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    progress.advance()
                    continue
                if kind == "reply":
                    return _decode(contents)
                if kind == "end":
                    raise self._death()
                if kind == "stderr":
                    self._last_messages.append(contents)
                if printer is not None:
                    printer(kind, contents)

    def last_output(self) -> str:
        output = self._log.read_text("utf-8", "replace") + "".join(self._last_messages)
        return "\n".join(output.splitlines()[-8:])

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            assert self.process.stdin is not None
            self.process.stdin.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _read_messages(self) -> None:
        assert self.process.stdout is not None
        try:
            with self.process.stdout, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._messages.put(pickle.load(self.process.stdout))
        finally:
            self._messages.put(("end", None))

    def _death(self) -> RWorkerDied:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=2)
        self.process.kill()
        status = self.process.wait()
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        guess = "; the system may have run out of memory" * (status == _KILLED)
        message = f"The R worker {cause} before it answered{guess}. The next call starts a new one."
        return RWorkerDied(f"{message}\n{self.last_output()}".strip())


def _encode(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _encode(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.shape, value.astype(np.float64, copy=False).tobytes(order="F")
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _decode(item) for name, item in value.items()}
    if isinstance(value, tuple):
        shape, data = value
        return np.frombuffer(data).reshape(shape, order="F").copy()
    return value
