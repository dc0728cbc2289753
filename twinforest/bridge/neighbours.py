"""k-nearest neighbours, found by FNN."""

from dataclasses import dataclass

from twinforest.bridge.runtime import R
from twinforest.bridge.session import session_for
from twinforest.core.neighbours import BaseCausalKNN
from twinforest.core.typing import Array


@dataclass(kw_only=True, eq=False, repr=False)
class CausalKNN(BaseCausalKNN):
    """`FNN::get.knnx` in each arm. Among rows that tie for the k-th place, FNN takes whichever it meets first."""

    r: R | None = None

    def _follows_r(self) -> bool:
        return True

    def _index(self, X: Array, y: Array, w: Array, k: int) -> "FnnNeighbours":
        return FnnNeighbours(self.r, X, y, w, k)


@dataclass
class FnnNeighbours:
    departures = ()

    r: R | None
    X: Array
    y: Array
    w: Array
    k: int

    def predict_with_variance(self, X: Array) -> tuple[Array, Array]:
        found = session_for(self.r).call("knn_effects", X=self.X, y=self.y, w=self.w, k=self.k, points=X)
        return found["estimates"], found["variances"]
