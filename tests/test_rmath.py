"""`rmath` against R, and its sums against exact fractions that are rounded after each step."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinforest import bridge, rmath

RNG = np.random.default_rng(0)
EDGES = [0.0, -0.0, 1, -1, 2, 0.5, np.inf, -np.inf, np.nan, 1e-310, 1e300, -745.0, 37.6, -37.6, -38.4, -39]
WIDE = np.r_[RNG.normal(size=100_000) * 10.0 ** RNG.uniform(-3, 1.5, 100_000), EDGES]
CHANCES = np.r_[RNG.random(80_000), 10.0 ** RNG.uniform(-300, 0, 20_000), EDGES]
# Columns near 0 and far from it, of rounded numbers, and of many sizes.
TABLE = RNG.normal(size=(300, 400)) * 10.0 ** RNG.integers(-8, 9, 400) + RNG.choice([0, 0, 1, 1e6], 400)
TABLE[:, :50], TABLE[:, 50:100] = RNG.random((300, 50)).round(2), WIDE[:15_000].reshape(300, 50)
GAPS = np.where(RNG.random(TABLE.shape) < 0.1, np.nan, TABLE)


def by_column(function, table=TABLE, **options):
    return np.transpose([function(column, **options) for column in table.T])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("ours", "rs"),
    [
        *[
            (lambda name=name: getattr(rmath, name)(WIDE), f"{name}(wide)")
            for name in ("exp", "log", "log1p", "sqrt", "sin", "cos", "plogis", "pnorm")
        ],
        (lambda: rmath.pnorm(WIDE, 0.3, 1.7, lower_tail=False), "pnorm(wide, .3, 1.7, FALSE)"),
        (lambda: rmath.qnorm(CHANCES), "qnorm(chances)"),
        (lambda: rmath.qnorm(CHANCES, 0.3, 1.7, lower_tail=False), "qnorm(chances, .3, 1.7, FALSE)"),
        *[(lambda y=y: rmath.power(WIDE, y), f"wide^{y}") for y in (2, 3, 0.5, -1, 1.7, 0)],
        (lambda: rmath.power(CHANCES, WIDE), "chances^wide"),
        (lambda: rmath.power(np.c_[EDGES], EDGES), "outer(tail(wide, 16), tail(wide, 16), '^')"),
        (lambda: rmath.cumsum(WIDE), "cumsum(wide)"),
        *[
            (lambda name=name: by_column(getattr(rmath, name)), f"apply(table, 2, {name})")
            for name in ("sum", "mean", "var", "sd", "cumsum", "quantile")
        ],
        *[
            (lambda name=name: by_column(getattr(rmath, name), GAPS, na_rm=True), f"apply(gaps, 2, {name}, na.rm = T)")
            for name in ("sum", "mean", "var", "sd", "quantile")
        ],
        (
            lambda: [each(WIDE[:100_000]) for each in (rmath.sum, rmath.mean, rmath.sd)],
            "x <- wide[1:1e5]; c(sum(x), mean(x), sd(x))",
        ),
        (lambda: [rmath.sum(TABLE), rmath.mean(TABLE), rmath.sum(GAPS)], "c(sum(table), mean(table), sum(gaps))"),
        (lambda: by_column(rmath.mean, TABLE > 0), "apply(table > 0, 2, mean)"),
        (lambda: rmath.quantile(WIDE[:1001], CHANCES[:100_000]), "quantile(wide[1:1001], chances[1:1e5], names = F)"),
        (lambda: rmath.row_sums(TABLE), "rowSums(table)"),
        (lambda: rmath.row_means(TABLE[:, :7]), "rowMeans(table[, 1:7])"),
        (lambda: rmath.col_sums(GAPS, na_rm=True), "colSums(gaps, na.rm = TRUE)"),
        (lambda: rmath.col_means(GAPS, na_rm=True), "colMeans(gaps, na.rm = TRUE)"),
        (lambda: rmath.scale(TABLE), "scale(table)"),
        (lambda: rmath.scale(GAPS), "scale(gaps)"),
        (lambda: rmath.scale(TABLE, np.False_, np.True_), "scale(table, center = FALSE)"),
        (lambda: rmath.scale(TABLE, TABLE[0], False), "scale(table, table[1, ], FALSE)"),
        (
            lambda: rmath.matmul(TABLE, TABLE.T),
            "local({o <- options(matprod = 'internal'); on.exit(options(o)); table %*% t(table)})",
        ),
        (lambda: rmath.seq(-0.3, 7.1, length_out=100_000), "seq(-.3, 7.1, length.out = 1e5)"),
        (lambda: rmath.seq(0.1, 1e4, 0.1), "seq(.1, 1e4, by = .1)"),
        (lambda: np.r_[rmath.seq(1, 0.3, -0.1), rmath.seq(3.5, 1)], "c(seq(1, .3, by = -.1), seq(3.5, 1))"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_bit_is_rs(ours, rs):
    expected = bridge.run_r(f"x <- {{{rs}}}; c(unname(x))", wide=WIDE, chances=CHANCES, table=TABLE, gaps=GAPS)
    np.testing.assert_array_equal(np.ravel(ours(), order="F"), expected)


def rounded(number):
    """To 64 significant bits, with ties to even."""
    if not number:
        return number
    size = abs(number.numerator).bit_length() - number.denominator.bit_length()
    unit = Fraction(2) ** (size - 63 - (abs(number) < Fraction(2) ** size))
    return round(number / unit) * unit


def running(terms):
    totals = [Fraction(0)]
    for term in terms:
        totals.append(rounded(totals[-1] + term))
    return totals[1:]


# Few bits at these distances make ties, and sums that land on or just below a power of two.
AWKWARD = st.builds(
    math.ldexp, st.sampled_from([0, 1, -1, 3, 1 + 2**-52, 2**-53 - 1]), st.sampled_from([0, 1, -11, -53, -63, -64, -65])
)


@given(
    st.lists(AWKWARD | st.floats(-4, 4).filter(lambda x: abs(x) > 1e-60), min_size=2, max_size=25), st.integers(1, 4)
)
def test_sums_round_to_64_bits_after_each_step(values, copies):
    values *= copies
    exact, count = [Fraction(value) for value in values], len(values)
    average = rounded(running(exact)[-1] / count)
    mean = float(rounded(average + rounded(running(rounded(x - average) for x in exact)[-1] / count)))
    variance = rounded(running(rounded(rounded(x - Fraction(mean)) ** 2) for x in exact)[-1] / (count - 1))
    assert rmath.cumsum(values).tolist() == [float(total) for total in running(exact)]
    assert (rmath.mean(values), rmath.var(values)) == (mean, float(variance))


@pytest.mark.parametrize("padding", [0, 40], ids=["short", "long"])
def test_ties_and_powers_of_two_round_as_in_exact_arithmetic(padding):
    sizes = [2.0**power * factor for power in (-53, -63, -64, -65, -66) for factor in (1, 3, 1 + 2**-52, 1 - 2**-53)]
    for first, second in itertools.product([*sizes, *(-size for size in sizes)], repeat=2):
        # Taking the 1 away again shows the bits that a double would drop.
        values = [1, first, 0, second, -1] + [0] * padding
        assert rmath.sum(values) == running(map(Fraction, values))[-1], values


@pytest.mark.parametrize("values", [[], [2.0], [1, np.inf], [np.inf, -np.inf], [1, np.nan]], ids=str)
def test_short_and_infinite_vectors_give_what_r_gives(values):
    expected = bridge.run_r("c(sum(x), mean(x), sd(x))", x=np.array(values))
    np.testing.assert_array_equal([rmath.sum(values), rmath.mean(values), rmath.sd(values)], expected)


def test_labels_are_kept_and_missing_values_of_any_kind_are_nan():
    frame = pd.DataFrame({"a": pd.array([1, None, 4], "Int64"), "b": [0.5, 2, 3]}, index=list("xyz"))
    pd.testing.assert_frame_equal(rmath.log(frame), np.log(frame.astype(float)))
    pd.testing.assert_series_equal(rmath.power(2, frame["b"]), 2 ** frame["b"])
    assert rmath.col_means(frame, na_rm=True).to_dict() == {"a": 2.5, "b": 5.5 / 3}
    assert rmath.row_sums(frame).fillna(-1).to_dict() == {"x": 1.5, "y": -1, "z": 7}
    assert rmath.sum([1, None, 2], na_rm=True) == rmath.sum(np.ma.array([1, 9, 2], mask=[0, 1, 0]), na_rm=True) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rmath.mean(["1", "2"]), "real numbers"),
        (lambda: rmath.scale(pd.DataFrame({"age": [1, 2], "city": ["a", "b"]})), "city must hold real numbers"),
        (lambda: rmath.exp(pd.Series([1, 2], dtype="category")), "real numbers"),
        (lambda: rmath.power(pd.Series([1, 2]), pd.Series([1, 2], [1, 0])), "y has other labels"),
        (lambda: rmath.scale(pd.DataFrame({"a": [1], "b": [2]}), pd.Series({"b": 0, "a": 1})), "center has other"),
        (lambda: rmath.var(np.ones((3, 2))), "takes a vector"),
        (lambda: rmath.row_sums([1, 2]), "must be a matrix"),
        (lambda: rmath.quantile([1, np.nan]), "na_rm=True"),
        (lambda: rmath.quantile([1, 2], 50), "from 0 to 1"),
        (lambda: rmath.seq(0, 1, -0.1), "do not lead"),
        (lambda: rmath.matmul(np.ones((2, 3)), np.ones(2)), "cannot be multiplied"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
