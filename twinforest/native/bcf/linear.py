"""The linear terms, which are drawn together: the clusters' own, the common ones, and a stretch of the effects.

Each is drawn with those before it in that list integrated out. One at a time, they would barely move.
"""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.bcf.prior import Forest, accepts, log_scale_prior
from twinforest.native.bcf.regression import draw_coefficients, eliminate
from twinforest.native.jit.compiler import helper
from twinforest.native.jit.lanes import LANES, lane_numbers, spread, sum_lanes, where
from twinforest.native.jit.memory import get, load, store
from twinforest.native.random.mt32 import uniform
from twinforest.native.random.variates import normal

OWN_INTERCEPT, OWN_EFFECT, INTERCEPT, EFFECT, PROPENSITY, TREATED_SHARE, STRETCH, RESIDUAL = range(LANES)
"""The columns of the design. STRETCH is the effect forest's part of the outcome. An unused column is 0."""
_PRIOR_SPREADS = np.array([1.0, 0.5, 2.0, 2.0, 4.0, 4.0])
"""The scales of the half-normal priors on the clusters' two spreads, and then the common terms' standard deviations."""


class Linear(NamedTuple):
    design: Array
    """rows × LANES. The last two columns are filled in as they are needed."""
    clusters: Array
    """All 0 if there are none."""
    spreads: Array
    """The standard deviation of each column's coefficients."""
    coefficients: Array
    """clusters × LANES. The common terms are the same in every row."""
    products: Array
    """Workspace: each cluster's cross-products."""
    eliminated: Array
    """Workspace: those without the cluster's own terms, and last their sum without the common terms."""


def start_linear(design: Array, clusters: Array) -> Linear:
    count = int(clusters.max()) + 1
    products, eliminated = np.zeros((count, LANES, LANES)), np.zeros((count + 1, LANES, LANES))
    return Linear(design, clusters, _PRIOR_SPREADS.copy(), np.zeros((count, LANES)), products, eliminated)


@helper
def update_linear(generator: Array, linear: Linear, effects: Forest, precisions: Array, residuals: Array) -> None:
    _sum_products(linear, effects, precisions, residuals)
    num_clusters = len(linear.products)
    if num_clusters > 1:
        _update_spreads(generator, linear)
    _log_evidence(linear)
    pooled, common = linear.eliminated[-1], linear.coefficients[0]
    stretch = _draw_stretch(generator, effects, pooled[STRETCH, STRETCH], pooled[RESIDUAL, STRETCH])
    common[STRETCH] = stretch - 1
    draw_coefficients(generator, pooled, LANES, INTERCEPT, STRETCH, common)
    for cluster in range(num_clusters):
        store(linear.coefficients[cluster], 0, load(common, 0))
        draw_coefficients(generator, linear.eliminated[cluster], LANES, 0, INTERCEPT, linear.coefficients[cluster])
    for row in range(len(residuals)):
        terms = load(linear.design, LANES * row) * load(linear.coefficients, LANES * get(linear.clusters, row))
        residuals[row] = linear.design[row, RESIDUAL] - sum_lanes(terms)
        effects.fits[row] *= stretch
    for cluster in range(num_clusters):
        linear.coefficients[cluster, STRETCH] = 0.0
    effects.state[0].scale *= stretch
    for slot, size in enumerate(effects.trees.sizes):
        for leaf in effects.trees.leaves[slot, :size]:
            leaf.value *= stretch


@helper
def _sum_products(linear: Linear, effects: Forest, precisions: Array, residuals: Array) -> None:
    """The response is the residual with the linear terms left out of the model."""
    for place in range(0, linear.products.size, LANES):
        store(linear.products, place, 0.0)
    for row in range(len(residuals)):
        cluster, values = get(linear.clusters, row), load(linear.design, LANES * row)
        response = residuals[row] + sum_lanes(values * load(linear.coefficients, LANES * cluster))
        values = where(lane_numbers() == STRETCH, spread(linear.design[row, EFFECT] * effects.fits[row]), values)
        values = where(lane_numbers() == RESIDUAL, spread(response), values)
        store(linear.design, LANES * row, values)
        weighted = values * precisions[row]
        for column in range(LANES):
            place = LANES * (LANES * cluster + column)
            store(linear.products, place, load(linear.products, place) + weighted * linear.design[row, column])


@helper
def _log_evidence(linear: Linear) -> float:
    """The marginal likelihood at the present spreads, without any stretch. It fills `eliminated`."""
    pooled, prices = linear.eliminated[-1], 0.0
    for column in range(LANES):
        store(pooled[column], 0, 0.0)
    for cluster in range(len(linear.products)):
        own = linear.eliminated[cluster]
        for column in range(LANES):
            store(own[column], 0, load(linear.products[cluster, column], 0))
        for column in range(INTERCEPT):
            prices += eliminate(own, LANES, column, linear.spreads[column] ** -2)
        for column in range(INTERCEPT, LANES):
            store(pooled[column], 0, load(pooled[column], 0) + load(own[column], 0))
    for column in range(INTERCEPT, STRETCH):
        prices += eliminate(pooled, LANES, column, linear.spreads[column] ** -2)
    return prices - pooled[RESIDUAL, RESIDUAL] / 2


@helper
def _update_spreads(generator: Array, linear: Linear) -> None:
    evidence = _log_evidence(linear)
    for column in (OWN_INTERCEPT, OWN_EFFECT):
        old, typical = linear.spreads[column], _PRIOR_SPREADS[column]
        new = linear.spreads[column] = old * _random_factor(generator)
        proposed = _log_evidence(linear)
        prior_change = math.log(new / old) - (new**2 - old**2) / (2 * typical**2)
        if accepts(generator, proposed - evidence + prior_change):
            evidence = proposed
        else:
            linear.spreads[column] = old


@helper
def _draw_stretch(generator: Array, effects: Forest, square: float, product: float) -> float:
    """A factor for both the scale and the leaves. Updated only in turn, they would stay small once they were."""
    stretch, density = 1.0, -math.inf
    for step in range(7):
        new = stretch * _random_factor(generator) if step else stretch
        proposed = (new - 1) * (product - (new - 1) * square / 2)
        proposed += log_scale_prior(effects.prior, new * effects.state[0].scale)
        if accepts(generator, proposed - density):
            stretch, density = new, proposed
    return stretch


@helper
def _random_factor(generator: Array) -> float:
    return math.exp(normal(generator) * math.exp(-3 * uniform(generator)))
