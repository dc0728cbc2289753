"""Making and questioning an estimator of which we know only `fit`, `predict` and `estimate`."""

import copy
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.messages import NotAvailable, counted
from twinforest.core.results import INTERVAL_COLUMNS, normal_margin
from twinforest.core.typing import Array, Table

Factory = Callable[[int], Any]
"""From a seed to an unfitted estimator."""

_SEED_NAMES = ("seed", "random_state")
_SEED_RANGE = 2**31 - 1
# The multiples of these irrational shares of the range stay as far from one another as any can.
_REPLICATION_STEP = round(_SEED_RANGE * (5**0.5 - 1) / 2)
_SIDE_STEP = round(_SEED_RANGE * (2**0.5 - 1))


def distant_seed(origin: int, replication: int, side: int = 0) -> int:
    """Nearby seeds share trees. Among 10,000 replications, or 10,000 sides, any two are 75,000 or more apart."""
    return (_first_seed(origin) + replication * _REPLICATION_STEP + side * _SIDE_STEP) % _SEED_RANGE


@functools.cache
def _first_seed(origin: int) -> int:
    return int(np.random.SeedSequence(origin).generate_state(1)[0])


@dataclass(frozen=True)
class _Copies:
    template: Any

    def __call__(self, seed: int) -> Any:
        if isinstance(self.template, type):
            return self.template(**{name: seed for name in _SEED_NAMES if name in _parameters(self.template)})
        estimator = copy.deepcopy(self.template)
        for name in _SEED_NAMES:
            if hasattr(estimator, name):
                setattr(estimator, name, seed)
        return estimator


def as_factory(estimator: Any) -> Factory:
    """Takes a function of the seed, or an estimator or its class, whose `seed` or `random_state` is then set."""
    if hasattr(estimator, "fit"):
        return _Copies(estimator)
    if not callable(estimator):
        raise ValueError(
            f"Expected an estimator with a fit method, or a function from a seed to one, not {estimator!r}."
        )
    return estimator


def _parameters(function: Any) -> Any:
    return inspect.signature(function).parameters


def accepts(function: Any, name: str) -> bool:
    parameters = _parameters(function)
    return name in parameters or any(given.kind is given.VAR_KEYWORD for given in parameters.values())


def required_arguments(function: Any) -> int:
    """How many positional arguments have no default."""
    return sum(
        given.default is given.empty and given.kind < given.VAR_POSITIONAL for given in _parameters(function).values()
    )


def fit_on(estimator: Any, X: Table, y: Any, w: Any, **arguments: Any) -> Any:
    given = {name: value for name, value in arguments.items() if value is not None}
    for name in ("clusters", "sample_weight"):
        if name in given and not accepts(estimator.fit, name):
            raise NotAvailable(f"{type(estimator).__name__}.fit takes no {name}.")
    # Copies, so that an estimator that writes to its input cannot change what the others see.
    estimator.fit(*copy.deepcopy((X, y, w)), **copy.deepcopy(given))
    return estimator


def read_intervals(
    fit: Any, X: Table | None, num_points: int, level: float = 0.95, X_train: Table | None = None
) -> Array:
    """points × (estimate, std_error, lower, upper), all finite. Without X, the points are the training rows."""
    X = X_train if X is None and required_arguments(fit.estimate) else X
    table = pd.DataFrame(fit.estimate(*(() if X is None else (copy.deepcopy(X),)), level=level))
    if absent := [name for name in INTERVAL_COLUMNS if name not in table]:
        raise ValueError(f"estimate must return the columns {INTERVAL_COLUMNS}, but {absent} are missing.")
    if len(table) != num_points:
        raise ValueError(f"estimate returned {counted(len(table))} for {counted(num_points, 'point')}.")
    columns = [table[name].to_numpy(dtype=np.float64) for name in INTERVAL_COLUMNS]
    return _finite(np.column_stack(columns), "estimate")


def read_average(fit: Any, level: float = 0.95) -> Array:
    """The same four numbers for the average effect. Raises `NotAvailable` if the estimator offers none."""
    if not hasattr(fit, "average_treatment_effect"):
        raise NotAvailable(f"{type(fit).__name__} has no average_treatment_effect.")
    takes_level = "level" in _parameters(fit.average_treatment_effect)
    average = fit.average_treatment_effect(**({"level": level} if takes_level else {}))
    margin = normal_margin(level) * average.std_error
    limits = (average.estimate - margin, average.estimate + margin)
    if hasattr(average, "lower") and (takes_level or level == 0.95):
        limits = (average.lower, average.upper)
    return _finite(np.array([average.estimate, average.std_error, *limits], np.float64), "average_treatment_effect")


def _finite(values: Array, method: str) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(f"{method} returned {counted((~np.isfinite(values)).sum(), 'missing or infinite value')}.")
    return values
