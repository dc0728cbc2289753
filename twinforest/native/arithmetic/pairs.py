"""The 80-bit arithmetic of R's sums, done in pairs of doubles so that every processor has it.

A pair (high, low) stands for high + low, which has at most 64 significant bits, and `high` is that number's nearest
double. Each operation rounds to 64 bits, with ties to even. Pairs have only the range of doubles. Reading numbers needs
the wider range, and takes the slower way of `native/text/extended.py`.
"""

import numpy as np

from twinforest.native.jit.compiler import inlined

Pair = tuple[float, float]

_EXPONENT_BITS = np.uint64(0x7FF << 52)
_HALF_UNIT = 2.0**-64
_SPLITTER = 2.0**27 + 1


@inlined
def bits_of(value: float) -> np.uint64:
    return np.float64(value).view(np.uint64)


@inlined
def binade(value: float) -> float:
    """The largest power of two that is at most the value's size."""
    return float(np.uint64(bits_of(value) & _EXPONENT_BITS).view(np.float64))


@inlined
def rounding_shift(power_of_two: float) -> float:
    """A double whose last bit is worth the 64th bit of the numbers in this binade. Adding it rounds to that bit."""
    return 1.5 * 2.0**-11 * power_of_two


@inlined
def exact_sum(first: float, second: float) -> Pair:
    """The rounded sum and its error, by Knuth's TwoSum."""
    total = first + second
    second_part = total - first
    return total, (first - (total - second_part)) + (second - second_part)


@inlined
def add(first: Pair, second: Pair) -> Pair:
    head, error = exact_sum(first[0], second[0])
    partial, first_loss = exact_sum(error, first[1])
    tail, second_loss = exact_sum(partial, second[1])
    return _rounded(head, tail, first_loss + second_loss)


@inlined
def add_double(first: Pair, second: float) -> Pair:
    head, error = exact_sum(first[0], second)
    return _rounded(head, *exact_sum(error, first[1]))


@inlined
def square(number: Pair) -> Pair:
    """The tail is good to 40 bits beyond the last that is kept, and exact wherever the square can be a tie."""
    head, error = _exact_product(number[0], number[0])
    return _rounded(head, error + number[1] * (2 * number[0] + number[1]), 0.0)


@inlined
def divide(dividend: Pair, divisor: Pair) -> Pair:
    head = dividend[0] / divisor[0]
    product, error = _exact_product(head, divisor[0])
    remainder = ((dividend[0] - product) - error) + dividend[1] - head * divisor[1]
    return _rounded(head, remainder / divisor[0], 0.0)


@inlined
def _rounded(head: float, tail: float, lost: float) -> Pair:
    """Round head + tail + lost, where `lost` is so small that it can only break a tie."""
    high, low = exact_sum(head, tail)
    size = binade(high)
    # Just below a power of two, the last place is half as large.
    size = size / 2 if (abs(high) == size) & ((low < 0) != (high < 0)) else size
    shift = rounding_shift(size)
    kept = (low + shift) - shift
    dropped = low - kept
    is_past_tie = (abs(dropped) == _HALF_UNIT * size) & (lost != 0) & ((lost < 0) == (dropped < 0))
    kept = kept + 2 * dropped if is_past_tie else kept
    nearest = high + kept
    return nearest, kept - (nearest - high)


@inlined
def _exact_product(first: float, second: float) -> Pair:
    """The rounded product and its error, by Dekker (1971), which needs no fused multiply-add."""
    (first_top, first_rest), (second_top, second_rest) = _halves(first), _halves(second)
    product = first * second
    error = (first_top * second_top - product) + first_top * second_rest + first_rest * second_top
    return product, error + first_rest * second_rest


@inlined
def _halves(value: float) -> Pair:
    spread = _SPLITTER * value
    top = spread - (spread - value)
    return top, value - top
