"""One variate of each of R's distributions, from its two parameters. Where the result is certain, nothing is spent."""

import math

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.random import variates
from twinforest.native.random.binomial import MOST_TRIALS, binomial
from twinforest.native.random.mt32 import uniform
from twinforest.native.random.poisson import draw_poisson_as_r

UNIFORM, NORMAL, LOG_NORMAL, LOGISTIC, CAUCHY = range(5)
"""These take a location and a scale."""
EXPONENTIAL, GAMMA, WEIBULL = range(5, 8)
"""These take a shape and a scale."""
BETA, CHI_SQUARE, STUDENT = range(8, 11)
BINOMIAL, POISSON, GEOMETRIC, NEGATIVE_BINOMIAL = range(11, 15)
"""The binomial takes a size and a chance. The others are Poisson counts, whose mean may have a shape and a scale."""


@kernel
def draw_variates(generator: Array, kind: int, firsts: Array, seconds: Array, match_r: bool, drawn: Array) -> None:
    """The parameters are recycled. A binomial of more than `MOST_TRIALS` gets a uniform, for the caller to invert."""
    first_place = second_place = 0
    for place in range(len(drawn)):
        first, second = firsts[first_place], seconds[second_place]
        if kind < EXPONENTIAL:
            value = first + second * _standard(generator, kind) if second else first
            drawn[place] = math.exp(value) if kind == LOG_NORMAL else value
        elif kind < BINOMIAL:
            drawn[place] = _shaped(generator, kind, first, second)
        else:
            drawn[place] = _count(generator, kind, first, second, match_r)
        first_place = first_place + 1 if first_place + 1 < len(firsts) else 0
        second_place = second_place + 1 if second_place + 1 < len(seconds) else 0


@inlined
def _standard(generator: Array, kind: int) -> float:
    if kind in (NORMAL, LOG_NORMAL):
        return variates.normal(generator)
    chance = uniform(generator)
    if kind == LOGISTIC:
        return math.log(chance / (1 - chance))
    return math.tan(math.pi * chance) if kind == CAUCHY else chance


@helper
def _shaped(generator: Array, kind: int, first: float, second: float) -> float:
    if kind == BETA:
        return variates.beta(generator, first, second)
    if kind == CHI_SQUARE:
        noncentral_part = _gamma(generator, float(draw_poisson_as_r(generator, second / 2)), 2.0)
        return noncentral_part + _gamma(generator, first / 2, 2.0)
    if kind == STUDENT:
        numerator = variates.normal(generator)
        return numerator if math.isinf(first) else numerator / math.sqrt(_gamma(generator, first / 2, 2.0) / first)
    if kind == GAMMA or not second:
        return _gamma(generator, first, second)
    if kind == WEIBULL:
        return second * math.pow(-math.log(uniform(generator)), 1 / first)
    return second * variates.exponential(generator)


@inlined
def _gamma(generator: Array, shape: float, scale: float) -> float:
    return variates.gamma(generator, shape, scale) if shape and scale else 0.0


@helper
def _count(generator: Array, kind: int, first: float, second: float, match_r: bool) -> float:
    if kind == BINOMIAL:
        if first > MOST_TRIALS and 0 < second < 1:
            return uniform(generator)
        return float(binomial(generator, int(first), second, match_r))
    mean = first
    if kind == GEOMETRIC:
        mean = variates.exponential(generator) * second
    elif kind == NEGATIVE_BINOMIAL:
        mean = _gamma(generator, first, second)
    return float(draw_poisson_as_r(generator, mean))
