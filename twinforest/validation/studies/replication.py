"""One replication: a data set, and what each estimator made of it."""

import hashlib
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from twinforest.bridge.errors import RSetupError
from twinforest.core import machine, progress
from twinforest.core.messages import NotAvailable
from twinforest.core.typing import Array, Table
from twinforest.validation.designs import Dataset, Design
from twinforest.validation.subjects import Factory, fit_on, read_average, read_intervals
from twinforest.validation.timing import stopwatch

OK, FAILED, NOT_AVAILABLE = "ok", "failed", "not available"
ESTIMATE, STD_ERROR, LOWER, UPPER, TRUTH = range(5)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    design: str
    estimator: str
    replication: int
    seed: int
    status: str
    message: str
    """The error, or else the first warning."""
    seconds: float
    points: str
    """A digest of the test points. Variance over replications means something only where these stay the same."""
    rows: Array | None = None
    """points × (estimate, std_error, lower, upper, truth). `average` is one such row."""
    average: Array | None = None


@dataclass(frozen=True)
class Replication:
    design: Design
    number: int
    data_seed: tuple[int, ...]
    estimators: dict[str, tuple[Factory, int]]
    level: float

    def run(self, num_threads: int | None) -> list[Outcome]:
        # Linear algebra always gets one thread, since its last bits depend on how many it has.
        with machine.limit_threads(num_threads), progress.hidden(), _thread_pools().limit(limits=1):
            data = self.design.generate(self.data_seed)
            return [self._run_one(name, data) for name in self.estimators]

    def _run_one(self, name: str, data: Dataset) -> Outcome:
        factory, seed = self.estimators[name]
        rows = average = None
        with stopwatch() as watch, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                fit = fit_on(
                    factory(seed), data.X, data.y, data.w, clusters=data.clusters, sample_weight=data.sample_weight
                )
                found = read_intervals(fit, data.X_test, len(data.effects), self.level), read_average(fit, self.level)
            except RSetupError:
                raise  # No fault of the estimator's, and every other replication would meet it too.
            except Exception as error:
                status = NOT_AVAILABLE if isinstance(error, NotAvailable) else FAILED
                message = f"{type(error).__name__}: {error}"
            else:
                truth = np.mean(data.effects) if data.average_effect is None else data.average_effect
                rows = np.column_stack([found[0], data.effects])
                average = None if found[1] is None else np.append(found[1], truth)[None]
                status, message = OK, str(caught[0].message) if caught else ""
        return Outcome(
            design=self.design.name,
            estimator=name,
            replication=self.number,
            seed=seed,
            status=status,
            message=message,
            seconds=watch.seconds,
            points=digest(data.X if data.X_test is None else data.X_test),
            rows=rows,
            average=average,
        )


def digest(table: Table) -> str:
    """In single precision, so that the last bits of another processor's arithmetic do not count."""
    values = np.asarray(table)
    if values.dtype.kind in "fiub":
        return hashlib.sha256(values.astype(np.float32).tobytes()).hexdigest()[:16]
    return hashlib.sha256(pd.DataFrame(values).to_csv().encode()).hexdigest()[:16]


_controllers: list[ThreadpoolController] = []


def _thread_pools() -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small fit, so it is done once."""
    if not _controllers:
        _controllers.append(ThreadpoolController())
    return _controllers[0]
