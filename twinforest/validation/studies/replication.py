"""Running replications: generating each data set, and giving it to the methods."""

import copy
import functools
import time
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from twinforest.bridge.errors import RSetupError
from twinforest.core import machine, progress
from twinforest.core.messages import NotAvailable
from twinforest.core.typing import Array
from twinforest.validation.designs import ROWS, Design, truth_of
from twinforest.validation.studies.answers import read_answer
from twinforest.validation.studies.methods import Method
from twinforest.validation.studies.outcomes import (
    FAILED,
    IN_THE_DESIGN,
    NOT_AVAILABLE,
    OK,
    Outcome,
    as_text,
    describe_error,
)
from twinforest.validation.studies.provenance import digest, package_versions
from twinforest.validation.subjects import distant_seed
from twinforest.validation.timing import stopwatch

# Quick replications are run and stored together, since each trip to a worker or the disk takes a millisecond or more.
_BATCH_SECONDS = 0.2


class Task(NamedTuple):
    """One data set, and the methods that are to see it."""

    design: str
    replication: int
    methods: tuple[str, ...]


class Batch(NamedTuple):
    outcomes: list[Outcome]
    tasks_done: int
    versions: set[tuple[str, str]]


@dataclass(frozen=True)
class Plan:
    """All that decides a study's results."""

    designs: Mapping[str, Design]
    methods: Mapping[str, Method]
    sides: Mapping[str, int]
    """Methods on different sides get distant seeds."""
    seed: int
    level: float

    def data(self, design: str, replication: int) -> Any:
        return self.designs[design].generate((self.seed, zlib.crc32(design.encode()), replication))

    def seed_for(self, method: str, replication: int) -> int:
        return distant_seed(self.seed, replication, self.sides[method])

    def run(self, tasks: Sequence[Task], num_threads: int | None) -> Batch:
        """Run the first task, and as many more as fit into a batch's time."""
        outcomes, done, deadline = [], 0, time.perf_counter() + _BATCH_SECONDS
        # Linear algebra always gets one thread, since its last bits depend on how many it has.
        with machine.limit_threads(num_threads), progress.hidden(), _thread_pools().limit(limits=1):
            while done < len(tasks) and (not done or time.perf_counter() < deadline):
                outcomes += self._run_task(tasks[done])
                done += 1
        return Batch(outcomes, done, package_versions())

    def failures(self, task: Task, message: str) -> list[Outcome]:
        return [self._outcome(task, method, status=FAILED, message=message, seconds=0.0) for method in task.methods]

    def _outcome(self, task: Task, method: str, **found: Any) -> Outcome:
        seed = self.seed_for(method, task.replication)
        return Outcome(design=task.design, estimator=method, replication=task.replication, seed=seed, **found)

    def _run_task(self, task: Task) -> list[Outcome]:
        try:
            data = self.data(task.design, task.replication)
            truth, points = truth_of(data), ""
            if ROWS in truth and isinstance(data, Mapping) and "X" in data:
                points = digest(data["X"] if data.get("X_test") is None else data["X_test"])
        except RSetupError:
            raise
        except (Exception, SystemExit) as error:
            return self.failures(task, IN_THE_DESIGN + describe_error(error))
        return [
            self._outcome(task, name, points=points, **self._fit(name, task.replication, data, truth))
            for name in task.methods
        ]

    def _fit(self, method: str, replication: int, data: Any, truth: dict[str, Array | None]) -> dict[str, Any]:
        answers: dict[str, Any]
        with stopwatch() as watch, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                # A copy, so that a method that writes to its input cannot change what the others see.
                seed, own_data = self.seed_for(method, replication), copy.deepcopy(data)
                answers = self.methods[method].answers(own_data, truth, seed, self.level)
            except RSetupError:
                raise  # No fault of the method's, and every other replication would meet it too.
            except (Exception, SystemExit) as error:
                answers = {"": error}

        results, errors = {}, {}
        for target, answer in (answers or {"": ValueError("The method returned an empty dict.")}).items():
            try:
                if isinstance(answer, BaseException):
                    errors[target] = answer
                else:
                    results[target] = read_answer(answer, target, truth, self.level)
            except ValueError as error:
                errors[target] = error
        failed = [target for target, error in errors.items() if not isinstance(error, NotAvailable)]
        if failed:
            status, message = FAILED, describe_error(errors[failed[0]])
            message += f" (in the target {failed[0]!r})" * (len(answers) > 1)
        elif results:
            status, message = OK, as_text(caught[0].message) if caught else ""
        else:
            status, message = NOT_AVAILABLE, describe_error(next(iter(errors.values())))
        return {"status": status, "message": message, "seconds": watch.seconds, "results": results}


@functools.cache
def _thread_pools() -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small fit, so it is done once."""
    return ThreadpoolController()
