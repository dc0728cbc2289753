"""Numbers in text get R's bits."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinforest import bridge, read_table
from twinforest.storage.data.numbers import read_numbers


def parsed(*cells, **marks):
    return read_numbers(pa.array(cells, pa.large_string()), **marks).values


def extended(value):
    """Rounded to a mantissa of 64 bits, with ties to even."""
    if not value:
        return value
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    unit = Fraction(2) ** (exponent - (value < Fraction(2) ** exponent) - 63)
    return round(value / unit) * unit


def slowly(whole, decimals, exponent):
    digits, factor, power = Fraction(0), Fraction(1), Fraction(10)
    for digit in whole + decimals:
        digits = extended(extended(10 * digits) + int(digit))
    exponent -= len(decimals)
    for bit in reversed(f"{abs(exponent):b}"):
        factor, power = extended(factor * power) if bit == "1" else factor, extended(power * power)
    return float(extended(digits / factor if exponent < 0 else digits * factor))


@given(st.text("0123456789", min_size=1, max_size=24), st.text("0123456789", max_size=24), st.integers(-250, 250))
def test_the_kernel_equals_arithmetic_in_fractions(whole, decimals, exponent):
    found = parsed(f"{whole}.{decimals}", f"-{whole}.{decimals}E{exponent}")
    assert found.tolist() == [slowly(whole, decimals, 0), -slowly(whole, decimals, exponent)]


def test_a_million_numbers_equal_rs(tmp_path):
    rng, count = np.random.default_rng(0), 100_000
    normal, exponents = rng.normal(size=count), rng.integers(-330, 310, count)
    digits = [f"{high}{low:018d}" for high, low in rng.integers(10**18, size=(count, 2))]
    columns = {
        **{f"{places} decimals": [f"{value:.{places}f}" for value in 1000 * normal] for places in (4, 6, 8)},
        "15 digits": [f"{value:.15g}" for value in normal],
        "shortest": list(map(repr, normal.tolist())),
        "subnormal": list(map(repr, (normal * 1e-310).tolist())),
        "exponents": [f"{value:.3f}e{power}" for value, power in zip(normal, exponents, strict=True)],
        "long, with exponents": [f"{value:.25f}E{power:+}" for value, power in zip(normal, exponents, strict=True)],
        "long": [f"{each[: row % 20]}.{each[row % 20 :]}" for row, each in enumerate(digits)],
        "17 digits": [f"{value:.17g}" for value in normal],
    }
    pd.DataFrame(columns).to_csv(tmp_path / "numbers.csv", index=False)
    theirs = bridge.run_r("as.matrix(read.csv(path))", path=str(tmp_path / "numbers.csv"))
    np.testing.assert_array_equal(read_table(tmp_path / "numbers.csv").to_numpy(), theirs, strict=True)
    assert np.count_nonzero(theirs != np.array(list(columns.values()), float).T) > 100


def test_digits_that_carry_past_64_bits_equal_rs():
    cells = [f"{2**bits + step}{tail}" for bits in (64, 65, 67) for step in range(-9, 10) for tail in ("", "7", ".25")]
    np.testing.assert_array_equal(parsed(*cells), bridge.run_r("as.numeric(cells)", cells=cells))


def test_a_number_that_r_reads_a_bit_off():
    assert parsed("0.399506", "-0.148493").tolist() == [math.nextafter(0.399506, 1), *bridge.run_r("-0.148493")]


@pytest.mark.parametrize(
    "word", ["-", "+", ".", "e5", "1e", "1e+", "1.2.3", "1 2", "--1", "12a", "infinite", "1,5", "٣"]
)
def test_what_is_no_number_is_not_read_as_one(word):
    assert np.isnan(parsed(word)).all()


def test_infinities_and_groups_of_thousands():
    assert parsed("Inf", "-inf", "+Infinity", "1e400", "1e-400").tolist() == [
        math.inf,
        -math.inf,
        math.inf,
        math.inf,
        0,
    ]
    found = parsed("1.370", "-12.345.678,5", "0.370", "1.37", "1234.567", "1.3700", decimal=",", grouped=True)
    np.testing.assert_array_equal(found, [1370, -12345678.5, *[np.nan] * 4])
