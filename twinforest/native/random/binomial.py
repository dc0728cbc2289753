"""Binomial and multinomial counts that spend uniforms as R's `rbinom` and `rmultinom` do."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.arithmetic import pairs
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.random.mt32 import uniform

MOST_TRIALS = 2**31 - 2
"""Beyond this R takes the quantile of one uniform."""
_LEAST_LARGE_MEAN = 30
_LARGEST_INVERTED_COUNT = 110


class Binomial(NamedTuple):
    """A distribution, with the hat of algorithm BTPE if its mean is large.

    The hat is a triangle, two parallelograms and two exponential tails. `area1` to `area4` are their running areas.
    """

    size: int
    chance: float
    mode: int
    height: float
    left_rate: float
    right_rate: float
    area1: float
    area2: float
    area3: float
    area4: float


@inlined
def binomial_with(size: int, chance: float) -> Binomial:
    p = min(chance, 1 - chance)
    if size * p < _LEAST_LARGE_MEAN:
        return Binomial(size, chance, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    q, peak = 1 - p, size * p + p
    mode = int(peak)
    area1, height = int(2.195 * math.sqrt(size * p * q) - 4.6 * q) + 0.5, 0.134 + 20.5 / (15.3 + mode)
    left, right = mode + 0.5 - area1, mode + 0.5 + area1
    left_slope, right_slope = (peak - left) / (peak - left * p), (right - peak) / (right * q)
    left_rate, right_rate = left_slope * (1 + left_slope / 2), right_slope * (1 + right_slope / 2)
    area2 = area1 * (1 + height + height)
    area3 = area2 + height / left_rate
    return Binomial(size, chance, mode, height, left_rate, right_rate, area1, area2, area3, area3 + height / right_rate)


@inlined
def draw_binomial(generator: Array, binomial: Binomial, match_r: bool) -> int:
    rarer, count = min(binomial.chance, 1 - binomial.chance), 0
    if binomial.mode:
        count = _draw_by_rejection(generator, binomial, rarer, match_r)
    elif binomial.size and rarer:
        count = _draw_by_inversion(generator, binomial.size, rarer)
    return binomial.size - count if binomial.chance > 0.5 else count


@kernel
def draw_multinomials(generator: Array, size: int, chances: Array, match_r: bool, counts: Array) -> None:
    """`counts` has a row of zeros for each draw."""
    everything = (0.0, 0.0)
    for chance in chances:
        everything = pairs.add_double(everything, chance)
    for row in counts:
        # A share of one half decides which way the binomial is mirrored, so its last bit matters.
        trials, remaining = size, everything
        for kind, chance in enumerate(chances[:-1]):
            if chance and trials:
                share = pairs.divide((chance, 0.0), remaining)[0]
                row[kind] = draw_binomial(generator, binomial_with(trials, share), match_r) if share < 1 else trials
                trials, remaining = trials - row[kind], pairs.add_double(remaining, -chance)
        row[len(chances) - 1] = trials


@helper
def _draw_by_inversion(generator: Array, size: int, chance: float) -> int:
    odds = chance / (1 - chance)
    while True:
        remaining, mass = uniform(generator), (1 - chance) ** size
        for count in range(_LARGEST_INVERTED_COUNT + 2):
            if remaining < mass:
                return count
            remaining -= mass
            mass *= odds * (size + 1) / (count + 1) - odds


@inlined
def _draw_by_rejection(generator: Array, binomial: Binomial, p: float, match_r: bool) -> int:
    """Algorithm BTPE of Kachitvichyanukul & Schmeiser (1988), for the chance p of the rarer result."""
    size, _, mode, height, left_rate, right_rate, area1, area2, area3, area4 = binomial
    middle = mode + 0.5
    left, right = middle - area1, middle + area1
    while True:
        area, level = area4 * uniform(generator), uniform(generator)
        if area <= area1:
            return int(middle - area1 * level + area)
        if area <= area2:
            x = left + (area - area1) / height
            count, level = int(x), level * height + 1 - abs(middle - x) / area1
            if not 0 < level <= 1:
                continue
        elif area <= area3:
            count, level = int(left + math.log(level) / left_rate), level * (area - area2) * left_rate
        else:
            count, level = int(right - math.log(level) / right_rate), level * (area - area3) * right_rate
        if 0 <= count <= size and _is_below_mass(level, count, mode, size, p, match_r):
            return count


@inlined
def _is_below_mass(level: float, count: int, mode: int, size: int, p: float, match_r: bool) -> bool:
    """Whether `level` is at most the binomial mass at `count`, as a share of that at the mode."""
    q, distance = 1 - p, abs(count - mode)
    variance = size * p * q
    if distance <= 20 or distance >= variance / 2 - 1:
        ratio = 1.0
        for step in range(min(count, mode) + 1, max(count, mode) + 1):
            factor = p / q * (size + 1) / step - p / q
            ratio = ratio * factor if count > mode else ratio / factor
        return level <= ratio
    # R's square overflows 32 bits from a distance of 46,341, and the test then accepts too much.
    normal = (int(np.int32(-distance * distance)) if match_r else -distance * distance) / (2 * variance)
    margin = distance / variance * ((distance * (distance / 3 + 0.625) + 1 / 6) / variance + 0.5)
    if abs(math.log(level) - normal) > margin:
        return math.log(level) < normal
    hits, misses, mode_hits, mode_misses = count + 1.0, size - count + 1.0, mode + 1.0, size - mode + 1.0
    return math.log(level) <= (
        (mode + 0.5) * math.log(mode_hits / hits)
        + (size - mode + 0.5) * math.log(mode_misses / misses)
        + (count - mode) * math.log(misses * p / (hits * q))
        + (_stirling(mode_hits) + _stirling(mode_misses) + _stirling(hits) + _stirling(misses))
    )


@inlined
def _stirling(x: float) -> float:
    square = x * x
    return (13860 - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320
