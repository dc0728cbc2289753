"""Continuous variates by the published algorithms that R uses, so that they spend the same uniforms."""

import math
import sys

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.arithmetic.normal import normal_quantile, polynomial
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import leading_zeros
from twinforest.native.random.mt32 import uniform

_LN2 = math.log(2)
_LN2_MULTIPLES = np.cumsum([0.0] + [_LN2] * 32)
_CELLS_PER_UNIT, _LAST_CELL = 128.0, 1023.0
_GRID = np.arange(_LAST_CELL + 1) / _CELLS_PER_UNIT
_LOWER_TAILS = np.array([*(math.erfc(x / math.sqrt(2)) / 2 for x in _GRID), 0.0])
_DECAYS = np.append(np.exp(-_GRID), 0.0)
_LN2_SERIES = np.r_[np.cumsum([_LN2**power / math.factorial(power) for power in range(1, 16)]), 1.0]
_LOG_4, _LARGEST = 1.3862944, sys.float_info.max
_QUOTIENT_BY_SHAPE = (2.424e-4, 2.4511e-4, -7.388e-5, 0.00144121, 0.00801191, 0.02083148, 0.04166669, 0.0)
_QUOTIENT_BY_DEVIATE = (0.1233795, -0.1367177, 0.1423657, -0.1662921, 0.2000062, -0.250003, 0.3333333, 0.0)


@helper
def normal(generator: Array) -> float:
    return normal_quantile(_fine_uniform(generator))


@inlined
def _fine_uniform(generator: Array) -> float:
    coarse = int(2.0**27 * uniform(generator))
    return (coarse + uniform(generator)) * 2.0**-27


@inlined
def exponential(generator: Array) -> float:
    """Ahrens & Dieter (1972), algorithm SA."""
    chance = uniform(generator)
    # This many doublings leave it at 1/2 or below. Counting them from its bits spares a loop of unforeseeable length.
    doublings = leading_zeros(math.ceil(chance * 2.0**34) - 1) - 30
    whole_part, fraction = _LN2_MULTIPLES[np.uint64(doublings)], chance * (2 << doublings) - 1
    if fraction <= _LN2:
        return whole_part + fraction
    least, term = min(uniform(generator), uniform(generator)), 1
    while fraction > _LN2_SERIES[term]:
        least = min(least, uniform(generator))
        term += 1
    return whole_part + least * _LN2


@inlined
def truncated_normal(generator: Array, lowest: float) -> float:
    """By plain rejection below the mean, and by Robert (1995) above it. A NaN bound ends the loops at once.

    Tables bracket the chance of acceptance, so that few candidates wait for a quantile or an exponential function.
    """
    if lowest < 0:
        cell = np.uint64(min(-lowest * _CELLS_PER_UNIT, _LAST_CELL))
        while True:
            chance = _fine_uniform(generator)
            if chance >= _LOWER_TAILS[cell + np.uint64(1)]:
                candidate = normal_quantile(chance)
                if chance >= _LOWER_TAILS[cell] or candidate >= lowest:
                    return candidate
    rate = (lowest + math.sqrt(lowest * lowest + 4)) / 2
    if not rate < math.inf:
        return lowest
    mean = 1 / rate
    while True:
        candidate = lowest + exponential(generator) * mean
        decay, chance = (candidate - rate) ** 2 / 2, uniform(generator)
        cell = np.uint64(min(decay * _CELLS_PER_UNIT, _LAST_CELL))
        if chance <= _DECAYS[cell + np.uint64(1)] or (chance <= _DECAYS[cell] and chance <= math.exp(-decay)):
            return candidate


@helper
def gamma(generator: Array, shape: float, scale: float) -> float:
    """Ahrens & Dieter (1982), algorithm GD. The scale enters where it gives R's last bit."""
    if shape < 1:
        return scale * _gamma_of_small_shape(generator, shape)
    root = math.sqrt(shape - 0.5)
    deviate = normal(generator)
    if deviate < 0:
        chance = uniform(generator)
        squeezed = (5.656854 - 12 * root) * chance <= deviate * deviate * deviate
        if not (squeezed or (root + deviate / 2 > 0 and math.log(1 - chance) <= _log_quotient(shape, deviate))):
            deviate = _deviate_from_laplace_hat(generator, shape)
            return scale * (root + deviate / 2) * (root + deviate / 2)
    return scale * ((root + deviate / 2) * (root + deviate / 2))


@helper
def _log_quotient(shape: float, deviate: float) -> float:
    root = math.sqrt(shape - 0.5)
    relative = deviate / (2 * root)
    at_zero = polynomial(_QUOTIENT_BY_SHAPE, 1 / shape)
    if abs(relative) <= 0.25:
        return at_zero + deviate * deviate / 2 * polynomial(_QUOTIENT_BY_DEVIATE, relative)
    return at_zero - root * deviate + deviate * deviate / 4 + 2 * (shape - 0.5) * math.log(1 + relative)


@helper
def _deviate_from_laplace_hat(generator: Array, shape: float) -> float:
    square = shape - 0.5
    root = math.sqrt(square)
    if shape <= 3.686:
        centre, width, height = 0.463 + root + 0.178 * square, 1.235, 0.195 / root - 0.079 + 0.16 * root
    elif shape <= 13.022:
        centre, width, height = 1.654 + 0.0076 * square, 1.68 / root + 0.275, 0.062 / root + 0.024
    else:
        centre, width, height = 1.77, 0.75, 0.1515 / root
    while True:
        distance = exponential(generator)
        signed = 2 * uniform(generator) - 1
        deviate = centre + math.copysign(width * distance, signed)
        if deviate >= -0.71874483771719:
            excess = math.expm1(_log_quotient(shape, deviate))
            if excess > 0 and height * abs(signed) <= excess * math.exp(distance - deviate * deviate / 2):
                return deviate


@helper
def _gamma_of_small_shape(generator: Array, shape: float) -> float:
    """Ahrens & Dieter (1974), algorithm GS."""
    envelope = 1 + math.exp(-1) * shape
    while True:
        area = envelope * uniform(generator)
        candidate = math.exp(math.log(area) / shape) if area < 1 else -math.log((envelope - area) / shape)
        if exponential(generator) >= (candidate if area < 1 else (1 - shape) * math.log(candidate)):
            return candidate


@helper
def beta(generator: Array, first: float, second: float) -> float:
    """Cheng (1978). Each algorithm finds a weight to set against one of the shapes."""
    small, large = min(first, second), max(first, second)
    if small > 1:
        weight = _beta_weight_of_large_shapes(generator, small, large)
        return (weight if first == small else large) / (large + weight)
    weight = _beta_weight_of_small_shape(generator, small, large)
    return (small if first == small else weight) / (small + weight)


@inlined
def _beta_weight_of_large_shapes(generator: Array, small: float, large: float) -> float:
    """Algorithm BB."""
    total = small + large
    spread = math.sqrt((total - 2) / (2 * small * large - total))
    while True:
        chance = uniform(generator)
        threshold = chance * chance * uniform(generator)
        logit = spread * math.log(chance / (1 - chance))
        weight, excess = min(small * math.exp(logit), _LARGEST), (small + 1 / spread) * logit - _LOG_4
        squeeze = small + excess - weight
        if squeeze + 2.609438 >= 5 * threshold or squeeze > math.log(threshold):
            return weight
        if excess + total * math.log(total / (large + weight)) >= math.log(threshold):
            return weight


@inlined
def _beta_weight_of_small_shape(generator: Array, small: float, large: float) -> float:
    """Algorithm BC."""
    total, gap = small + large, 1 + large - small
    lower_limit = gap * (0.0138889 + 0.0416667 * small) / (large / small - 0.777778)
    upper_limit = 0.25 + (0.5 + 0.25 / gap) * small
    while True:
        chance, other = uniform(generator), uniform(generator)
        threshold = chance * chance * other
        is_sure = chance >= 0.5 and threshold <= 0.25
        if other / 4 + threshold - chance * other >= lower_limit if chance < 0.5 else threshold >= upper_limit:
            continue
        logit = 1 / small * math.log(chance / (1 - chance))
        weight = min(large * math.exp(logit), _LARGEST)
        if is_sure or total * (math.log(total / (small + weight)) + logit) - _LOG_4 >= math.log(threshold):
            return weight
