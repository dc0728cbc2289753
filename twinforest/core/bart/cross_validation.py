"""The plan of dbarts' cross-validation: a grid of priors, each tried on the same number of random divisions."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from twinforest.core import settings
from twinforest.core.bart.options import BartOptions, Chi, check_k, check_positive
from twinforest.core.messages import counted
from twinforest.core.streams import RStream
from twinforest.core.typing import Array

Loss = str | Callable[[Array, Array, Array | None], float]
_REPLICATIONS_PER_BLOCK = 5


class Cell(NamedTuple):
    n_trees: int
    k: float | Chi
    power: float
    base: float


@dataclass(frozen=True)
class CrossValidation:
    cells: list[Cell]
    """In the order in which they run."""
    n_reps: int
    method: str
    n_test: float
    """The number of folds, or under random subsampling the share of rows that is tested."""
    n_burn: tuple[int, ...]
    """For the start, for a new cell, and for any other fold."""
    loss: Loss
    num_blocks: int
    """The replications run in so many consecutive blocks, each with a sampler of its own. R has one for each thread."""

    def options_for(self, options: BartOptions, seed: int | RStream) -> BartOptions:
        """Those of a sampler at its start. A stream is drawn from as it is."""
        return replace(options, **self.cells[0]._asdict(), start="leaves", seed=seed)

    def test_sizes(self, num_rows: int) -> list[int]:
        if self.method == "k-fold":
            return [len(fold) for fold in np.array_split(np.arange(num_rows), int(self.n_test))]
        return [int(num_rows * self.n_test + 0.5)]


def check_plan(given: dict[str, Any], num_rows: int, probit: bool, k: Any, num_blocks: int | None) -> CrossValidation:
    """Without `num_blocks`, their number depends on the plan alone, so that the threads cannot change the result."""
    ks = _values("k", k, lambda _, each: check_k(each))
    if len(ks) > 1 and any(isinstance(each, Chi) for each in ks):
        raise ValueError("k must be numbers, or one Chi. Try a hyperprior in a call of its own.")
    grid = (
        _values("n_trees", given["n_trees"], settings.whole_number),
        sorted(ks, reverse=True),
        _values("power", given["power"], check_positive),
        _values("base", given["base"], lambda name, each: settings.number_in(name, each, 0, 1)),
    )
    cells, n_reps = [Cell(*each) for each in itertools.product(*grid)], settings.whole_number("n_reps", given["n_reps"])
    method, n_test = settings.one_of("method", given["method"], ("k-fold", "random subsample")), given["n_test"]
    if method == "k-fold":
        n_test = settings.whole_number("n_test", 5 if n_test is None else n_test, least=3, most=num_rows)
    else:
        n_test = settings.number_in("n_test", 0.2 if n_test is None else n_test, 0, 1)
    n_burn = [settings.whole_number("n_burn", each, least=0) for each in np.atleast_1d(given["n_burn"]).tolist()]
    if len(n_burn) not in (1, 3):
        raise ValueError(f"n_burn must be one number or three, not {given['n_burn']!r}.")
    loss = ("log" if probit else "rmse") if given["loss"] is None else given["loss"]
    if not callable(loss) and settings.one_of("loss", loss, ("rmse", "log", "mcr")) != "rmse" and not probit:
        raise ValueError(f'loss={loss!r} needs an outcome with two values. Use "rmse".')
    total = len(cells) * n_reps
    num_blocks = min(total, num_blocks or -(-total // _REPLICATIONS_PER_BLOCK))
    plan = CrossValidation(cells, n_reps, method, n_test, tuple(n_burn * 3)[:3], loss, num_blocks)
    if not 0 < (size := plan.test_sizes(num_rows)[0]) < num_rows - 1:
        raise ValueError(
            f"n_test={n_test:g} tests {size:,} of {counted(num_rows)}. Leave some to test, and two to fit."
        )
    return plan


def _values(name: str, given: Any, check: Callable[[str, Any], Any]) -> list[Any]:
    values = [check(name, each) for each in (given if np.ndim(given) else [given])]
    if not values or len(set(values)) < len(values):
        raise ValueError(f"{name} must list at least one value, and each only once, not {given!r}.")
    return values
