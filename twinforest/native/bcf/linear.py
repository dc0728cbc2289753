"""The linear terms: each level's own intercept and effect, the common terms, and a stretch of the effect forest.

A *grouping* is the clusters, or a category with many levels. Its terms are drawn together with the others, each with
those before it in that list integrated out. One at a time, they would barely move.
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
"""The scales of the half-normal priors on a grouping's two spreads, and then the common terms' standard deviations."""


class Linear(NamedTuple):
    design: Array
    """rows × LANES. The last two columns are filled in as they are needed."""
    levels: Array
    """groupings × rows, each counting from 0. Without any grouping, all rows are in one level that has no terms."""
    starts: Array
    """Where each grouping's levels start in `own`, and last their number."""
    spreads: Array
    """groupings × 2: the standard deviations of the levels' intercepts and effects."""
    own: Array
    """levels × LANES, of which only the first two columns are not 0."""
    common: Array
    """LANES coefficients, which are 0 but for the common terms."""
    products: Array
    """Workspace: the cross-products within each level of one grouping."""
    eliminated: Array
    """Workspace: those without the level's own terms, and last their sum without the common terms."""


def start_linear(design: Array, groupings: list[tuple[Array, int]]) -> Linear:
    """A grouping is each row's level, and the number of levels."""
    design = design.copy()
    design[:, [OWN_INTERCEPT, OWN_EFFECT]] = design[:, [INTERCEPT, EFFECT]] * bool(groupings)
    levels, counts = zip(*groupings or [(np.zeros(len(design)), 1)], strict=True)
    products, eliminated = np.zeros((max(counts), LANES, LANES)), np.zeros((max(counts) + 1, LANES, LANES))
    spreads, own = np.tile(_PRIOR_SPREADS[:INTERCEPT], (len(counts), 1)), np.zeros((sum(counts), LANES))
    starts = np.cumsum([0, *counts])
    return Linear(design, np.array(levels, np.int64), starts, spreads, own, np.zeros(LANES), products, eliminated)


@helper
def update_linear(generator: Array, linear: Linear, effects: Forest, precisions: Array, residuals: Array) -> None:
    for grouping in range(len(linear.levels)):
        levels = linear.levels[grouping]
        own, spreads = linear.own[linear.starts[grouping] : linear.starts[grouping + 1]], linear.spreads[grouping]
        _sum_products(linear, levels, own, effects, precisions, residuals)
        if len(own) > 1:
            _update_spreads(generator, linear, len(own), spreads)
        _log_evidence(linear, len(own), spreads)
        pooled, common = linear.eliminated[-1], linear.common
        stretch = _draw_stretch(generator, effects, pooled[STRETCH, STRETCH], pooled[RESIDUAL, STRETCH])
        common[STRETCH] = stretch - 1
        draw_coefficients(generator, pooled, LANES, INTERCEPT, STRETCH, common)
        for level in range(len(own)):
            terms = own[level]
            store(terms, 0, load(common, 0))
            draw_coefficients(generator, linear.eliminated[level], LANES, 0, INTERCEPT, terms)
            store(terms, 0, load(terms, 0) - load(common, 0))
        for row in range(len(residuals)):
            coefficients = load(common, 0) + load(own, LANES * get(levels, row))
            residuals[row] = linear.design[row, RESIDUAL] - sum_lanes(load(linear.design, LANES * row) * coefficients)
        common[STRETCH] = 0.0
        _stretch_forest(effects, stretch)


@helper
def _sum_products(
    linear: Linear, levels: Array, own: Array, effects: Forest, precisions: Array, residuals: Array
) -> None:
    """The response is the residual with this grouping's terms and the common ones left out of the model."""
    for place in range(0, len(own) * LANES * LANES, LANES):
        store(linear.products, place, 0.0)
    for row in range(len(residuals)):
        level, values = get(levels, row), load(linear.design, LANES * row)
        response = residuals[row] + sum_lanes(values * (load(linear.common, 0) + load(own, LANES * level)))
        values = where(lane_numbers() == STRETCH, spread(linear.design[row, EFFECT] * effects.fits[row]), values)
        values = where(lane_numbers() == RESIDUAL, spread(response), values)
        store(linear.design, LANES * row, values)
        weighted = values * precisions[row]
        for column in range(LANES):
            place = LANES * (LANES * level + column)
            store(linear.products, place, load(linear.products, place) + weighted * linear.design[row, column])


@helper
def _log_evidence(linear: Linear, num_levels: int, spreads: Array) -> float:
    """The marginal likelihood at these spreads, without any stretch. It fills `eliminated`."""
    pooled, prices = linear.eliminated[-1], 0.0
    for column in range(LANES):
        store(pooled[column], 0, 0.0)
    for level in range(num_levels):
        products = linear.eliminated[level]
        for column in range(LANES):
            store(products[column], 0, load(linear.products[level, column], 0))
        for column in range(INTERCEPT):
            prices += eliminate(products, LANES, column, spreads[column] ** -2)
        for column in range(INTERCEPT, LANES):
            store(pooled[column], 0, load(pooled[column], 0) + load(products[column], 0))
    for column in range(INTERCEPT, STRETCH):
        prices += eliminate(pooled, LANES, column, _PRIOR_SPREADS[column] ** -2)
    return prices - pooled[RESIDUAL, RESIDUAL] / 2


@helper
def _update_spreads(generator: Array, linear: Linear, num_levels: int, spreads: Array) -> None:
    evidence = _log_evidence(linear, num_levels, spreads)
    for column in (OWN_INTERCEPT, OWN_EFFECT):
        old, typical = spreads[column], _PRIOR_SPREADS[column]
        new = spreads[column] = old * _random_factor(generator)
        proposed = _log_evidence(linear, num_levels, spreads)
        if accepts(generator, proposed - evidence + math.log(new / old) - (new**2 - old**2) / (2 * typical**2)):
            evidence = proposed
        else:
            spreads[column] = old


@helper
def _stretch_forest(forest: Forest, stretch: float) -> None:
    forest.state[0].scale *= stretch
    for row in range(len(forest.fits)):
        forest.fits[row] *= stretch
    for slot, size in enumerate(forest.trees.sizes):
        for leaf in forest.trees.leaves[slot, :size]:
            leaf.value *= stretch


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
