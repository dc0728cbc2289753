"""Sets of rows as bits, and the one pass over the rows in which the sampler spends its time.

A node's rows are the intersection of its ancestors' rules, which costs a few operations for 512 rows. So no
tree stores its rows, and there is no limit on cuts or nodes. A byte of a set masks eight lanes, or
indexes a table of eight zeros and ones, so that "add to these rows" and "sum these rows" need no branches.
"""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import (
    LANES,
    bits_as_mask,
    count_bits,
    has_mask_registers,
    multiply_add,
    spread,
    sum_lanes,
    where,
)
from twinforest.native.jit.memory import load, store

ROWS_PER_BLOCK = 64 * LANES
_ROWS_PER_STEP = 4 * LANES
_INDICATORS = aligned_zeros((256, LANES))
_INDICATORS[:] = (np.arange(256)[:, None] >> np.arange(LANES)) & 1


class RowSets(NamedTuple):
    """Workspace: a pool of sets, and lists of those that the next pass adds to and sums."""

    words: Array
    bytes: Array
    """The same memory as `words`."""
    indicators: Array
    added: Array
    amounts: Array
    summed: Array
    sums: Array
    """sets × lanes of partial sums."""


def words_for(num_rows: int) -> int:
    return -(-num_rows // ROWS_PER_BLOCK) * LANES


def new_row_sets(num_sets: int, num_rows: int) -> RowSets:
    words = aligned_zeros((num_sets, words_for(num_rows)), np.int64)
    added, summed = np.zeros((2, num_sets), np.uint64)
    return RowSets(
        words, words.view(np.uint8), _INDICATORS, added, np.zeros(num_sets), summed, aligned_zeros((num_sets, LANES))
    )


def padded(values: Array) -> Array:
    """A copy that runs on with zeros to the end of its block."""
    copy = aligned_zeros((64 * words_for(len(values)),))
    copy[: len(values)] = values
    return copy


@inlined
def divide(words: Array, parent: int, above: Array, rule: int, left: int, right: int) -> None:
    """A child may take the parent's place in the pool."""
    width = words.shape[1]
    for word in range(0, width, LANES):
        rows = load(words, parent * width + word)
        higher = rows & load(above, rule * width + word)
        store(words, right * width + word, higher)
        store(words, left * width + word, rows ^ higher)


@inlined
def count_shared(words: Array, first: int, second: int) -> int:
    count = 0
    for word in range(words.shape[1]):
        count += count_bits(words[np.uint64(first), word] & words[np.uint64(second), word])
    return count


@helper
def sum_shared(sets: RowSets, first: int, second: int, values: Array) -> float:
    """Four sums run side by side, since each addition has to wait for the one before."""
    a = b = c = d = spread(0.0)
    for byte in range(0, sets.bytes.shape[1], _ROWS_PER_STEP // LANES):
        a, b = _add_shared(sets, first, second, values, byte, a), _add_shared(sets, first, second, values, byte + 1, b)
        c = _add_shared(sets, first, second, values, byte + 2, c)
        d = _add_shared(sets, first, second, values, byte + 3, d)
    return sum_lanes((a + b) + (c + d))


@inlined
def _add_shared(sets: RowSets, first: int, second: int, values: Array, byte: int, totals: Any) -> Any:
    shared = sets.bytes[np.uint64(first), np.uint64(byte)] & sets.bytes[np.uint64(second), np.uint64(byte)]
    return multiply_add(load(values, byte * LANES), load(sets.indicators, shared * LANES), totals)


@inlined
def _add_within(sets: RowSets, which: np.uint64, byte: int, amounts: Any, totals: Any) -> Any:
    """Add in the lanes of those eight rows that the set holds. Both ways give the same bits."""
    members = sets.bytes[which, np.uint64(byte)]
    if has_mask_registers():
        return where(bits_as_mask(members), totals + amounts, totals)
    return multiply_add(amounts, load(sets.indicators, members * LANES), totals)


@inlined
def add_and_sum(sets: RowSets, values: Array, num_rows: int, num_added: int, num_summed: int, weights: Array) -> None:
    """Add `amounts` to the rows of the sets in `added`, then sum weight × value over each set in `summed`.

    32 values stay in registers for all the sets. `weights` is empty if all are 1.
    """
    for entry in range(num_summed):
        store(sets.sums, entry * LANES, 0.0)
    for row in range(0, num_rows, _ROWS_PER_STEP):
        byte = row >> 3
        first, second = load(values, row), load(values, row + LANES)
        third, fourth = load(values, row + 2 * LANES), load(values, row + 3 * LANES)
        for entry in range(num_added):
            which, amount = sets.added[entry], spread(sets.amounts[entry])
            first = _add_within(sets, which, byte, amount, first)
            second = _add_within(sets, which, byte + 1, amount, second)
            third = _add_within(sets, which, byte + 2, amount, third)
            fourth = _add_within(sets, which, byte + 3, amount, fourth)
        store(values, row, first)
        store(values, row + LANES, second)
        store(values, row + 2 * LANES, third)
        store(values, row + 3 * LANES, fourth)
        if len(weights):
            first, second = first * load(weights, row), second * load(weights, row + LANES)
            third, fourth = third * load(weights, row + 2 * LANES), fourth * load(weights, row + 3 * LANES)
        for entry in range(num_summed):
            which = sets.summed[entry]
            total = _add_within(sets, which, byte + 1, second, _add_within(sets, which, byte, first, spread(0.0)))
            total = _add_within(sets, which, byte + 2, third, total)
            total = _add_within(sets, which, byte + 3, fourth, total)
            store(sets.sums, entry * LANES, load(sets.sums, entry * LANES) + total)
