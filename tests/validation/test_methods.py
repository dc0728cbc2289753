"""Studies of plain functions."""

import numpy as np
import pandas as pd
import pytest

from tests.validation.estimators import Difference
from twinforest import AverageEffect
from twinforest.validation import Design, Method, Study, assert_same, grid

FIELDS = ["estimate", "std_error", "lower", "upper", "p_value"]
NAN, INF = np.nan, np.inf


def normal(rng, n=10):
    return {"x": rng.normal(size=n), "truth": {"mean": 0.0}}


def run(function, design=normal, **options):
    return Study(design, {"a": Method(function)}, **{"replications": 3, **options}).run()


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (1.5, [1.5, NAN, NAN, NAN, NAN]),
        ({"mean": np.array([1.5])}, [1.5, NAN, NAN, NAN, NAN]),
        ({"estimate": 1, "std_error": 2}, [1, 2, 1 - 3.919927969, 1 + 3.919927969, NAN]),
        ({"mean": {"estimate": 1, "lower": 0, "upper": 4, "p_value": 0.2}}, [1, NAN, 0, 4, 0.2]),
        ({"estimate": 1, "lower": 0.5, "std_error": None}, [1, NAN, 0.5, INF, NAN]),
        ({"p_value": 0.3}, [NAN, NAN, NAN, NAN, 0.3]),
        (pd.Series({"p_value": 0.3, "estimate": 2}), [2, NAN, NAN, NAN, 0.3]),
        (pd.DataFrame({"estimate": [2], "p_value": [0.3]}, ["mean"]), [2, NAN, NAN, NAN, 0.3]),
        (AverageEffect(1, 2, 0, 5), [1, 2, 0, 5, NAN]),
        ("1.5", [1.5, NAN, NAN, NAN, NAN]),
        ("c(estimate = 1, p_value = 0.2)", [1, NAN, NAN, NAN, 0.2]),
        ("c('mean of x' = 1.5)", [1.5, NAN, NAN, NAN, NAN]),
        ("list(mean = c(lower = 0, upper = level))", [NAN, NAN, 0, 0.95, NAN]),
        ("list(estimate = c(mean = 2), p_value = 0.2)", [2, NAN, NAN, NAN, 0.2]),
        ("list(mean = c(estimate = 2))", [2, NAN, NAN, NAN, NAN]),
    ],
)
def test_each_form_of_an_answer_is_read(answer, expected):
    results = run(f"function(data, seed, level) {answer}" if isinstance(answer, str) else lambda data, seed: answer)
    assert (results.targets, len(results.failures)) == (["mean"], 0)
    assert_same(results.estimates[FIELDS].to_numpy(), [expected] * 3)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "no estimate"),
        ({}, "empty dict"),
        (np.nan, "1 missing or infinite value"),
        ("high", "must be a number, not 'high'"),
        ((1.0, 0.1), "2 values, for a target of 1"),
        ({"estimate": 1, "se": 1}, "returned 'se', but the fields are"),
        ({"maen": 1}, "estimates 'maen', but the design gives the truth only for 'mean'"),
        ({"estimate": 1, "std_error": -1}, "negative"),
        ({"estimate": 1, "lower": 2, "upper": 0}, "lower limit is above"),
        ({"estimate": 1, "lower": np.inf}, "infinite"),
        ({"p_value": 5}, "outside 0 to 1"),
    ],
)
def test_an_answer_that_cannot_be_right_is_a_failed_fit(answer, message):
    results = run(lambda data, seed: answer)
    assert results.measures.empty
    assert results.failures["message"].str.contains(message, regex=False).tolist() == [True] * 3


def test_each_target_has_its_own_truth_and_its_own_failures():
    def two(rng):
        return {"truth": {"a": 1, "b": rng.normal()}}

    results = run(
        lambda data, seed: {"b": data["truth"]["b"] + 3, "a": 2 if seed % 2 else np.nan}, two, replications=20
    )
    odd = (results.fits["seed"] % 2).sum()
    found = results.measures.query("measure == 'bias'").set_index("target")[["value", "replications", "failed"]]
    assert_same(found.loc[["a", "b"]], [[1, odd, 20 - odd], [3, 20, 0]])
    assert "must return a dict by target" in str(run(lambda data, seed: 1, two))


def test_a_test_needs_no_truth():
    results = run(lambda data, seed: {"p_value": data[0]}, lambda rng: rng.random(1), replications=2000, level=0.9)
    assert results.measure("rejection_rate")["value"].item() == pytest.approx(0.1, abs=0.02)


def test_an_error_in_a_design_is_a_failed_fit_of_every_method():
    def fragile(rng):
        return {"x": 1 / int(rng.integers(3)), "truth": 0}

    study = Study(
        [fragile, normal], dict.fromkeys("ab", Method(lambda data, seed: np.mean(data["x"]))), replications=30
    )
    failures = study.run().failures
    assert set(failures["message"]) == {"In the design: ZeroDivisionError: division by zero"}
    assert failures["estimator"].value_counts().nunique() == 1
    assert 4 < len(failures) < 40
    with pytest.raises(ZeroDivisionError):
        study.replay("fragile", "a", failures["replication"].iloc[0])


def test_methods_cannot_change_each_others_data_or_the_truth():
    def vector(rng):
        return {"x": rng.normal(size=2), "truth": np.zeros(2)}

    def vandal(data, seed):
        data["truth"] += 1
        data["x"] *= 0
        return data["x"]

    estimates = Study(vector, {"vandal": Method(vandal), "a": Method(lambda data, seed: data["x"])}).run().estimates
    assert not estimates["truth"].any()
    assert estimates.query("estimator == 'a'")["estimate"].all()


def test_an_estimator_is_one_kind_of_method():
    def difference(data, seed):
        return {"average": data["y"][data["w"] == 1].mean() - data["y"][data["w"] == 0].mean()}

    results = Study("smooth", {"function": Method(difference), "class": Difference}, replications=5).run(workers=1)
    assert results.measure("bias", "average")["value"].nunique() == 1
    with pytest.raises(ValueError, match=r"must be wrapped, as in validation\.Method"):
        Study("smooth", {"function": difference})


def test_r_gets_masks_factors_tables_and_the_seed():
    def mixed(rng):
        table = pd.DataFrame(
            {"g": pd.Categorical(["z", "a", "z"], ["z", "a"]), "id": ["01", None, "2"], "y": [1, 5, None]}
        )
        return {"table": table, "mask": np.array([False, True, False]), "M": np.arange(6).reshape(2, 3), "truth": 0}

    code = """function(data, seed) with(data, {
      stopifnot(identical(levels(table$g), c("z", "a")), identical(table$id, c("01", NA, "2")))
      stopifnot(is.data.frame(table), identical(table$y[3], NA_real_), M[1, 3] == 2)
      draw <- runif(1)
      set.seed(seed)
      table$y[mask] + draw - runif(1)
    })"""
    assert_same(run(code, mixed).estimates["estimate"], [5, 5, 5])
    assert "data['day'] cannot be given to R" in str(run(code, lambda rng: {"day": object()}))


def test_each_parameter_is_a_column_of_the_measures():
    def mine(rng, n, value, law):
        return {"truth": 0, "x": n * value}

    designs = [grid(mine, n=[1, 2], value=[3, 5], law=np.exp), Design("other", normal, {"n": 7})]
    table = (
        Study(designs, {"a": Method(lambda data, seed: np.size(data["x"]) * data["x"])}, replications=2)
        .run()
        .measure("bias")
    )
    assert table[["n", "parameter_value", "law", "value"]].to_numpy().tolist() == [
        [n, value, "exp", n * value] for n in (1, 2) for value in (3, 5)
    ]


def test_batches_in_other_processes_lose_and_repeat_nothing():
    study = Study(grid(normal, n=[5, 6]), {"a": Method(lambda data, seed: data["x"].mean() + seed)}, replications=3000)
    assert_same(study.run(workers=2).estimates, study.run(workers=1).estimates, tolerance=0)
