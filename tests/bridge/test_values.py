"""Values keep their types, labels and gaps on the way to R and back."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from twinforest import bridge

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5) | st.sampled_from(["NA", "01"])
MOMENTS = st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1))


def with_gaps(cells, count):
    return st.lists(st.none() | cells, min_size=count, max_size=count)


def masked_if_needed(values, plain, masked):
    return pd.Series(values, dtype=masked if None in values else plain)


@st.composite
def columns(draw, count):
    kind = draw(st.sampled_from(["double", "integer", "logical", "text", "factor", "date", "time", "duration"]))
    if kind == "double":
        return pd.Series(draw(with_gaps(st.floats(), count)), dtype=float)
    if kind == "integer":
        return masked_if_needed(draw(with_gaps(st.integers(1 - 2**31, 2**31 - 1), count)), "int64", "Int64")
    if kind == "logical":
        return masked_if_needed(draw(with_gaps(st.booleans(), count)), bool, "boolean")
    if kind == "text":
        return pd.Series([draw(TEXT), *draw(with_gaps(TEXT, count - 1))])
    if kind == "factor":
        levels = draw(st.lists(TEXT, min_size=1, unique=True))
        return pd.Series(pd.Categorical(draw(with_gaps(st.sampled_from(levels), count)), levels, draw(st.booleans())))
    if kind == "date":
        return pd.Series(np.array(draw(with_gaps(st.dates(), count)), "M8[D]"))
    if kind == "duration":
        spans = st.timedeltas(datetime.timedelta(-10_000), datetime.timedelta(10_000))
        return pd.Series(draw(with_gaps(spans, count)), dtype="m8[us]")
    times = pd.Series([datetime.datetime(2020, 1, 1, 12), *draw(with_gaps(MOMENTS, count - 1))], dtype="M8[us]")
    zone = draw(st.sampled_from([None, "UTC", "Europe/Oslo"]))
    return times.dt.tz_localize("UTC").dt.tz_convert(zone)


@st.composite
def frames(draw):
    count = draw(st.integers(1, 5))
    names = draw(st.lists(TEXT, min_size=1, max_size=4))
    frame = pd.concat([draw(columns(count)) for _ in names], axis=1).set_axis(names, axis=1)
    labels = [st.lists(each, min_size=count, max_size=count, unique=True) for each in (TEXT, st.integers(0, 6))]
    return frame.set_axis(draw(st.one_of(st.just(frame.index), *labels)))


@given(frames())
def test_a_table_and_its_columns_come_back_as_they_went(frame):
    series = frame.iloc[:, 0].set_axis(frame.index.astype(str)).rename(None)
    back = bridge.run_r("x", x={"table": frame, "parts": [series, None, b"\0bytes"]})
    pd.testing.assert_frame_equal(back["table"], frame, check_exact=True)
    pd.testing.assert_series_equal(back["parts"][0], series, check_exact=True)
    assert back["parts"][1:] == [None, b"\0bytes"]


SAME = {
    "c(TRUE, FALSE)": np.array([True, False]),
    "c(TRUE, NA)": pd.array([True, None]),
    "c(1L, NA)": pd.array([1, None]),
    "c(1.5, NA, -Inf, 5e-324)": np.array([1.5, np.nan, -np.inf, 5e-324]),
    "c(1i, 2)": np.array([1j, 2]),
    "numeric()": np.empty(0),
    "c('01', NA, 'NA', '', 'größe')": ["01", None, "NA", "", "größe"],
    "matrix(1:6, 2)": np.arange(1, 7).reshape(3, 2).T,
    "matrix(c(TRUE, NA), 1)": np.ma.array([[True, False]], mask=[[False, True]]),
    "matrix(c('a', NA, 'c', 'd'), 2)": np.array([["a", "c"], [None, "d"]], object),
    "c(a = 1, b = 2, a = 3)": pd.Series([1.0, 2, 3], ["a", "b", "a"]),
    "factor(c('z', NA), c('z', 'unused'), ordered = TRUE)": pd.Categorical(["z", None], ["z", "unused"], True),
    "as.Date(c('1969-12-31', NA))": np.array(["1969-12-31", "NaT"], "M8[D]"),
    "as.POSIXct('2020-06-01 12:00:00.5', 'Europe/Oslo')": pd.array(
        [pd.Timestamp("2020-06-01 12:00:00.5", tz="Europe/Oslo")]
    ).as_unit("us"),
    "data.frame(a = 1:2, `b c` = c('x', 'y'), check.names = FALSE)": pd.DataFrame({"a": [1, 2], "b c": ["x", "y"]}),
    "data.frame(a = numeric())": pd.DataFrame({"a": np.empty(0)}),
    "array(1:2, c(1, 1, 2), list(i = NULL, j = 'a', k = c('b', 'c')))": xr.DataArray(
        [[[1, 2]]], {"j": ["a"], "k": ["b", "c"]}, list("ijk")
    ),
    "list(a = NULL, b = list('x', list()))": {"a": None, "b": [["x"], []]},
}
INTO_R = {
    "5": 5,
    "3e9": np.array([3 * 10**9]),
    "c(-2147483648, 1)": np.array([-(2**31), 1]),
    "NA_real_": np.nan,
    "c(1, NA, 2.5)": [1, None, 2.5],
    "c(1L, NA)": (1, np.nan),
    "0:2": range(3),
    "c(0.5, 1)": np.array([0.5, 1], ">f4"),
    "c('01', '2')": np.array(["01", "2"]),
    "c(TRUE, FALSE)": pd.Series([True, False]),
    "c(`4` = 1L)": pd.Series([1], [4]),
    "list(1, 'a', TRUE)": [1, "a", True],
    "list(1, TRUE)": [1, True],
    "as.Date('2020-02-29')": datetime.date(2020, 2, 29),
    "as.difftime(86400, units = 'secs')": datetime.timedelta(1),
    "factor(c('2', '10'), c('2', '10'))": pd.Categorical([2, 10]),
    "data.frame(a = c(1L, NA), b = c(TRUE, NA), c = c('x', NA), d = factor(c('u', 'v')))": pl.DataFrame(
        {"a": [1, None], "b": [True, None], "c": ["x", None], "d": pl.Series(["u", "v"], dtype=pl.Categorical)}
    ),
}
OUT_OF_R = {
    "c(NaN, NA)": np.array([np.nan, np.nan]),
    "matrix(c(1, 2), 1, dimnames = list('r', c('a', 'b')))": pd.DataFrame({"a": 1.0, "b": 2.0}, ["r"]),
    "cbind(a = 1:2)": pd.DataFrame({"a": [1, 2]}),
    "table(arm = c('b', 'a', 'b'))": pd.Series([1, 2], pd.Index(["a", "b"], name="arm")),
    "data.frame(a = 1:3)[2:3, , drop = FALSE]": pd.DataFrame({"a": [2, 3]}, [2, 3]),
    "d <- data.frame(a = 1); d$s <- matrix(2); d$m <- cbind(u = 3, v = 4); d": pd.DataFrame(
        [[1.0, 2, 3, 4]], columns=["a", "s", "m.u", "m.v"], dtype=float
    ),
    "addNA(factor(c('a', NA)))": pd.Categorical(["a", None]),
    "as.Date('2020-01-03') - as.Date('2020-01-01')": np.array([2], "m8[D]").astype("m8[us]"),
    "list(a = 'x', 'y')": pd.Series([["x"], ["y"]], ["a", ""]),
    "list(y ~ x, packageVersion('base'))": [["y ~ x"], ["4.5.3"]],
    "iconv('größe', 'UTF-8', 'latin1')": ["größe"],
}


@pytest.mark.parametrize(("code", "value"), [*SAME.items(), *INTO_R.items()], ids=[*SAME, *INTO_R])
def test_r_gets_what_an_r_user_would_have_written(code, value):
    assert bridge.run_r(f"if (identical(x, {code})) 'same' else deparse1(x)", x=value) == ["same"]


@pytest.mark.parametrize(("code", "value"), [*SAME.items(), *OUT_OF_R.items()], ids=[*SAME, *OUT_OF_R])
def test_python_gets_what_a_python_user_would_have_written(code, value):
    found = bridge.run_r(code)
    assert (type(found), repr(found)) == (type(value), repr(value))
    assert str(getattr(found, "dtypes", "")) == str(getattr(value, "dtypes", ""))


def test_a_mask_picks_rows_and_coefficients_keep_their_names():
    frame = pd.DataFrame({"y": [1.0, 3, 4, 9], "x": [0.0, 1, 2, 3]}, index=[7, 8, 9, 10])
    found = bridge.run_r("coef(lm(y ~ x, d[m, ]))", d=frame, m=frame["y"] > 1)
    assert found.round(9).to_dict() == {"(Intercept)": round(-2 / 3, 9), "x": 3}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [1, {2}]}, r"x\['a'\]\[1\] cannot be given to R: it is of type set"),
        (np.array([2**53 + 1]), "would round 9,007,199,254,740,993"),
        ([0.5, 2**53 + 1], "would round"),
        (10**400, "would round"),
        ("a\0b", "NUL"),
        (pd.DataFrame({"a": [1, 2]}, [0, 0]), "reset_index"),
        (pd.Series([1], pd.MultiIndex.from_tuples([(1, 2)])), "one level of labels"),
        (pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M")}), r"x\['month'\].*period"),
        (pd.Categorical([1, "1"]), "same text"),
        (pd.Timestamp(1), "nanoseconds"),
        (np.zeros(2, [("a", float)]), "its type is"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\0" not in value else "",
)
def test_what_r_cannot_hold_is_refused_before_r_is_asked(value, message):
    with pytest.raises(ValueError, match=message):
        bridge.run_r("x", bridge.R(home="nowhere"), x=value)


def test_what_python_cannot_hold_is_named():
    with pytest.raises(bridge.RError, match=r'result\[\["family"\]\]\[\["linkfun"\]\] is of the class function'):
        bridge.run_r("glm(am ~ wt, binomial, mtcars)")


def test_a_negative_standard_error_of_an_r_function_is_refused(data):
    code = "function(X, y, w, X_new) list(estimate = X_new[, 1], std_error = rep(-1, nrow(X_new)))"
    with pytest.raises(ValueError, match="negative standard error"):
        bridge.RFunction(code).fit(data.X, data.y, data.w).estimate()
