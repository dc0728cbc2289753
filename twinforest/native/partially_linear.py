"""Residual-on-residual regression (Robinson 1988)."""

import numpy as np

from twinforest.core.engines import SlopeSpec
from twinforest.core.results import Average
from twinforest.core.weighting import Weighted
from twinforest.native.inference.averages import residual_slope


def fit_slope(spec: SlopeSpec) -> Average:
    """A `SlopeEngine`."""
    rows = Weighted(np.ones(len(spec.w)) if spec.weights is None else spec.weights, spec.clusters)
    with np.errstate(all="ignore"):
        return residual_slope(rows, spec.y, spec.w, spec.match_r, spec.classical)
