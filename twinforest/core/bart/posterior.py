"""The questions that a BART fit answers, whoever sampled it."""

from dataclasses import dataclass
from typing import Literal, Protocol

from twinforest.core.departures import Departure
from twinforest.core.typing import Array


@dataclass(frozen=True)
class Query:
    X: Array
    offset: Array
    quantity: Literal["latent", "mean", "effect"]
    """"mean" is a probability under probit. "effect" is its change as the last column goes from 0 to 1."""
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
