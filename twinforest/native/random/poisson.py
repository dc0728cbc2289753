"""The Poisson variates from which grf takes each node's number of candidate covariates."""

import math
from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.random.mt64 import uniform

_SERIES = (0.1250060, -0.1384794, 0.1421878, -0.1661269, 0.2000118, -0.2500068, 0.3333333, -0.5)
_FACTORIALS = tuple(float(math.factorial(count)) for count in range(10))


class Poisson(NamedTuple):
    """A mean, with the functions of it that every draw needs."""

    mean: float
    root: float
    chance_of_zero: float


def poisson_with_mean(mean: float) -> Poisson:
    return Poisson(float(mean), math.sqrt(mean), math.exp(-mean))


@helper
def draw_poisson(generator: Array, poisson: Poisson) -> int:
    """By multiplying uniforms for a mean below 10, and else by algorithm PD of Ahrens & Dieter (1982)."""
    mean = poisson.mean
    if mean < 10:
        count, product = 0, uniform(generator)
        while product > poisson.chance_of_zero:
            count += 1
            product *= uniform(generator)
        return count

    approximation = mean + poisson.root * _polar_normal(generator)
    if approximation >= 0:
        count = int(approximation)
        if count >= int(mean - 1.1484):
            return count
        chance, shortfall = uniform(generator), mean - count
        if 6 * mean * mean * chance >= shortfall * shortfall * shortfall:
            return count
        poisson_exponent, poisson_factor, normal_exponent, normal_factor = _densities(poisson, count)
        if normal_factor * (1 - chance) <= poisson_factor * math.exp(poisson_exponent - normal_exponent):
            return count
    return _draw_from_laplace_hat(generator, poisson)


@inlined
def _polar_normal(generator: Array) -> float:
    while True:
        first = 2 * uniform(generator) - 1
        second = 2 * uniform(generator) - 1
        square = first * first + second * second
        if 0 < square <= 1:
            return first * math.sqrt(-2 * math.log(square) / square)


@helper
def _draw_from_laplace_hat(generator: Array, poisson: Poisson) -> int:
    while True:
        exponential = -math.log(1 - uniform(generator))
        signed = 2 * uniform(generator) - 1
        deviate = 1.8 - exponential if signed < 0 else 1.8 + exponential
        if deviate > -0.6744:
            count = int(poisson.mean + poisson.root * deviate)
            poisson_exponent, poisson_factor, normal_exponent, normal_factor = _densities(poisson, count)
            excess = poisson_factor * math.exp(poisson_exponent + exponential)
            excess -= normal_factor * math.exp(normal_exponent + exponential)
            if 0.1069 / poisson.mean * abs(signed) <= excess:
                return count


@helper
def _densities(poisson: Poisson, count: int) -> tuple[float, float, float, float]:
    """The Poisson and the discrete normal mass at `count`, each as an exponent and a factor."""
    mean, shortfall = poisson.mean, poisson.mean - count
    if count < 10:
        poisson_exponent, poisson_factor = -mean, mean ** float(count) / _FACTORIALS[count]
    else:
        stirling = 0.08333333 / count
        stirling -= 4.8 * stirling * stirling * stirling
        ratio = shortfall / count
        if abs(ratio) > 0.25:
            poisson_exponent = count * math.log(1 + ratio) - shortfall - stirling
        else:
            series = 0.0
            for coefficient in _SERIES:
                series = series * ratio + coefficient
            poisson_exponent = count * ratio * ratio * series - stirling
        poisson_factor = 0.3989423 / math.sqrt(count)

    b1 = 0.04166667 / mean  # The names from here on are the paper's.
    b2 = 0.3 * b1 * b1
    c3 = 0.1428571 * b1 * b2
    c2 = b2 - 15 * c3
    c1 = b1 - 6 * b2 + 45 * c3
    c0 = 1 - b1 + 3 * b2 - 15 * c3
    x = (0.5 - shortfall) / poisson.root
    square = x * x
    normal_factor = 0.3989423 / poisson.root * (((c3 * square + c2) * square + c1) * square + c0)
    return poisson_exponent, poisson_factor, -0.5 * square, normal_factor
