"""Sampling and binomial variates that spend uniforms as R's `sample` and `rbinom` do."""

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, kernel
from twinforest.native.random.mt32 import uniform

LARGEST_BINOMIAL_MEAN = 30
"""From this mean of the rarer result, R changes to an algorithm that we do not have."""
_LARGEST_COUNT = 110


@helper
def _integer_below(generator: Array, bound: int) -> int:
    bits = 0
    while 1 << bits < bound:
        bits += 1
    while True:
        candidate = 0
        for _ in range(bits // 16 + 1):
            candidate = 65536 * candidate + int(65536 * uniform(generator))
        candidate &= (1 << bits) - 1
        if candidate < bound:
            return candidate


@kernel
def draw_with_replacement(generator: Array, bound: int, drawn: Array) -> None:
    for place in range(len(drawn)):
        drawn[place] = _integer_below(generator, bound)


@kernel
def draw_without_replacement(generator: Array, pool: Array, drawn: Array) -> None:
    for place in range(len(drawn)):
        chosen = _integer_below(generator, len(pool) - place)
        drawn[place], pool[chosen] = pool[chosen], pool[len(pool) - place - 1]


@kernel
def draw_binomials(generator: Array, sizes: Array, chances: Array, drawn: Array) -> None:
    for place in range(len(drawn)):
        size, rarer = sizes[place], min(chances[place], 1 - chances[place])
        count = _invert_binomial(generator, size, rarer) if size and rarer else 0
        drawn[place] = size - count if chances[place] > 0.5 else count


@helper
def _invert_binomial(generator: Array, size: int, chance: float) -> int:
    odds = chance / (1 - chance)
    while True:
        remaining, mass = uniform(generator), (1 - chance) ** size
        for count in range(_LARGEST_COUNT + 2):
            if remaining < mass:
                return count
            remaining -= mass
            mass *= odds * (size + 1) / (count + 1) - odds
