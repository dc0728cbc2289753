"""Formulas give the columns that dbarts makes of them, or are refused."""

import json
import re
from dataclasses import asdict

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

from twinforest.bridge import run_r
from twinforest.core.covariates import check_covariates
from twinforest.core.formulas import Formula, read_formula


def table(seed=1, n=60):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.normal(size=n) for name in ("y", "x", "z", "class", "lambda", "scale", "a b")})
    frame["re.74"] = rng.exponential(size=n)
    frame["k"] = rng.choice([10, 2, 1.5], n)
    frame["b"] = rng.random(n) < 0.5
    frame["g"] = rng.choice(["a", "b", "c"], n)
    frame["f"] = pd.Categorical(rng.choice(["low", "high", "mid"], n), ["unused", "low", "mid", "high"])
    frame["digits"] = rng.choice(["1", "2.5"], n)
    frame["gaps"] = np.where(np.arange(n) % 7 == 0, np.nan, rng.normal(size=n))
    frame["words"] = frame["g"].mask(np.arange(n) % 9 == 1)
    return frame.set_axis(np.arange(n)[::-1] // 2)


DATA = table()
NEW = table(seed=2, n=10)
IN_R = {"d": DATA.reset_index(drop=True), "new": NEW.reset_index(drop=True)}
AGREEING = [
    "y ~ .",
    "y ~ z + . - gaps - (words + f)",
    "y ~ -x + z + x - z + k + z + 0",
    "y ~ x + (z - x) - 1",
    "y ~ x - -z + k",
    "y ~ x + z + -z",
    "y ~ log(re.74+1) + `a b` + class + lambda + scale + scale(scale) + `x`",
    "y ~ I(x^2) + I(-x^2+1) + I(2^-x*3) + I(2^re.74^.5) + I(x**3/2/z-1-k) + I(b+b) + I(1e3*x+100000+0.0001)",
    "y ~ log1p(re.74) + log2(k) + log10(k) + exp(x) + sqrt(abs(x)) + sin(x) + cos(x)",
    "y ~ log(x) + z",
    "y ~ pmin(x, z, 0) + pmax(gaps, 0)",
    "y ~ is.na(gaps) + ifelse(is.na(gaps), 0, gaps) + is.na(words)",
    "y ~ ifelse(gaps > 0, 'up', 'down') + ifelse(b, g, 'none') + factor(ifelse(b, x > 0, FALSE))",
    "y ~ ifelse(x > 1, NA, z) + ifelse(z > 1, NA, g)",
    "y ~ factor(k) + as.factor(b) + factor(g) + factor(f) + factor(words) + I(g)",
    "y ~ as.numeric(f) + as.numeric(factor(f)) + as.numeric(as.factor(f)) + as.numeric(factor(g))",
    "y ~ as.numeric(b) + as.numeric(digits) + as.numeric(factor(k))",
    "y ~ scale(gaps) + scale(x, scale = FALSE) + scale(x, F) + scale(x, 2, 3) + scale(z, center = 1)",
    "y ~ I(scale(x)^2) + as.numeric(scale(z)) + pmax(scale(k), 0) + ifelse(b, scale(x), 0)",
    "y ~ poly(x,3) + poly(z) + poly(gaps, 2, raw=TRUE) + poly(log(k), degree = 2)",
    "y ~ I(x > 0 & z < 0 | b) + I(b | x > 0 & z <= 0) + I(!x > 0 & b) + I(x + !b) + (b == TRUE)",
    "y ~ I(gaps > 0 & b) + x",
    "y ~ I(gaps >= 0 | b) + x",
    "y ~ I(gaps != 0.5 & x > 0) + I(!(gaps > 0))",
    "y ~ I(words != 'a') + I(f == \"low\") + I(factor(k) == 2)",
    "log(re.74 + 1) ~ . - words - y",
    "log(re.74) ~ re.74 + x",
    "gaps > 0 ~ x",
    "b ~ x",
    "scale(y) ~ x",
    "y ~ x + offset(gaps)",
]


@pytest.mark.parametrize("text", AGREEING)
def test_a_formula_gives_the_names_rows_and_values_of_dbarts(text):
    code = """
    made <- suppressWarnings(dbarts::dbartsData(as.formula(text), d))
    list(names = colnames(made@x), x = matrix(as.double(made@x), nrow(made@x)), y = as.double(made@y))
    """
    expected = run_r(code, text=text, **IN_R)
    frame = read_formula(text, DATA)
    matrix, schema = check_covariates(frame.X[frame.is_complete])
    assert schema.encoded_names == expected["names"]
    assert_allclose(matrix, expected["x"], rtol=1e-13, atol=1e-14)
    assert_allclose(frame.y[frame.is_complete].astype(float), expected["y"], rtol=1e-13)


@pytest.mark.parametrize("text", AGREEING)
def test_a_stored_formula_gives_each_row_alone_the_values_it_had_in_training(text):
    frame = read_formula(text, DATA)
    stored = json.dumps(asdict(frame.formula))
    assert "null" not in stored
    formula = Formula(**json.loads(stored))
    assert formula.state == frame.formula.state
    matrix, schema = check_covariates(frame.X)
    for row in range(3):
        encoded, index = schema.encode(formula.covariates(DATA.drop(columns="y").iloc[[row]]))
        assert_array_equal(encoded, matrix[[row]])
        assert index.equals(DATA.index[[row]])


def test_offset_terms_count_although_dbarts_ignores_them():
    text = "y ~ x + offset(z) + offset(log(k))"
    assert run_r("is.null(dbarts::dbartsData(as.formula(text), d)@offset)", text=text, **IN_R).all()
    frame = read_formula(text, DATA)
    assert (frame.formula.terms, frame.formula.offsets) == (("x",), ("z", "log(k)"))
    assert_allclose(frame.offset, run_r("model.offset(model.frame(as.formula(text), d))", text=text, **IN_R))
    assert_series_equal(frame.formula.offset(NEW[["z", "k"]]), (NEW["z"] + np.log(NEW["k"])).rename("offset"))
    assert_frame_equal(frame.formula.covariates(NEW[["x"]]), NEW[["x"]])
    assert read_formula("y ~ x", DATA).offset is None


def test_new_rows_are_scaled_like_the_training_rows_although_dbarts_scales_them_afresh():
    theirs = run_r("c(dbarts::dbartsData(y ~ scale(gaps), d, test = new)@x.test)", **IN_R)
    seen = NEW["gaps"].dropna()
    assert_allclose(theirs, (seen - seen.mean()) / seen.std())
    ours = read_formula("y ~ scale(gaps)", DATA).formula.covariates(NEW)
    assert_allclose(ours["scale(gaps).1"], (NEW["gaps"] - DATA["gaps"].mean()) / DATA["gaps"].std())


def test_poly_learns_from_the_observed_training_values():
    expected = run_r("matrix(predict(poly(d$gaps[!is.na(d$gaps)], 3), new$gaps), ncol = 3)", **IN_R)
    assert_allclose(read_formula("y ~ poly(gaps, 3)", DATA).formula.covariates(NEW), expected)


def test_a_response_on_the_right_is_dropped_as_in_lm_although_dbarts_keeps_it():
    assert run_r("colnames(dbarts::dbartsData(y ~ y + x, d)@x)", **IN_R) == ["y", "x"]
    assert run_r("names(coef(suppressWarnings(lm(y ~ y + x, d))))", **IN_R) == ["(Intercept)", "x"]
    assert read_formula("y ~ y + x", DATA).formula.terms == ("x",)


def test_columns_and_the_response_pass_through_unchanged_whatever_their_names():
    awkward = dict.fromkeys(["TRUE", ".", "back`tick\\", "2nd", "größe", "x+z", "", "intercept"], 1.0)
    data = DATA.assign(day=pd.date_range("2024-01-01", periods=len(DATA)), **awkward)
    for response in ("g", "f"):
        frame = read_formula(f"{response} ~ .", data)
        assert_frame_equal(frame.X, data.drop(columns=response))
        assert_series_equal(frame.y, data[response])


def test_a_formula_may_list_more_terms_than_the_stack_is_deep():
    data = pd.DataFrame(np.eye(3, 1200)).add_prefix("x")
    assert read_formula("x0 ~ " + " + ".join(data.columns[1:]), data).formula.terms == tuple(data.columns[1:])


@pytest.mark.parametrize("container", [dict, pl.DataFrame, lambda columns: pd.DataFrame(columns).convert_dtypes()])
def test_other_tables_give_the_same_columns(container):
    columns = {"y": [1.0, 2.0, 3.0], "k": [1, None, 3], "g": ["a", "b", None], "b": [True, None, False]}
    frame = read_formula("y ~ I(k^2) + I(g == 'a') + I(!b) + factor(k)", container(columns))
    matrix, schema = check_covariates(frame.X)
    assert_array_equal(matrix, [[1, 1, 0, 0], [np.nan, 0, np.nan, np.nan], [9, np.nan, 1, 1]])
    assert schema.encoded_names[-1] == "factor(k).3"
    assert frame.is_complete.tolist() == [True, False, False]


def test_categories_keep_their_training_numbers():
    formula = read_formula("y ~ as.numeric(f)", DATA).formula
    assert_array_equal(formula.covariates({"f": ["high", None, "low"]}).iloc[:, 0], [4, np.nan, 2])
    with pytest.raises(ValueError, match="no number for 'top' in 1 row"):
        formula.covariates({"f": ["top"]})


@pytest.mark.parametrize(
    "term",
    [
        *["tanh(x)", "log(x, 2)", "pmin(x, z, na.rm = TRUE)", "factor(k, levels = 2)", "np.log(x)", "x %in% z"],
        *["I(k %% 2)", "I(b && b)", "I(x<-1)", "I(0 < x < 1)", "I(x:z)", "d$x", "x[1]", "splines::bs(x)", "log(x", "2"],
        *["poly(x, z)", "poly(x, 2, TRUE)", "poly(x, 1.5)", "scale(x, z)", "log(poly(x, 2))", "I(offset(x))", "I(1)"],
        *["log(g)", "I(f + 1)", 'I(g < "b")', "I(digits == 1)", "ifelse(b, f, 0)", "ifelse(b, g, 0)", "offset(g)"],
        *["ifelse(TRUE, x, z)", "as.numeric(g)", "x | g", "(x, z)", "offset(x, z)"],
    ],
)
def test_what_is_not_supported_is_quoted(term):
    culprit = term[2:-1] if term.startswith("I(") else term
    with pytest.raises(ValueError, match=f"{re.escape(culprit)}.*ompute the column beforehand"):
        read_formula(f"y ~ {term}", DATA)


@pytest.mark.parametrize(
    ("text", "data", "message"),
    [
        *[(f"y ~ k + {term}", DATA, "is an interaction") for term in ("x:z", "x*z", "(x + z)^2", "x/z", "x^2")],
        *[(text, DATA, "with a response, a ~ and covariates") for text in ("y + x", "~ x", "", None)],
        *[(text, DATA, "has no covariates") for text in ("y ~ 1", "y ~ x - x", "y ~ y", "y ~ offset(x)")],
        *[(text, DATA, "uses 'w', but data has only 'y'") for text in ("w ~ x", "y ~ log(w)", "y ~ x - w")],
        ("y ~ .", DATA[["y"]], "has no covariates"),
        ("y ~ x - offset(z)", DATA, "cannot be removed"),
        ("y ~ poly(k, 3)", DATA, "more distinct values than the 3"),
        ("poly(y, 2) ~ x", DATA, "must be one column"),
        ("y ~ x", np.eye(3), "named columns"),
        ("y ~ x", DATA[["y", "x", "x"]], "duplicate column names: 'x'"),
        ("y ~ x", {"y": [1, 2], "x": [1]}, "same length"),
        ("y ~ x", {"y": pd.Series([1, 2]), "x": pd.Series([1, 2], [1, 0])}, "same index"),
    ],
)
def test_a_mistake_is_named(text, data, message):
    with pytest.raises(ValueError, match=message):
        read_formula(text, data)


@pytest.mark.parametrize(
    "term", ["open('made', 'w')", "I(x + eval(\"open('made', 'w')\"))", "x.to_csv('made')", "(" * 999 + "x" + ")" * 999]
)
def test_a_stored_formula_runs_no_code(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for compute in (Formula((term,), (), {}).covariates, Formula(("x",), (term,), {}).offset):
        with pytest.raises(ValueError, match="not supported"):
            compute(DATA)
    assert not list(tmp_path.iterdir())


def test_a_stored_formula_never_learns_from_new_rows():
    with pytest.raises(ValueError, match="learned nothing"):
        Formula(("scale(x)",), (), {}).covariates(NEW)
