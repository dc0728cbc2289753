"""Reading decimal numbers to the same bits as R's `read.csv`.

R gathers the digits in extended precision, scales them by a power of ten, and rounds a second time to a double. About
one number in 5,000 then differs in its last bit from the correctly rounded one, and one bit can change a forest.
"""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.jit.memory import get
from twinforest.native.text.extended import Extended, add_digit, divide, from_integer, multiply, to_double

# What a cell holds. A `FRACTIONAL` number has a decimal mark or an exponent, and a `GROUPED` one has thousands marks.
EMPTY, WORD, WHOLE, FRACTIONAL, GROUPED = range(5)

_DIGIT_0, _DIGIT_9, _PLUS, _MINUS, _LETTER_E = b"09+-e"
_LOWER_CASE = 0x20
_INFINITY = np.frombuffer(b"infinity", np.uint8)
_TEN = (np.uint64(10 << 60), -60)
_ONE = (np.uint64(1 << 63), -63)
# Below this, ten times the digits so far plus the next one still fits in 64 bits.
_EXACT_DIGITS = np.uint64(10**18)
_15_DIGITS = np.uint64(10**15)
_POWERS_OF_TEN = np.array([10**power for power in range(20)], np.uint64)
_LARGEST_EXPONENT = 99_999


class Numbers(NamedTuple):
    """What a column's cells hold."""

    values: Array
    """NaN where a cell is no number."""
    kinds: Array
    is_unusual: Array
    """Whether another cell could spell the same number differently, as with 007, 1.10 or 1E2."""

    @property
    def num_numbers(self) -> int:
        return int(np.count_nonzero(self.kinds > WORD))

    def head(self, num_rows: int) -> "Numbers":
        return Numbers(*(array[:num_rows] for array in self))


@kernel
def parse_numbers(text: Array, starts: Array, decimal_mark: int, group_mark: int, found: Numbers) -> None:
    """Fill `found` for the cells `text[starts[i] : starts[i + 1]]`."""
    for cell in range(len(starts) - 1):
        start, end = starts[cell], starts[cell + 1]
        if start == end:
            found.values[cell], found.kinds[cell], found.is_unusual[cell] = math.nan, EMPTY, False
            continue
        first = get(text, start)
        start += (first == _MINUS) | (first == _PLUS)
        size, kind, is_unusual = _parse_plain(text, start, end, decimal_mark)
        if kind == WORD:
            size, kind = _parse(text, start, end, decimal_mark, group_mark)
        found.values[cell] = size * (1 - 2 * (first == _MINUS))
        found.kinds[cell], found.is_unusual[cell] = kind, is_unusual


@inlined
def _parse_plain(text: Array, start: int, end: int, decimal_mark: int) -> tuple[float, int, bool]:
    """A quick way for the common form: digits that fit in an integer, and at most a mark. The rest gives `WORD`."""
    digits, place = _gather_digits(text, start, end, np.uint64(0))
    num_whole, num_decimals, has_mark = place - start, 0, place < end and get(text, place) == decimal_mark
    if has_mark:
        digits, place = _gather_digits(text, place + 1, end, digits)
        num_decimals = place - start - num_whole - 1
    if place < end or not 0 < num_whole + num_decimals < len(_POWERS_OF_TEN):
        return math.nan, WORD, True
    has_leading_zero = (num_whole != 1) & ((num_whole == 0) | (get(text, start) == _DIGIT_0))
    # Zeros after a whole number, as in 1.0, make no other label.
    has_trailing_zero = has_mark and get(text, end - 1) == _DIGIT_0 and digits % _POWERS_OF_TEN[num_decimals] != 0
    is_unusual = has_leading_zero | has_trailing_zero | ((digits >= _15_DIGITS) & (not has_mark))
    kind = FRACTIONAL if has_mark else WHOLE
    # A fraction over 5^4 or less is never so near a tie between two doubles that rounding twice could matter.
    if digits == 0 or (num_decimals <= 4 and digits < _15_DIGITS):
        return np.int64(digits) / float(np.int64(_POWERS_OF_TEN[num_decimals])), kind, is_unusual
    return to_double(divide(from_integer(digits), from_integer(_POWERS_OF_TEN[num_decimals]))), kind, is_unusual


@inlined
def _gather_digits(text: Array, place: int, end: int, digits: np.uint64) -> tuple[np.uint64, int]:
    while place < end and _is_digit(get(text, place)):
        digits, place = digits * np.uint64(10) + np.uint64(get(text, place) - _DIGIT_0), place + 1
    return digits, place


@helper
def _parse(text: Array, start: int, end: int, decimal_mark: int, group_mark: int) -> tuple[float, int]:
    """A number without its sign, and its kind."""
    exact, digits, is_exact = np.uint64(0), _ONE, True
    num_digits, num_decimals, has_mark, is_grouped = 0, 0, False, False
    place = start
    while place < end:
        character = text[place]
        if _is_digit(character):
            digit = np.uint64(character - _DIGIT_0)
            if is_exact and exact < _EXACT_DIGITS:
                exact = exact * np.uint64(10) + digit
            else:
                digits, is_exact = add_digit(multiply(from_integer(exact) if is_exact else digits, _TEN), digit), False
            num_digits, num_decimals = num_digits + 1, num_decimals + has_mark
        elif character == decimal_mark and not has_mark:
            has_mark = True
        elif character == group_mark and not has_mark and _begins_group(text, start, place, end, is_grouped):
            is_grouped = True
        else:
            break
        place += 1
    if not num_digits:
        return (math.inf, FRACTIONAL) if _is_infinity(text, start, end) else (math.nan, WORD)
    exponent, is_complete = _exponent(text, place, end)
    if not is_complete or (is_grouped and place < end):
        return math.nan, WORD
    kind = GROUPED if is_grouped else FRACTIONAL if has_mark or place < end else WHOLE
    if exact == 0:
        return 0.0, kind
    return to_double(_scaled(from_integer(exact) if is_exact else digits, exponent - num_decimals, num_digits)), kind


@inlined
def _scaled(digits: Extended, exponent: int, num_digits: int) -> Extended:
    """digits·10^exponent, by R's sequence of roundings."""
    if exponent + num_digits < -300:
        for _ in range(num_digits):
            digits = divide(digits, _TEN)
        exponent += num_digits
    is_tiny, factor, power, bits = exponent < -307, _ONE, _TEN, abs(exponent)
    while bits:
        if bits & 1:
            factor = divide(factor, power) if is_tiny else multiply(factor, power)
        bits >>= 1
        if bits:
            power = multiply(power, power)
    return divide(digits, factor) if exponent < 0 and not is_tiny else multiply(digits, factor)


@inlined
def _exponent(text: Array, place: int, end: int) -> tuple[int, bool]:
    """What is written after the digits, if anything, and whether that is all of the rest."""
    if place == end:
        return 0, True
    if text[place] | _LOWER_CASE != _LETTER_E or place + 1 == end:
        return 0, False
    is_negative = text[place + 1] == _MINUS
    first, size = place + 1 + (is_negative or text[place + 1] == _PLUS), 0
    for position in range(first, end):
        if not _is_digit(text[position]):
            return 0, False
        size = min(10 * size + (text[position] - _DIGIT_0), _LARGEST_EXPONENT)
    return -size if is_negative else size, first < end


@inlined
def _begins_group(text: Array, start: int, place: int, end: int, is_grouped: bool) -> bool:
    """Whether exactly three digits follow the mark at `place`, and a first group before it has one to three."""
    if place + 4 > end or not (is_grouped or (1 <= place - start <= 3 and text[start] != _DIGIT_0)):
        return False
    has_three = _is_digit(text[place + 1]) and _is_digit(text[place + 2]) and _is_digit(text[place + 3])
    return has_three and (place + 4 == end or not _is_digit(text[place + 4]))


@inlined
def _is_infinity(text: Array, start: int, end: int) -> bool:
    matching = 0
    while matching < min(end - start, len(_INFINITY)) and text[start + matching] | _LOWER_CASE == _INFINITY[matching]:
        matching += 1
    return matching == end - start and (matching == 3 or matching == len(_INFINITY))


@inlined
def _is_digit(character: int) -> bool:
    return _DIGIT_0 <= character <= _DIGIT_9
