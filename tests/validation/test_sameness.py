import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from twinforest import AverageEffect, CausalForest, bridge
from twinforest.validation import assert_same

TABLE = pd.DataFrame({"estimate": [1e9, 2e9], "std_error": [0.1, np.nan], "site": ["a", None]}, ["first", "second"])
DATES = pd.to_datetime(["2024-01-01", None])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (0.1 + 0.2, 0.3),
        (3, np.array([3.0])),
        ([np.nan, np.inf, 1], np.array([np.nan, np.inf, 1 + 1e-12])),
        (TABLE, TABLE.iloc[::-1, ::-1]),
        (TABLE, TABLE.to_numpy()),
        (TABLE.reset_index(drop=True), pl.from_pandas(TABLE)),
        (pd.Series([1, None], dtype="Int64"), [1, np.nan]),
        (pd.Series([1, 2], ["a", "a"]), pd.Series([1, 2], ["a", "a"])),
        (pd.Series(DATES), DATES.as_unit("s")),
        ({"a": {"b": 1}, "c": "text"}, {"c": "text", "a": {"b": 1.0}}),
        (AverageEffect.normal(1, 0.1, 0.95), AverageEffect.normal(1, 0.1, 0.95)),
        ([], np.empty(0)),
        (np.eye(3) + 1e-15, np.eye(3)),
        ([1e-3, 1e9, 2e9], [0, 1e9, 2e9]),
    ],
)
def test_the_same_values_pass_in_any_container(ours, theirs):
    assert_same(ours, theirs)
    assert_same(theirs, ours)


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (1.5, 1, "1.5 against 1.0, a difference of 0.5 where 1.5e-09 is allowed"),
        (
            [1, 3, 9],
            [1, 2, 3],
            "first at [1], 3.0 against 2.0, a difference of 1 where 9e-09 is allowed; 2 of 3 values differ, by up to 6",
        ),
        ([np.inf, 1], [np.inf, 2], "first at [1]"),
        ([1e300, 1, 2], [1e300, 2, 1], "first at [1]"),
        (pd.Series({"rows": 1e6, "slope": 2e-4}), pd.Series({"rows": 1e6, "slope": 1e-4}), "row 'slope'"),
        ([np.nan, 1], [0, 1], "nan against 0.0"),
        (np.inf, -np.inf, "inf against -inf"),
        (1e308, -1e308, "1e+308 against -1e+308"),
        ("1", 1, "'1' against 1.0"),
        (["1", 2], [1, 2], "'1' against 1.0"),
        (1, [1, 1], "the shape is (), against (2,)"),
        (np.ones((2, 1)), np.ones(2), "the shape is (2, 1), against (2,)"),
        (TABLE.assign(std_error=[0.2, np.nan]), TABLE, "row 'first', column 'std_error', 0.2 against 0.1"),
        (TABLE.set_axis(["second", "first"]), TABLE, "row 'first', column 'estimate'"),
        (
            TABLE.rename(columns={"site": "place"}),
            TABLE,
            "the columns 'site' are missing and the columns 'place' have no partner",
        ),
        (pd.Series([1, 2, 3], ["a", "a", "b"]), pd.Series([1, 3, 2], ["a", "b", "a"]), "repeated labels"),
        (pd.Series(DATES), pd.Series(DATES + pd.Timedelta("1s")), "00:00:01"),
        ({"a": {"b": 1}}, {"a": {"b": 2}}, "in 'a', in 'b', 1.0 against 2.0"),
        ({"a": 1}, {"a": 1, "b": 2}, "the entries 'b' are missing"),
        ({"a": 1}, 1, "one side is a dict"),
        (AverageEffect.normal(1, 0.1, 0.9), AverageEffect.normal(1, 0.1, 0.95), "column 'lower'"),
    ],
)
def test_a_difference_is_located_and_measured(ours, theirs, message):
    with pytest.raises(AssertionError) as caught:
        assert_same(ours, theirs)
    assert message in str(caught.value)


def test_the_tolerances_decide():
    assert_same(1.05, 1, tolerance=0.1)
    assert_same(1e-17, 0, absolute=1e-12)
    with pytest.raises(AssertionError):
        assert_same(0.1 + 0.2, 0.3, tolerance=0)


def test_rs_values_can_be_compared_as_they_arrive():
    assert_same(
        pd.DataFrame({"x": [1, np.nan], "s": ["a", "b"]}), bridge.run_r("data.frame(s = c('a', 'b'), x = c(1, NA))")
    )


def test_objects_are_not_compared_by_how_they_print():
    with pytest.raises(ValueError, match="not a value of type CausalForest"):
        assert_same(CausalForest(), CausalForest())


@settings(max_examples=200, derandomize=True, deadline=None)
@given(arrays(float, array_shapes(max_dims=3, max_side=4)), st.data())
def test_without_a_tolerance_it_is_equality(values, draws):
    other = values.copy()
    other.flat[draws.draw(st.integers(0, values.size - 1))] = draws.draw(st.floats() | st.sampled_from(values.ravel()))
    if np.array_equal(values, other, equal_nan=True):
        assert_same(values, other, tolerance=0)
    else:
        with pytest.raises(AssertionError):
            assert_same(values, other, tolerance=0)
