"""The engines of the simple estimators: FNN for the neighbours, and `lm` with sandwich for Robinson's slope."""

from dataclasses import dataclass

from twinforest.bridge.runtime import R
from twinforest.bridge.session import session_for
from twinforest.core.engines import NeighboursSpec, SlopeSpec
from twinforest.core.results import Average
from twinforest.core.typing import Array


@dataclass(frozen=True)
class FnnNeighbours:
    """A `FittedNeighbours`."""

    departures = ()
    r: R | None
    spec: NeighboursSpec

    def predict_with_variance(self, X: Array, num_threads: int) -> tuple[Array, Array]:
        spec = self.spec
        found = session_for(self.r).call("knn_effects", X=spec.X, y=spec.y, w=spec.w, k=spec.k, points=X)
        return found["estimates"], found["variances"]


def slope_by_lm(r: R | None, spec: SlopeSpec) -> Average:
    rows = {"y": spec.y, "w": spec.w, "weights": spec.weights, "clusters": spec.clusters}
    return Average(*session_for(r).call("residual_slope", **rows, classical=spec.classical).tolist())
