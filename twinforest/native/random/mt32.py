"""MT19937 (Matsumoto & Nishimura 1998), seeded and read as R does.

A generator is one uint32 array: the state, the position in it, and that block's finished outputs.
"""

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined

WORDS = 624
POSITION = WORDS
_OUTPUTS = WORDS + 1
_MIDDLE = 397
_SKIPPED_SEED_STEPS = 51


def seeded_generator(seed: int) -> Array:
    """The state that `set.seed` leaves."""
    word, words = seed % 2**32, []
    for _ in range(_SKIPPED_SEED_STEPS + WORDS):
        word = (69069 * word + 1) % 2**32
        words.append(word)
    return generator_from(np.array([*words[-WORDS:], WORDS], np.uint32))


def generator_from(state: Array) -> Array:
    """`state` is the 624 words, then the position."""
    return np.concatenate([state, _tempered.py_func(state[:WORDS])]).astype(np.uint32)  # type: ignore[attr-defined]


@inlined
def _tempered(word: Array) -> Array:
    word = word ^ (word >> 11)
    word = word ^ ((word << 7) & 0x9D2C5680)
    word = word ^ ((word << 15) & 0xEFC60000)
    return word ^ (word >> 18)


@inlined
def _twisted(word: int, following: int, distant: int) -> int:
    joined = (word & 0x80000000) | (following & 0x7FFFFFFF)
    return distant ^ (joined >> 1) ^ ((joined & 1) * 0x9908B0DF)


@helper
def _refill(generator: Array) -> None:
    for index in range(WORDS - _MIDDLE):
        generator[index] = _twisted(generator[index], generator[index + 1], generator[index + _MIDDLE])
    for index in range(WORDS - _MIDDLE, WORDS - 1):
        generator[index] = _twisted(generator[index], generator[index + 1], generator[index + _MIDDLE - WORDS])
    generator[WORDS - 1] = _twisted(generator[WORDS - 1], generator[0], generator[_MIDDLE - 1])
    for index in range(WORDS):
        generator[_OUTPUTS + index] = _tempered(generator[index])
    generator[POSITION] = 0


@inlined
def uniform(generator: Array) -> float:
    """Strictly between 0 and 1."""
    if generator[POSITION] >= WORDS:
        _refill(generator)
    position = generator[POSITION]
    generator[POSITION] = position + 1
    return max(generator[np.uint32(_OUTPUTS + position)] * 2.0**-32, 0.5 / (2**32 - 1))
