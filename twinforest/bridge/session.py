"""Calling R in a worker process.

R gets a process of its own because it cannot be loaded beside numpy reliably, be called from several threads,
or be interrupted.
"""

import atexit
import contextlib
import os
import pickle
import select
import shutil
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from twinforest.bridge.errors import RError, RSetupError, RWarning, RWorkerDied
from twinforest.bridge.runtime import R_PYTHON_VARIABLE, R
from twinforest.core.messages import warn
from twinforest.core.progress import Progress

_WORKER = Path(__file__).with_name("worker.py")
_POLL_SECONDS = 0.25
_starts: list[float] = []


def seconds_starting() -> float:
    """How long this process has spent installing and starting R."""
    return sum(_starts)


class Session:
    """One R, started when first needed and again after it has died."""

    def __init__(self, r: R) -> None:
        self._r = r
        self._worker: _Worker | None = None
        self.lock = threading.RLock()
        self.released: deque[str] = deque()
        """Keys of models whose owners are gone. R drops them at the next call."""

    @property
    def worker_pid(self) -> int | None:
        return None if self._worker is None else self._worker.process.pid

    def call(self, function: str, /, **arguments: Any) -> Any:
        """Call an R function by name. Numbers come back as arrays, text as lists, named lists as dicts."""
        with self.lock:
            try:
                if self._worker is None:
                    started = time.perf_counter()
                    self._start()
                    _starts.append(time.perf_counter() - started)
                assert self._worker is not None
                if keys := [self.released.popleft() for _ in range(len(self.released))]:
                    self._worker.exchange("drop_models", {"keys": keys})
                reply = self._worker.exchange(function, arguments)
            except BaseException:
                # After Ctrl-C, R is still busy and its late reply would answer the wrong question.
                self.close()
                raise
        for message in reply["warnings"]:
            warn(message, RWarning)
        if "error" in reply:
            raise RError(reply["error"][0])
        return reply["value"]

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.stop()

    def _start(self) -> None:
        python, environment = self._r.prepare()
        try:
            self._worker = _Worker(python, environment)
            self._worker.exchange("identity", {"x": None})
        except (OSError, RWorkerDied) as error:
            advice = (
                f"Delete '{self._r.r_home.parent.parent}' and run `twinforest r install`."
                if self._r.home is None
                else f"Install rpy2 for that Python, or set {R_PYTHON_VARIABLE} to one that has it."
            )
            cause = error if self._worker is None else self._worker.last_output()
            raise RSetupError(f"R at '{self._r.r_home}' did not start under {python}. {advice}\n{cause}") from None


class _Worker:
    def __init__(self, python: str, environment: dict[str, str]) -> None:
        self._folder = tempfile.mkdtemp(prefix="twinforest-r-")
        self._log = Path(self._folder, "output.txt")
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [python, "-I", str(_WORKER), str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**environment, "TMPDIR": self._folder},
                start_new_session=True,  # The terminal's Ctrl-C then reaches only us.
            )

    def exchange(self, function: str, arguments: dict[str, Any]) -> dict[str, Any]:
        requests, replies = self.process.stdin, self.process.stdout
        assert requests is not None
        assert replies is not None
        try:
            pickle.dump((function, _encode(arguments)), requests, protocol=4)
            requests.flush()
            with Progress("Waiting for R", total=None) as progress:
                while not select.select([replies], [], [], _POLL_SECONDS)[0]:
                    progress.advance()
            return _decode(pickle.load(replies))
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.process.kill()
            status = self.process.wait()
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise RWorkerDied(
                f"The R worker {cause} before it answered; the system may have run out of memory. "
                f"The next call starts a new one.\n{self.last_output()}".strip()
            ) from None

    def last_output(self) -> str:
        return "\n".join(self._log.read_text(errors="replace").splitlines()[-8:])

    def stop(self) -> None:
        self.process.kill()
        with contextlib.suppress(BrokenPipeError), self.process:
            pass  # Leaving the block closes the pipes and reaps the process.
        shutil.rmtree(self._folder, ignore_errors=True)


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


# Keyed by process too, since a forked child must not talk over its parent's pipes.
_sessions: dict[tuple[int, R], Session] = {}


def session_for(r: R | None = None) -> Session:
    """The process's session with this R, or with the one that the environment chooses."""
    if r is not None and not isinstance(r, R):
        raise ValueError(f"r must be a bridge.R, such as bridge.R(grf_version='2.4.0'), not {r!r}.")
    r = r or R.from_environment()
    return _sessions.setdefault((os.getpid(), r), Session(r))


@atexit.register
def close_sessions() -> None:
    """Stop this process's R workers and free their memory. Later calls start new ones.

    Examples
    --------
    >>> from twinforest import bridge
    >>> _ = bridge.run_r("options(greeting = 'hello')")
    >>> bridge.close_sessions()
    >>> bridge.run_r("getOption('greeting', 'forgotten')")
    ['forgotten']
    """
    for (owner, _), session in list(_sessions.items()):
        if owner == os.getpid():
            session.close()


def run_r(code: str, /, r: R | None = None, **variables: Any) -> Any:
    """Run R code and return its last value.

    Parameters
    ----------
    code : str
        The R code. Data goes in as `variables`, never as part of it.
    r : R, optional
        The R to use. The default is `R.from_environment()`.
    **variables
        The values that the code sees under these names: numbers, arrays, text, lists of text, and dicts of these.

    Returns
    -------
    array, list of str, dict or None
        Numbers come back as an array, text and factors as a list, R's lists as dicts, and NULL as None.

    Raises
    ------
    RError
        If the code raises an error.

    Examples
    --------
    >>> import numpy as np
    >>> from twinforest import bridge
    >>> bridge.run_r("list(middle = median(x), kind = class(x))", x=np.array([1.0, 2.0, 6.0]))
    {'middle': array([2.]), 'kind': ['numeric']}
    """
    return session_for(r).call("run_code", code=code, variables=variables)


def versions(r: R | None = None) -> dict[str, str]:
    """Ask the running R for its version and those of its packages.

    Parameters
    ----------
    r : R, optional
        The R to use. The default is `R.from_environment()`.

    Returns
    -------
    dict
        The versions of R, grf, dbarts and FNN, as text.

    Examples
    --------
    >>> from twinforest import bridge
    >>> bridge.versions(bridge.R())["grf"]
    '2.6.1'
    """
    return {name: version for name, (version,) in session_for(r).call("versions").items()}


def loaded_versions() -> Iterator[tuple[str, str]]:
    """The versions of each R that this process is running, and of the packages that it has loaded."""
    for (owner, _), session in list(_sessions.items()):
        if owner == os.getpid() and session.worker_pid is not None:
            with contextlib.suppress(RWorkerDied):
                for name, (version,) in session.call("loaded_versions").items():
                    yield name if name == "R" else f"R package {name}", version
