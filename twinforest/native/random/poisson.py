"""Poisson variates: grf's, for each node's number of candidate covariates, and R's.

From a mean of 10 both take algorithm PD of Ahrens & Dieter (1982), each with its own generator and constants.
"""

import math
from typing import Any, NamedTuple

from twinforest.core.typing import Array
from twinforest.native.arithmetic.normal import DENSITY_AT_ZERO, polynomial
from twinforest.native.jit.compiler import helper, implements, inlined, strategy
from twinforest.native.random import mt32, mt64, variates

_LEAST_LARGE_MEAN = 10
_SERIES = (0.1250060, -0.1384794, 0.1421878, -0.1661269, 0.2000118, -0.2500068, 0.3333333, -0.5)
_FACTORIALS = tuple(float(math.factorial(count)) for count in range(10))


class Poisson(NamedTuple):
    """A mean for grf's generator, with the functions of it that every draw needs."""

    mean: float
    root: float
    chance_of_zero: float


class RPoisson(NamedTuple):
    """The same for R's generator."""

    mean: float
    root: float
    chance_of_zero: float


def poisson_with_mean(mean: float) -> Poisson:
    return Poisson(float(mean), math.sqrt(mean), math.exp(-mean))


@helper
def draw_poisson(generator: Array, poisson: Poisson) -> int:
    if poisson.mean >= _LEAST_LARGE_MEAN:
        return _draw_with_large_mean(generator, poisson)
    count, product = 0, mt64.uniform(generator)
    while product > poisson.chance_of_zero:
        count += 1
        product *= mt64.uniform(generator)
    return count


@inlined
def r_poisson_with_mean(mean: float) -> RPoisson:
    return RPoisson(mean, math.sqrt(mean), math.exp(-mean) if mean < _LEAST_LARGE_MEAN else 0.0)


@inlined
def draw_r_poisson(generator: Array, poisson: RPoisson) -> int:
    if poisson.mean >= _LEAST_LARGE_MEAN:
        return _draw_with_large_mean(generator, poisson)
    while poisson.mean > 0:
        chance, mass, total = mt32.uniform(generator), poisson.chance_of_zero, 0.0
        for count in range(36):
            total += mass
            if total >= chance:
                return count
            mass *= poisson.mean / (count + 1)
    return 0


@strategy
def _uniform(poisson: Any, generator: Array) -> float:
    return mt64.uniform(generator)


@strategy
def _normal(poisson: Any, generator: Array) -> float:
    while True:
        first = 2 * mt64.uniform(generator) - 1
        second = 2 * mt64.uniform(generator) - 1
        square = first * first + second * second
        if 0 < square <= 1:
            return first * math.sqrt(-2 * math.log(square) / square)


@strategy
def _exponential(poisson: Any, generator: Array) -> float:
    return -math.log(1 - mt64.uniform(generator))


@strategy
def _constants(poisson: Any) -> tuple[float, float, float, float]:
    """1/12, 1/24, 1/7 and the normal density at 0, which grf rounds as the paper does."""
    return 0.08333333, 0.04166667, 0.1428571, 0.3989423


implements(_uniform, RPoisson)(lambda poisson, generator: mt32.uniform(generator))
implements(_normal, RPoisson)(lambda poisson, generator: variates.normal(generator))
implements(_exponential, RPoisson)(lambda poisson, generator: variates.exponential(generator))
implements(_constants, RPoisson)(lambda poisson: (1 / 12, 1 / 24, 1 / 7, DENSITY_AT_ZERO))


@helper
def _draw_with_large_mean(generator: Array, poisson: Any) -> int:
    mean = poisson.mean
    approximation = mean + poisson.root * _normal(poisson, generator)
    if approximation >= 0:
        count = int(approximation)
        if count >= int(mean - 1.1484):
            return count
        chance, shortfall = _uniform(poisson, generator), mean - count
        if 6 * mean * mean * chance >= shortfall * shortfall * shortfall:
            return count
        poisson_exponent, poisson_factor, normal_exponent, normal_factor = _densities(poisson, count)
        if normal_factor * (1 - chance) <= poisson_factor * math.exp(poisson_exponent - normal_exponent):
            return count
    return _draw_from_laplace_hat(generator, poisson)


@helper
def _draw_from_laplace_hat(generator: Array, poisson: Any) -> int:
    while True:
        exponential = _exponential(poisson, generator)
        signed = 2 * _uniform(poisson, generator) - 1
        deviate = 1.8 - exponential if signed < 0 else 1.8 + exponential
        if deviate > -0.6744:
            count = int(poisson.mean + poisson.root * deviate)
            poisson_exponent, poisson_factor, normal_exponent, normal_factor = _densities(poisson, count)
            excess = poisson_factor * math.exp(poisson_exponent + exponential)
            excess -= normal_factor * math.exp(normal_exponent + exponential)
            if 0.1069 / poisson.mean * abs(signed) <= excess:
                return count


@helper
def _densities(poisson: Any, count: int) -> tuple[float, float, float, float]:
    """The Poisson and the discrete normal mass at `count`, each as an exponent and a factor."""
    mean, shortfall = poisson.mean, poisson.mean - count
    twelfth, twenty_fourth, seventh, density_at_zero = _constants(poisson)
    if count < 10:
        poisson_exponent, poisson_factor = -mean, mean ** float(count) / _FACTORIALS[count]
    else:
        stirling = twelfth / count
        stirling -= 4.8 * stirling * stirling * stirling
        ratio = shortfall / count
        if abs(ratio) > 0.25:
            poisson_exponent = count * math.log(1 + ratio) - shortfall - stirling
        else:
            poisson_exponent = count * ratio * ratio * polynomial(_SERIES, ratio) - stirling
        poisson_factor = density_at_zero / math.sqrt(count)

    b1 = twenty_fourth / mean  # The names from here on are the paper's.
    b2 = 0.3 * b1 * b1
    c3 = seventh * b1 * b2
    c2 = b2 - 15 * c3
    c1 = b1 - 6 * b2 + 45 * c3
    c0 = 1 - b1 + 3 * b2 - 15 * c3
    x = (0.5 - shortfall) / poisson.root
    square = x * x
    normal_factor = density_at_zero / poisson.root * (((c3 * square + c2) * square + c1) * square + c0)
    return poisson_exponent, poisson_factor, -0.5 * square, normal_factor
