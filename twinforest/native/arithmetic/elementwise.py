"""Functions of single numbers, by the C library as in R. numpy has routines of its own, which round otherwise."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from twinforest.core.machine import thread_count
from twinforest.core.typing import Array
from twinforest.native.arithmetic.normal import normal_probability, normal_quantile, upper_normal_quantile
from twinforest.native.jit.arrays import read_only
from twinforest.native.jit.compiler import inlined, kernel
from twinforest.native.parallel import run_tasks, split_evenly

EXP, LOG, LOG1P, SIN, COS, PLOGIS, PNORM, QNORM, UPPER_QNORM = range(9)
_LEAST_SHARED, _TASK_SIZE = 250_000, 500_000


def apply(function: int, values: Any) -> Array:
    results = np.empty(np.shape(values))
    _in_parts(functools.partial(_apply, function), [values], results)
    return results


def power(bases: Any, exponents: Any) -> Array:
    """Both broadcast as in numpy."""
    results = np.empty(np.broadcast_shapes(np.shape(bases), np.shape(exponents)))
    spread = [each if np.size(each) == 1 else np.broadcast_to(each, results.shape) for each in (bases, exponents)]
    _in_parts(_raise, spread, results)
    return results


def _in_parts(run: Callable[..., None], arguments: list[Any], results: Array) -> None:
    """The C library takes one number at a time, so long arrays are shared among threads."""
    *inputs, outputs = *(read_only(each).reshape(-1) for each in arguments), results.reshape(-1)

    def run_part(part: range) -> None:
        run(*(each if len(each) == 1 else each[part.start : part.stop] for each in (*inputs, outputs)))

    if len(outputs) < _LEAST_SHARED:
        return run(*inputs, outputs)
    num_threads = thread_count(None)
    size = min(_TASK_SIZE, max(_LEAST_SHARED // 2, -(-len(outputs) // num_threads)))
    run_tasks(run_part, split_evenly(len(outputs), size, num_threads), num_threads, "Computing")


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
