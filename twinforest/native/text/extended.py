"""The 80-bit arithmetic in which R reads numbers on x86-64, done in integers so that every processor has it.

A positive number is a pair (mantissa, exponent) that stands for mantissa·2^exponent. The mantissa is an unsigned
64-bit integer with its top bit set. Each operation rounds to that many bits, with ties to even.
"""

import math

import numpy as np

from twinforest.native.jit.compiler import inlined
from twinforest.native.jit.lanes import count_bits

Extended = tuple[np.uint64, int]

_ZERO, _ONE, _32, _63 = (np.uint64(value) for value in (0, 1, 32, 63))
_LOW_HALF = np.uint64(2**32 - 1)
_TOP_BIT = np.uint64(2**63)
_LARGEST_DOUBLE = np.uint64(2**64 - 2**11)
_LEAST_EXPONENT = -1074
_POWERS_OF_TWO = np.ldexp(1.0, np.arange(_LEAST_EXPONENT, 972))


@inlined
def from_integer(value: np.uint64) -> Extended:
    """`value` is above 0."""
    below_top = value
    for step in range(6):
        below_top |= below_top >> np.uint64(1 << step)
    shift = 64 - count_bits(np.int64(below_top))
    return value << np.uint64(shift), -shift


@inlined
def multiply(first: Extended, second: Extended) -> Extended:
    first_high, first_low = first[0] >> _32, first[0] & _LOW_HALF
    second_high, second_low = second[0] >> _32, second[0] & _LOW_HALF
    cross = first_high * second_low + (first_low * second_low >> _32)
    other_cross = first_low * second_high + (cross & _LOW_HALF)
    high, low = first_high * second_high + (cross >> _32) + (other_cross >> _32), first[0] * second[0]
    exponent = first[1] + second[1] + 64
    if high < _TOP_BIT:
        high, low, exponent = high << _ONE | low >> _63, low << _ONE, exponent - 1
    return _rounded(high, exponent, low, _ZERO - low)


@inlined
def divide(dividend: Extended, divisor: Extended) -> Extended:
    """Long division in two digits of 32 bits."""
    remainder, next_digit, exponent = dividend[0], _ZERO, dividend[1] - divisor[1] - 64
    if remainder >= divisor[0]:
        remainder, next_digit, exponent = remainder >> _ONE, remainder << _63 >> _32, exponent + 1
    high, remainder = _quotient_digit(remainder, next_digit, divisor[0])
    low, remainder = _quotient_digit(remainder, _ZERO, divisor[0])
    return _rounded(high << _32 | low, exponent, remainder, divisor[0] - remainder)


@inlined
def add_digit(number: Extended, digit: np.uint64) -> Extended:
    """The number is at least 2^63, so that its exponent is not negative."""
    mantissa, exponent = number
    if exponent >= 64:
        return number
    # `fraction` holds what falls below the mantissa's last place.
    total = mantissa + (digit >> np.uint64(exponent))
    fraction = digit << np.uint64(64 - exponent) if exponent else _ZERO
    if total < mantissa:
        total, fraction, exponent = (
            _TOP_BIT | total >> _ONE,
            total << _63 | fraction >> _ONE | fraction & _ONE,
            exponent + 1,
        )
    return _rounded(total, exponent, fraction, _ZERO - fraction)


@inlined
def to_double(number: Extended) -> float:
    """Rounds again, to 53 bits, or to fewer for a subnormal."""
    mantissa, exponent = number
    if exponent > 960 or (exponent == 960 and mantissa > _LARGEST_DOUBLE):
        return math.inf
    dropped = max(11, _LEAST_EXPONENT - exponent)
    if dropped > 64:
        return 0.0
    kept, fraction = mantissa >> np.uint64(dropped - 1) >> _ONE, mantissa << np.uint64(64 - dropped)
    kept += np.uint64(fraction > _TOP_BIT - (kept & _ONE))
    return np.int64(kept) * _POWERS_OF_TWO[exponent + dropped - _LEAST_EXPONENT]


@inlined
def _rounded(mantissa: np.uint64, exponent: int, above: np.uint64, short: np.uint64) -> Extended:
    """The exact value lies `above` the mantissa, and `short` of the next one, in some common unit."""
    mantissa += np.uint64(above > short - (mantissa & _ONE)) & np.uint64(above != _ZERO)
    return (_TOP_BIT, exponent + 1) if mantissa == _ZERO else (mantissa, exponent)


@inlined
def _quotient_digit(remainder: np.uint64, next_digit: np.uint64, divisor: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Of (remainder·2^32 + next_digit) / divisor, and what remains. The guess from the top halves is at most 2 high."""
    divisor_high, divisor_low = divisor >> _32, divisor & _LOW_HALF
    digit, rest = remainder // divisor_high, remainder % divisor_high
    while rest <= _LOW_HALF and (digit > _LOW_HALF or digit * divisor_low > (rest << _32 | next_digit)):
        digit, rest = digit - _ONE, rest + divisor_high
    return digit, (remainder << _32 | next_digit) - digit * divisor
