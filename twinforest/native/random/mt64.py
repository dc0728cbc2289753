"""MT19937-64 (Nishimura 2000), and the uniform draws that grf makes from it.

A generator is one uint64 array: the state, a block of finished outputs, the position in it, and the block's number.
"""

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.memory import get, put

_WORDS = 312
_MIDDLE = 156
_POSITION = 2 * _WORDS
_BLOCKS = _POSITION + 1
_LOW_BITS = np.uint64(2**31 - 1)
_HIGH_BITS = np.uint64(2**64 - 2**31)
_TWIST = np.uint64(0xB5026F5AA96619E9)
_ONE = np.uint64(1)


def new_generator() -> Array:
    return np.zeros(_BLOCKS + 1, np.uint64)


@helper
def seed_generator(generator: Array, seed: int) -> None:
    word = np.uint64(seed)
    for index in range(_WORDS):
        generator[index] = word
        word = np.uint64(6364136223846793005) * (word ^ (word >> np.uint64(62))) + np.uint64(index + 1)
    generator[_POSITION], generator[_BLOCKS] = _WORDS, 0


@inlined
def words_drawn(generator: Array) -> int:
    return int((np.int64(generator[_BLOCKS]) - 1) * _WORDS + np.int64(generator[_POSITION]))


@inlined
def _twisted(word: np.uint64, following: np.uint64, distant: np.uint64) -> np.uint64:
    joined = (word & _HIGH_BITS) | (following & _LOW_BITS)
    return distant ^ (joined >> _ONE) ^ ((joined & _ONE) * _TWIST)


@helper
def _refill(generator: Array) -> None:
    """Make a whole block at once, in loops without wrap-around, so that they vectorise."""
    for index in range(_MIDDLE):
        generator[index] = _twisted(generator[index], generator[index + 1], generator[index + _MIDDLE])
    for index in range(_MIDDLE, _WORDS - 1):
        generator[index] = _twisted(generator[index], generator[index + 1], generator[index - _MIDDLE])
    generator[_WORDS - 1] = _twisted(generator[_WORDS - 1], generator[0], generator[_MIDDLE - 1])
    for index in range(_WORDS):
        word = generator[index]
        word ^= (word >> np.uint64(29)) & np.uint64(0x5555555555555555)
        word ^= (word << np.uint64(17)) & np.uint64(0x71D67FFFEDA60000)
        word ^= (word << np.uint64(37)) & np.uint64(0xFFF7EEE000000000)
        generator[_WORDS + index] = word ^ (word >> np.uint64(43))
    generator[_POSITION] = 0
    generator[_BLOCKS] += _ONE


@inlined
def next_word(generator: Array) -> np.uint64:
    if generator[_POSITION] == np.uint64(_WORDS):
        _refill(generator)
    position = generator[_POSITION]
    generator[_POSITION] = position + _ONE
    return generator[np.uint64(_WORDS) + position]


@inlined
def skip_words(generator: Array, count: int) -> None:
    position = np.int64(generator[_POSITION]) + count
    while position > _WORDS:
        _refill(generator)
        position -= _WORDS
    generator[_POSITION] = position


@inlined
def uniform(generator: Array) -> float:
    return float(next_word(generator)) * 2.0**-64


@inlined
def _mask_for(bound: int) -> int:
    mask = max(0, bound - 1)
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> shift
    return mask


@inlined
def integer_below(generator: Array, bound: int) -> int:
    if bound == 1:
        return 0
    mask = _mask_for(bound)
    while True:
        candidate = int(np.int64(next_word(generator))) & mask
        if candidate < bound:
            return candidate


@helper
def shuffle(generator: Array, items: Array) -> None:
    """Swap each item with one at `integer_below(items left)` places after it.

    A quarter of the outputs are rejected, at random. So a block of them is sifted first, without the branch that
    would be mispredicted, and the accepted ones take the place of those already used.
    """
    remaining = len(items)
    mask = _mask_for(remaining)
    while remaining > 1:
        if get(generator, _POSITION) == _WORDS:
            _refill(generator)
        position, first, before = get(generator, _POSITION), len(items) - remaining, remaining
        # No output takes more than one item, so the mask holds for this many.
        end = min(_WORDS, position + remaining - (mask + 1) // 2)
        while position < end:
            for word in range(_WORDS + position, _WORDS + end):
                offset = get(generator, word) & mask
                put(generator, _WORDS + before - remaining, offset)
                remaining += (offset - remaining) >> 63  # As a comparison, the compiler would make it a branch.
            position, end = end, min(_WORDS, end + remaining - (mask + 1) // 2)
        put(generator, _POSITION, position)
        for step in range(before - remaining):
            here = first + step
            there = here + get(generator, _WORDS + step)
            item = get(items, here)
            put(items, here, get(items, there))
            put(items, there, item)
        if 2 * remaining <= mask + 1:
            mask >>= 1
