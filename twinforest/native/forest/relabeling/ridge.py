"""The labels of local linear splits: the residuals of a ridge regression in the node."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.matrices import IN_EIGHTS, IN_FOURS, IN_TWOS, SMALL_PRODUCT, ordered_sum, solve_symmetric
from twinforest.native.forest.statistics import FIRST_FREE, LABEL, new_statistics, relabel
from twinforest.native.jit.compiler import helper, implements, inlined

_ROW = FIRST_FREE


class RidgeRelabeling(NamedTuple):
    design: Array
    """An intercept, the covariates, and last the outcome."""
    ridge: float
    by_column: bool
    fewest_rows: int
    """Smaller nodes keep the residuals of the global fit."""
    gram: Array
    """Workspace from here on."""
    coefficients: Array
    swaps: Array
    products: Array


def ridge_relabeling(design: Array, ridge: float, by_column: bool, fewest_rows: int) -> RidgeRelabeling:
    terms = design.shape[1] - 1
    workspace = np.empty((terms, terms)), np.empty(terms), np.empty(terms, np.int64), np.empty(max(design.shape))
    return RidgeRelabeling(design, ridge, by_column, fewest_rows, *workspace)


def ridge_statistics(global_residuals: Array) -> Array:
    statistics = new_statistics(len(global_residuals), None)
    statistics[:, LABEL], statistics[:, _ROW] = global_residuals, np.arange(len(statistics))
    return statistics


@implements(relabel, RidgeRelabeling)
def _relabel(relabeling: RidgeRelabeling, statistics: Array, totals: Array) -> bool:
    if len(statistics) < relabeling.fewest_rows:
        return True
    coefficients, total = relabeling.coefficients, 0.0
    _fit(relabeling, statistics)
    for row in statistics:
        values, fitted = relabeling.design[np.uint64(row[_ROW])], 0.0
        for term in range(len(coefficients)):
            fitted += values[term] * coefficients[term]
        row[LABEL] = fitted - values[len(coefficients)]
        total += row[LABEL]
    totals[LABEL] = total
    return True


@inlined
def _fit(relabeling: RidgeRelabeling, statistics: Array) -> None:
    """Every sum is in grf's order, since the labels' last bits choose between tied splits."""
    gram, coefficients, num_terms = relabeling.gram, relabeling.coefficients, len(relabeling.gram)
    _fill_gram(relabeling, statistics)
    trace = 0.0
    for term in range(num_terms):
        trace += gram[term, term]
    for term in range(1, num_terms):
        gram[term, term] += relabeling.ridge * (gram[term, term] if relabeling.by_column else trace / num_terms)
    order = IN_FOURS if len(statistics) + num_terms + 1 < SMALL_PRODUCT else IN_TWOS
    for term in range(num_terms):
        coefficients[term] = _product(relabeling, statistics, term, num_terms, order)
    solve_symmetric(gram, coefficients, relabeling.swaps, relabeling.products)


@inlined
def _fill_gram(relabeling: RidgeRelabeling, statistics: Array) -> None:
    gram, num_terms = relabeling.gram, len(relabeling.gram)
    if len(statistics) + 2 * num_terms < SMALL_PRODUCT:
        for first in range(num_terms):
            for second in range(first + 1):
                gram[first, second] = _product(relabeling, statistics, first, second, IN_FOURS)
    else:
        for first in range(num_terms):
            for second in range(first + 1):
                gram[first, second] = 0
        for row in statistics:
            values = relabeling.design[np.uint64(row[_ROW])]
            for first in range(num_terms):
                value, sums = values[first], gram[first]
                for second in range(first + 1):
                    sums[second] += value * values[second]
        # grf's library works in blocks of four rows and four columns, and sums a pair of rows left over another way.
        in_blocks = num_terms - num_terms % 4
        for first in range(in_blocks, num_terms - num_terms % 2):
            for second in range(in_blocks):
                gram[first, second] = _product(relabeling, statistics, first, second, IN_EIGHTS)
    for first in range(num_terms):
        for second in range(first):
            gram[second, first] = gram[first, second]


@helper
def _product(relabeling: RidgeRelabeling, statistics: Array, first: int, second: int, order: int) -> float:
    """Of two columns of the design, over the node's rows."""
    for place in range(len(statistics)):
        values = relabeling.design[np.uint64(statistics[place, _ROW])]
        relabeling.products[place] = values[first] * values[second]
    return ordered_sum(relabeling.products[: len(statistics)], order)
