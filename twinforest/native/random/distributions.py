"""One variate of each of R's distributions, from its two parameters. Where the result is certain, nothing is spent."""

import math

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.random import variates
from twinforest.native.random.binomial import MOST_TRIALS, binomial_with, draw_binomial
from twinforest.native.random.mt32 import uniform
from twinforest.native.random.poisson import draw_r_poisson, r_poisson_with_mean

UNIFORM, NORMAL, LOG_NORMAL, LOGISTIC, CAUCHY = range(5)
"""These take a location and a scale."""
EXPONENTIAL, GAMMA, WEIBULL = range(5, 8)
"""These take a shape and a scale."""
BETA, CHI_SQUARE, STUDENT = range(8, 11)
BINOMIAL, POISSON, GEOMETRIC, NEGATIVE_BINOMIAL = range(11, 15)
"""The binomial takes a size and a chance. The others are Poisson counts, whose mean may have a shape and a scale."""


@kernel
def draw_variates(generator: Array, kind: int, firsts: Array, seconds: Array, drawn: Array) -> None:
    """For the kinds that are not counts. The parameters are recycled."""
    places = (0, 0)
    for place in range(len(drawn)):
        first, second, places = _recycled(firsts, seconds, places)
        if kind < EXPONENTIAL:
            value = first + second * _standard(generator, kind) if second else first
            drawn[place] = math.exp(value) if kind == LOG_NORMAL else value
        else:
            drawn[place] = _shaped(generator, kind, first, second)


@kernel
def draw_counts(generator: Array, kind: int, firsts: Array, seconds: Array, match_r: bool, drawn: Array) -> None:
    """A binomial of more than `MOST_TRIALS` gets a uniform, for the caller to invert."""
    places, binomial, poisson = (0, 0), binomial_with(0, 0.0), r_poisson_with_mean(0.0)
    for place in range(len(drawn)):
        first, second, places = _recycled(firsts, seconds, places)
        if kind != BINOMIAL:
            mean = (
                first
                if kind == POISSON
                else _shaped(generator, EXPONENTIAL if kind == GEOMETRIC else GAMMA, first, second)
            )
            poisson = poisson if mean == poisson.mean else r_poisson_with_mean(mean)
            drawn[place] = draw_r_poisson(generator, poisson)
        elif first > MOST_TRIALS and 0 < second < 1:
            drawn[place] = uniform(generator)
        else:
            binomial = (
                binomial if (first, second) == (binomial.size, binomial.chance) else binomial_with(int(first), second)
            )
            drawn[place] = draw_binomial(generator, binomial, match_r)


@inlined
def _recycled(firsts: Array, seconds: Array, places: tuple[int, int]) -> tuple[float, float, tuple[int, int]]:
    """The parameters at these places, and the next places."""
    first, second = places
    following = first + 1 if first + 1 < len(firsts) else 0, second + 1 if second + 1 < len(seconds) else 0
    return firsts[first], seconds[second], following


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
        count = draw_r_poisson(generator, r_poisson_with_mean(second / 2)) if second else 0
        return _gamma(generator, float(count), 2.0) + _gamma(generator, first / 2, 2.0)
    if kind == STUDENT:
        numerator = variates.normal(generator)
        return numerator if math.isinf(first) else numerator / math.sqrt(_gamma(generator, first / 2, 2.0) / first)
    if kind == GAMMA or (kind == WEIBULL and not second):
        return _gamma(generator, first, second)
    if kind == WEIBULL:
        return second * math.pow(-math.log(uniform(generator)), 1 / first)
    return second * variates.exponential(generator)


@inlined
def _gamma(generator: Array, shape: float, scale: float) -> float:
    return variates.gamma(generator, shape, scale) if shape and scale else 0.0
