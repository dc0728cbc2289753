"""The seams of the simple estimators, k-NN and Robinson's. Forests and BART have theirs in their own folders."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from twinforest.core.departures import Departure
from twinforest.core.results import Average
from twinforest.core.typing import Array


@dataclass(frozen=True)
class NeighboursSpec:
    X: Array
    y: Array
    w: Array
    k: int
    match_r: bool


class FittedNeighbours(Protocol):
    @property
    def departures(self) -> tuple[Departure, ...]: ...

    def predict_with_variance(self, X: Array, num_threads: int) -> tuple[Array, Array]: ...


@dataclass(frozen=True)
class SlopeSpec:
    """A regression of the outcome's residuals on the treatment's."""

    y: Array
    w: Array
    weights: Array | None
    clusters: Array | None
    classical: bool
    match_r: bool


NeighboursEngine = Callable[[NeighboursSpec], FittedNeighbours]
SlopeEngine = Callable[[SlopeSpec], Average]
