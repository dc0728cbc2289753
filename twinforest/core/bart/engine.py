"""The seam between a BART estimator and its engine, and the questions that a posterior answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from twinforest.core.bart.data import BartData
from twinforest.core.bart.options import BartOptions
from twinforest.core.departures import Departure
from twinforest.core.typing import Array

Quantity = Literal["latent", "mean", "effect"]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Query:
    X: Array
    offset: Array
    quantity: Quantity
    """"mean" is a probability under probit. "effect" is its change as the last column goes from 0 to 1."""
    num_threads: int
    rows: Array | None = None
    """The points' positions, if they are training rows as they were."""


class Posterior(Protocol):
    """A summary is a matrix with the columns mean, standard deviation, lower and upper limit."""

    sigma: Array
    """chains × draws, as is `k`."""
    k: Array
    sigest: float
    stream_state: Array | None
    """Where the fit left R's stream, if it was given one."""
    departures: tuple[Departure, ...]

    def split_counts(self) -> Array:
        """chains × draws × columns."""

    def draws(self, query: Query) -> Array:
        """chains × draws × rows."""

    def means(self, query: Query) -> Array: ...

    def summaries(self, query: Query, level: float, predictive: bool) -> Array: ...

    def average(self, query: Query, level: float, weights: Array | None = None) -> tuple[Array, Array]:
        """The weighted mean over the rows within each draw, as chains × draws, and its summary."""


class BartEngine(Protocol):
    def sample(self, data: BartData, options: BartOptions, num_threads: int) -> Posterior: ...

    def for_each_fold(self, work: Callable[[int], Result], folds: range, num_threads: int) -> list[Result]:
        """Run several small fits, at once if the engine can."""
