"""Sorting the eight columns of a matrix at once, by a network.

A network makes the same comparisons whatever the data, so the columns share its instructions and it has no branch
to mispredict. The networks are Batcher's (1968).
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper
from twinforest.native.jit.lanes import LANES, emit_larger, emit_smaller
from twinforest.native.jit.memory import as_vector, element

BLOCK = 8
"""Rows. Two blocks fill the vector registers."""
Network = Iterator[tuple[int, int]]


def _merging_network(rows: range) -> Network:
    """For rows whose halves are each sorted."""
    if len(rows) == 2:
        yield rows[0], rows[1]
    else:
        yield from _merging_network(rows[::2])
        yield from _merging_network(rows[1::2])
        yield from zip(rows[1:-1:2], rows[2::2], strict=True)


def _sorting_network(rows: range) -> Network:
    if len(rows) > 1:
        yield from _sorting_network(rows[: len(rows) // 2])
        yield from _sorting_network(rows[len(rows) // 2 :])
        yield from _merging_network(rows)


def _emit_network(network: Network) -> Any:
    """The arguments are the matrix, then the offset of each block."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        dtype = signature.args[0].dtype
        blocks = [
            element(context, builder, signature, arguments, BLOCK * LANES, offset=place)
            for place in range(1, len(arguments))
        ]
        pointers = [
            builder.gep(as_vector(builder, block), [ir.IntType(64)(row)]) for block in blocks for row in range(BLOCK)
        ]
        rows = [builder.load(pointer, align=1) for pointer in pointers]
        for low, high in comparisons:
            pair = rows[low], rows[high]
            rows[low], rows[high] = emit_smaller(builder, dtype, *pair), emit_larger(builder, dtype, *pair)
        for row, pointer in zip(rows, pointers, strict=True):
            builder.store(row, pointer, align=1)
        return context.get_dummy_value()

    comparisons = list(network)
    return generate


@intrinsic
def _sort_block(_: Any, matrix: Any, offset: Any) -> Any:
    return types.none(matrix, offset), _emit_network(_sorting_network(range(BLOCK)))


@intrinsic
def _merge_blocks(_: Any, matrix: Any, low: Any, high: Any) -> Any:
    return types.none(matrix, low, high), _emit_network(_merging_network(range(2 * BLOCK)))


@helper
def sort_columns(matrix: Array, num_blocks: int) -> None:
    """Sort the first blocks of rows. A network still sorts if its items are sorted blocks, which it merges in place
    of comparing them. This one is the merge exchange, algorithm 5.2.2M of Knuth's *Sorting and Searching*.
    """
    for block in range(num_blocks):
        _sort_block(matrix, BLOCK * LANES * block)
    longest = 1
    while 2 * longest < num_blocks:
        longest *= 2
    bit = longest
    while bit:
        distance, wanted, reach = bit, 0, longest
        while distance:
            block = wanted
            while block + distance < num_blocks:
                _merge_blocks(matrix, BLOCK * LANES * block, BLOCK * LANES * (block + distance))
                block = (((block | bit) + 1) & ~bit) | wanted  # The next whose `bit` is as wanted.
            distance, wanted, reach = reach - bit, bit, reach >> 1
        bit >>= 1
