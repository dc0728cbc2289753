"""Functions of single numbers, by the C library as in R. numpy has routines of its own, which round otherwise."""

import math
from typing import Any

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.arithmetic.normal import normal_probability, normal_quantile, upper_normal_quantile
from twinforest.native.jit.arrays import read_only
from twinforest.native.jit.compiler import inlined, kernel

EXP, LOG, LOG1P, SIN, COS, PLOGIS, PNORM, QNORM, UPPER_QNORM = range(9)


def apply(function: int, values: Any) -> Array:
    results = np.empty(np.shape(values))
    _apply(function, read_only(values).reshape(-1), results.reshape(-1))
    return results


def power(bases: Any, exponents: Any) -> Array:
    """Both broadcast as in numpy."""
    results = np.empty(np.broadcast_shapes(np.shape(bases), np.shape(exponents)))
    flat = (each if np.size(each) == 1 else np.broadcast_to(each, results.shape) for each in (bases, exponents))
    bases, exponents = (read_only(each).reshape(-1) for each in flat)
    _raise(bases, exponents, results.reshape(-1))
    return results


@kernel
def _apply(function: int, values: Array, results: Array) -> None:
    for place, x in enumerate(values):
        results[place] = _evaluate(function, x)


@inlined
def _evaluate(function: int, x: float) -> float:
    if function == EXP:
        return math.exp(x)
    if function == LOG:
        return math.log(x)
    if function == LOG1P:
        return math.log1p(x)
    if function == SIN:
        return math.sin(x)
    if function == COS:
        return math.cos(x)
    if function == PLOGIS:
        return 1 / (1 + math.exp(-x))
    if function == PNORM:
        return normal_probability(x)
    if 0 < x < 1:
        return normal_quantile(x) if function == QNORM else upper_normal_quantile(x)
    return (x - 0.5) * (math.inf if function == QNORM else -math.inf) if x == 0 or x == 1 else math.nan


@kernel
def _raise(bases: Array, exponents: Array, results: Array) -> None:
    """Each of the first two has one value, or one for each result."""
    for place in range(len(results)):
        base, exponent = bases[place if len(bases) > 1 else 0], exponents[place if len(exponents) > 1 else 0]
        if exponent == 2:
            results[place] = base * base
        elif base < 0 and (math.isinf(exponent) or exponent != np.floor(exponent)):
            results[place] = math.nan  # The C library has answers for an infinite base or exponent, but R has none.
        else:
            results[place] = math.pow(base if base else 0.0, exponent)
