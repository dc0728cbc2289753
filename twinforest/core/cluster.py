"""Running calls that share one large object on a Dask cluster, whose workers may come and go."""

import functools
import importlib
import pickle
import queue
import uuid
import weakref
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle
import numpy as np

from twinforest.core.typing import Array
from twinforest.core.waiting import next_item

# Dask warns of a task that is larger than 10 MB.
_PIECE_BYTES = 8_000_000
_MOST_ATTEMPTS = 3
_unpickled: dict[int, Any] = {}


class Cluster:
    """Runs `work(shared, job)` for each job. The work must leave `shared` unchanged, since threads share it.

    `shared` leaves this process once. It goes to the scheduler as the result of a task, because Dask can compute
    that again for new workers, whereas scattered data is lost with the last worker that holds it.
    """

    def __init__(self, client: Any, work: Callable[[Any, Any], Any], shared: Any) -> None:
        self._client, self._work, self._shared = client, work, shared
        self._name = f"twinforest-{uuid.uuid4().hex}"
        self._sent: Any = None
        self._running: dict[Any, Any] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._fruitless: Counter[int] = Counter()
        self._checked_call = _checking_version()
        # A worker that is going away cannot answer. Every job checks again, which also covers those that join later.
        for answer in client.run(self._checked_call, on_error="return").values():
            if isinstance(answer, ValueError):
                raise answer
        slots = [address for address, threads in client.nthreads().items() for _ in range(threads)]
        self.num_threads = max(1, len(slots))
        # Dask spreads out only groups of over twice its threads. Fewer jobs would all go to where `shared` lies.
        self._first_places = iter(2 * slots)

    def submit(self, job: Any) -> None:
        if self._sent is None or self._sent.status in ("cancelled", "error"):
            self._sent = self._send_shared()
        call = cloudpickle.dumps(functools.partial(_call_with_shared, self._work, job))
        place = next(self._first_places, None)
        preference = {} if place is None else {"workers": [place], "allow_other_workers": True}
        key = (self._name, uuid.uuid4().hex)
        future = self._client.submit(self._checked_call, call, self._sent, key=key, **preference)
        self._running[future] = job
        future.add_done_callback(self._finished.put)

    def next_finished(self) -> tuple[Any, Any]:
        """Wait for any job, and return it with its result."""
        from distributed import KilledWorker

        while True:
            future = next_item(self._finished)
            job = self._running.pop(future)
            try:
                result = future.result()
            except (KilledWorker, CancelledError):
                # Dask gives up a job that was on several dying workers, whichever job killed them, and a restart
                # cancels all jobs. We give up only if no other job gets anywhere either.
                self._fruitless[id(job)] += 1
                if self._fruitless[id(job)] == _MOST_ATTEMPTS:
                    raise
                self.submit(job)
            else:
                self._fruitless.clear()
                return job, result

    def close(self) -> None:
        if self._sent is not None:
            self._client.cancel([self._sent, *self._running])

    def _send_shared(self) -> Any:
        pickled = cloudpickle.dumps(self._shared)
        pieces = [
            self._client.submit(np.frombuffer, pickled[start : start + _PIECE_BYTES], np.uint8, pure=False)
            for start in range(0, len(pickled), _PIECE_BYTES)
        ]
        return self._client.submit(np.concatenate, pieces, pure=False)


def _checking_version() -> Callable[..., Any]:
    """Make a function that unpickles and makes a call, but only where twinforest has the version that it has here.

    Local functions are pickled with their code, so these also run on a worker that lacks this module.
    """

    def installed() -> str:
        try:
            return f"twinforest {importlib.import_module('twinforest').__version__}"
        except ImportError:
            return "no twinforest"

    ours = installed()

    def checked_call(call: bytes | None = None, shared: Any = None) -> Any:
        if (theirs := installed()) != ours:
            raise ValueError(
                f"A Dask worker has {theirs}, but this process has {ours}, so their results could differ. "
                "Install the same version on every worker, and restart them."
            )
        return None if call is None else pickle.loads(call)(shared)

    return checked_call


def _call_with_shared(work: Callable[[Any, Any], Any], job: Any, pickled: Array) -> Any:
    """A worker unpickles the shared object once, and keeps it for as long as Dask keeps its bytes there."""
    if id(pickled) not in _unpickled:
        _unpickled[id(pickled)] = pickle.loads(pickled.data)
        weakref.finalize(pickled, _unpickled.pop, id(pickled), None)
    return work(_unpickled[id(pickled)], job)
