"""Drawing items, with equal or unequal chances, so that uniforms are spent as in R's `sample`."""

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.random.mt32 import uniform

_LARGEST_LISTED_POPULATION = 10**7
_MOST_SORTED_ITEMS = 200


def draw_evenly(generator: Array, count: int, size: int, replace: bool) -> Array:
    drawn = np.empty(size, np.int64)
    if replace:
        _draw_with_replacement(generator, count, drawn)
    elif count > _LARGEST_LISTED_POPULATION and size <= count / 2:
        distinct: dict[int, None] = {}
        while len(distinct) < size:
            distinct.update(dict.fromkeys(draw_evenly(generator, count, size - len(distinct), True).tolist()))
        drawn[:] = list(distinct)
    else:
        _draw_without_replacement(generator, np.arange(count), drawn)
    return drawn


def draw_weighted(generator: Array, weights: Array, size: int, replace: bool) -> Array:
    chances, drawn = normalised(weights), np.empty(size, np.int64)
    shares = len(chances) * chances
    if replace and np.count_nonzero(shares > 0.1) > _MOST_SORTED_ITEMS:
        listed = np.concatenate([np.flatnonzero(shares < 1), np.flatnonzero(shares >= 1)[::-1]])
        _draw_by_aliases(generator, shares, listed, int(np.sum(shares < 1)), np.arange(len(shares)), drawn)
        return drawn
    items = np.arange(len(chances))
    _sort_by_falling_chance(chances, items)
    if replace:
        _draw_by_totals(generator, np.cumsum(chances), items, drawn)
    else:
        _draw_and_remove(generator, chances, items, drawn)
    return drawn


def normalised(weights: Array) -> Array:
    """R adds these from left to right in doubles."""
    return weights / np.cumsum(weights)[-1]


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
def _draw_with_replacement(generator: Array, bound: int, drawn: Array) -> None:
    for place in range(len(drawn)):
        drawn[place] = _integer_below(generator, bound)


@kernel
def _draw_without_replacement(generator: Array, pool: Array, drawn: Array) -> None:
    for place in range(len(drawn)):
        chosen = _integer_below(generator, len(pool) - place)
        drawn[place], pool[chosen] = pool[chosen], pool[len(pool) - place - 1]


@kernel
def _sort_by_falling_chance(chances: Array, items: Array) -> None:
    """Heapsort (Williams 1964), whose order among equal chances decides which item a uniform picks."""
    for place in range(len(items) // 2 - 1, -1, -1):
        _sink(chances, items, place, len(items))
    for last in range(len(items) - 1, 0, -1):
        _exchange(chances, items, 0, last)
        _sink(chances, items, 0, last)


@inlined
def _sink(chances: Array, items: Array, place: int, end: int) -> None:
    while 2 * place + 1 < end:
        left = 2 * place + 1
        child = left + 1 if left + 1 < end and chances[left + 1] < chances[left] else left
        if not chances[child] < chances[place]:
            return
        _exchange(chances, items, place, child)
        place = child


@inlined
def _exchange(chances: Array, items: Array, first: int, second: int) -> None:
    chances[first], chances[second] = chances[second], chances[first]
    items[first], items[second] = items[second], items[first]


@kernel
def _draw_by_totals(generator: Array, running_totals: Array, items: Array, drawn: Array) -> None:
    for place in range(len(drawn)):
        drawn[place] = items[np.searchsorted(running_totals[:-1], uniform(generator))]


@kernel
def _draw_and_remove(generator: Array, chances: Array, items: Array, drawn: Array) -> None:
    """The items that remain are those from `first` on, so a removal moves only the ones that were just passed."""
    remaining = 1.0
    for first in range(len(drawn)):
        target, chosen, running = remaining * uniform(generator), first, chances[first]
        while running < target and chosen < len(items) - 1:
            chosen += 1
            running += chances[chosen]
        drawn[first], remaining = items[chosen], remaining - chances[chosen]
        for place in range(chosen, first, -1):
            later = np.uint64(place)
            chances[later], items[later] = chances[later - np.uint64(1)], items[later - np.uint64(1)]


@kernel
def _draw_by_aliases(generator: Array, shares: Array, listed: Array, donor: int, aliases: Array, drawn: Array) -> None:
    """Walker (1977). `listed` has the items whose shares are below 1, and from the place `donor` the others."""
    for item in listed[: len(listed) - 1 if donor else 0]:
        if donor == len(listed):
            break
        aliases[item] = listed[donor]
        shares[listed[donor]] += shares[item] - 1
        donor += shares[listed[donor]] < 1
    for place in range(len(drawn)):
        item = _integer_below(generator, len(shares))
        drawn[place] = item if uniform(generator) < shares[item] else aliases[item]
