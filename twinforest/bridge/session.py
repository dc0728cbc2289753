"""Calling R in a worker process.

R gets a process of its own because it cannot be loaded beside numpy reliably, be called from several threads,
or be interrupted.
"""

import atexit
import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from twinforest.bridge import install
from twinforest.bridge.errors import RError, RSetupError, RWarning, RWorkerDied
from twinforest.bridge.from_r import untagged
from twinforest.bridge.process import Printer, Worker
from twinforest.bridge.runtime import R_PYTHON_VARIABLE, R
from twinforest.bridge.to_r import tagged
from twinforest.core.messages import warn

_ENGINES = ["grf", "dbarts", "FNN"]
_starts: list[float] = []


def seconds_starting() -> float:
    """How long this process has spent installing and starting R."""
    return sum(_starts)


class Session:
    """One R, started when first needed and again after it has died."""

    def __init__(self, r: R) -> None:
        self._r = r
        self._worker: Worker | None = None
        self.lock = threading.RLock()
        self.released: deque[str] = deque()
        """Keys of models whose owners are gone. R drops them at the next call."""

    @property
    def worker_pid(self) -> int | None:
        return None if self._worker is None else self._worker.process.pid

    def call(self, function: str, printer: Printer | None = None, /, **arguments: Any) -> Any:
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
                reply = self._worker.exchange(function, arguments, printer)
            except BaseException:
                # After Ctrl-C, R is still busy and its late reply would answer the wrong question.
                self.close()
                raise
        for message in reply["warnings"]:
            warn(message, RWarning)
        if "error" in reply:
            raise self.failure(reply)
        return reply["value"]

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.stop()

    def _start(self) -> None:
        python, environment = self._r.prepare()
        try:
            self._worker = Worker(python, environment)
            self._worker.exchange("identity", {"x": None})
        except (OSError, RWorkerDied) as error:
            advice = (
                f"Delete '{self._r.r_home.parent.parent}' and run `twinforest r install`."
                if self._r.home is None
                else f"Install rpy2 for that Python, or set {R_PYTHON_VARIABLE} to one that has it."
            )
            cause = error if self._worker is None else self._worker.last_output()
            raise RSetupError(f"R at '{self._r.r_home}' did not start under {python}. {advice}\n{cause}") from None
        if self._r.home is not None and self._r.packages:
            found = self.versions()
            for name, version in map(install.split_package, self._r.packages):
                if found.get(name, "not installed") == "not installed" or version not in (None, found[name]):
                    raise RSetupError(
                        f"Your R does not have {name} {version or ''}".strip() + f". {self._remedy(name)}"
                    )

    def failure(self, reply: dict[str, Any], place: str = "") -> RError | RSetupError:
        """The exception for what `failure` in session.R describes. A missing package comes with its remedy."""
        message = place + reply["error"][0]
        if not reply.get("lacking"):
            return RError(message)
        (package,) = reply["lacking"]
        return (RSetupError if package in _ENGINES else RError)(f"{message}. {self._remedy(package)}")

    def _remedy(self, package: str) -> str:
        if self._r.home is None:
            return f"Add it with `twinforest r install {package}`, or pass r=bridge.R(packages=[{package!r}])."
        return (
            f"Run install.packages({package!r}) in the R at '{self._r.r_home}'. "
            "If it is in a library of its own, as with renv, name that in R_LIBS."
        )

    def versions(self) -> dict[str, str]:
        named = [install.split_package(package)[0] for package in self._r.packages]
        added = install.added_names(self._r.grf_version) if self._r.home is None else []
        return {
            name: version for name, (version,) in self.call("versions", packages=[*_ENGINES, *named, *added]).items()
        }


# Keyed by process too, since a forked child must not talk over its parent's pipes.
_sessions: dict[tuple[int, R], Session] = {}


def checked_r(r: R | None) -> R:
    """This R, or the one that the environment chooses."""
    if r is not None and not isinstance(r, R):
        raise ValueError(f"r must be a bridge.R, such as bridge.R(grf_version='2.4.0'), not {r!r}.")
    return r or R.from_environment()


def session_for(r: R | None = None) -> Session:
    """The process's session with this R."""
    r = checked_r(r)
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
        The values that the code sees under these names: numbers, truth values, text, categories, dates and durations,
        alone or in arrays, series, data frames, lists and dicts. They keep their types and labels, and NaN is R's NA.

    Returns
    -------
    array, list, Categorical, Series, DataFrame, DataArray, dict or None
        R has no scalars, so one number is an array of one, and text is a list. A vector with names is a Series, and a
        matrix with names a DataFrame. docs/bridge.md has the whole table. What R prints goes to Python's streams.

    Raises
    ------
    ValueError
        If a variable has no counterpart in R. Nothing has run by then.
    RError
        If the code raises an error, or its value has no counterpart in Python, as a function has not.

    Examples
    --------
    >>> import pandas as pd
    >>> from twinforest import bridge
    >>> frame = pd.DataFrame({"y": [1.0, 3.0, 4.0, 8.0], "arm": ["a", "a", "b", "b"]})
    >>> bridge.run_r("coef(lm(y ~ arm, d))", d=frame).round(6).to_dict()
    {'(Intercept)': 2.0, 'armb': 4.0}
    >>> bridge.run_r("list(middle = median(x), kind = class(x))", x=[1.0, 2.0, 6.0])
    {'middle': array([2.]), 'kind': ['numeric']}
    """
    given = {name: tagged(value, name) for name, value in variables.items()}
    return untagged(session_for(r).call("run_code", _print, code=code, variables=given))


def _print(stream: str, text: str) -> None:
    print(text, end="", file=getattr(sys, stream))


def versions(r: R | None = None) -> dict[str, str]:
    """Ask the running R for its version and those of its packages.

    Parameters
    ----------
    r : R, optional
        The R to use. The default is `R.from_environment()`.

    Returns
    -------
    dict
        The versions of R, grf, dbarts, FNN and the packages that were added, as text.

    Examples
    --------
    >>> from twinforest import bridge
    >>> bridge.versions(bridge.R())["grf"]
    '2.6.1'
    """
    return session_for(r).versions()


def loaded_versions() -> Iterator[tuple[str, str]]:
    """The versions of each R that this process is running, and of the packages that it has loaded."""
    for (owner, _), session in list(_sessions.items()):
        if owner == os.getpid() and session.worker_pid is not None:
            with contextlib.suppress(RWorkerDied):
                for name, (version,) in session.call("loaded_versions").items():
                    yield name if name == "R" else f"R package {name}", version
