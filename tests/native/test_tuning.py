"""Tuning, and the smoother and optimiser behind it, against R. benchmarks/tuning.py tries many more cases."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from tests.data import assert_close, experiment
from tests.native.twins import assert_same, fit_both
from twinforest import CausalForest, RegressionForest, RRandom, bridge
from twinforest.native.inference.kriging import smooth
from twinforest.native.inference.lbfgsb import Box, minimise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = {"num_trees": 100, "seed": 1}
QUICK = {**SMALL, "tune_num_reps": 30, "tune_num_trees": 30}
D = experiment(n=100, p=3)
CAPTURE_TRIALS = """
keep <- quote(trials <<- cbind(as.matrix(design), unlist(response)))
suppressMessages(trace("km", keep, where = asNamespace("DiceKriging"), print = FALSE))
on.exit(suppressMessages(untrace("km", where = asNamespace("DiceKriging"))))
arguments <- list(X, y, num.trees = 20, tune.parameters = "all", tune.num.trees = 30, tune.num.reps = 25, seed = 7)
if (causal) arguments <- c(arguments, list(W = w, Y.hat = 0, W.hat = 0.5))
fit <- do.call(if (causal) grf::causal_forest else grf::regression_forest, arguments)
unname(trials)
"""


@pytest.mark.parametrize("causal", [False, True])
def test_tunings_draws_and_scores_equal_grfs(data, causal):
    expected = bridge.run_r(f"(function() {{{CAPTURE_TRIALS}}})()", X=data.X, y=data.y, w=data.w, causal=causal)
    tuning = {"num_trees": 20, "tune_parameters": "all", "tune_num_trees": 30, "tune_num_reps": 25, "seed": 7}
    fit = (
        CausalForest(**tuning).fit(data.X, data.y, data.w, y_hat=0, w_hat=0.5)
        if causal
        else RegressionForest(**tuning).fit(data.X, data.y)
    )
    trials = fit.tuning_output_.trials
    assert_close(trials["error"], expected[:, -1])
    assert_close(trials["alpha"], expected[:, 5] / 4)


@pytest.mark.parametrize(
    ("name", "settings", "columns"),
    [
        ("RegressionForest", {"tune_parameters": ["min_node_size", "alpha"]}, (D.y,)),
        ("RegressionForest", {**QUICK, "tune_parameters": "all"}, (D.y > 0,)),
        ("RegressionForest", {**QUICK, "tune_parameters": "all", "honesty": False}, (30 * D.y,)),
        ("CausalForest", {**QUICK, "tune_parameters": ["imbalance_penalty", "min_node_size"]}, (D.y, D.w)),
        ("CausalForest", {**QUICK, "tune_parameters": ["honesty_fraction", "mtry"], "honesty": False}, (D.y, D.w)),
        ("InstrumentalForest", {**QUICK, "tune_parameters": ["min_node_size"]}, (D.y, D.w + D.X[:, 2] ** 2, D.w)),
        ("BoostedRegressionForest", {**QUICK, "tune_parameters": ["alpha", "min_node_size"]}, (D.y,)),
        ("LocalLinearForest", {**QUICK, "tune_parameters": ["min_node_size", "mtry"]}, (D.y,)),
    ],
)
def test_a_tuned_forest_equals_grfs(name, settings, columns):
    fits = fit_both(name, {**SMALL, **settings, "match_r": True}, D.X, *columns)
    ours, theirs = (fit.tuning_output_ for fit in fits)
    assert (ours.status, ours.params) == (theirs.status, theirs.params)
    assert assert_same(fits, lambda fit: fit.predict(), 1e-9 * (name == "LocalLinearForest"))
    if ours.status == "tuned":
        np.testing.assert_array_equal(ours.grid[[*ours.params]], theirs.grid[[*ours.params]])
        np.testing.assert_allclose(ours.grid["error"], theirs.grid["error"], rtol=1e-5)


def test_rs_parameters_repeat_a_causal_forest_only_with_its_nuisances():
    rs = bridge.CausalForest(**QUICK, tune_parameters=["min_node_size"]).fit(D.X, D.y, D.w)
    forest = CausalForest(**SMALL, **rs.tuning_output_.params)
    assert not np.allclose(forest.fit(D.X, D.y, D.w).predict(), rs.predict())
    np.testing.assert_array_equal(forest.fit(D.X, D.y, D.w, y_hat=rs.y_hat_, w_hat=rs.w_hat_).predict(), rs.predict())


def test_no_number_of_threads_changes_the_smoothed_errors():
    def grid(threads):
        forest = RegressionForest(**SMALL, tune_parameters="all", tune_num_reps=150, num_threads=threads)
        with threadpool_limits(threads):
            return forest.fit(D.X, D.X[:, 0] * D.X[:, 1]).tuning_output_.grid["error"]

    np.testing.assert_array_equal(grid(1), grid(4))


def test_tuning_in_extreme_units_picks_the_same_setting():
    tiny, huge = (
        RegressionForest(**QUICK, tune_parameters=["min_node_size", "alpha"]).fit(D.X, D.y * unit)
        for unit in (2.0**-60, 2.0**300)
    )
    assert (tiny.departures_, tiny.tuning_output_.status) == (("units",), "tuned")
    np.testing.assert_array_equal(tiny.tuning_output_.grid["error"] * 2.0**720, huge.tuning_output_.grid["error"])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"tune_parameters": "all", "tune_num_reps": 9}, "fewer than 10"),
        ({"tune_parameters": ["alpha"], "min_node_size": 100}, "all alike"),
        ({"tune_parameters": ["honesty_fraction"], "honesty": False}, "without honesty"),
    ],
)
def test_tuning_that_cannot_work_warns_and_takes_the_defaults_as_in_grf(settings, reason):
    with pytest.warns(UserWarning, match=f"Could not tune.*{reason}"):
        fits = fit_both("RegressionForest", {**SMALL, **settings}, D.X, D.y)
    assert [fit.tuning_output_.status for fit in fits] == ["failure"] * 2
    assert assert_same(fits, lambda fit: fit.predict())


def test_errors_that_are_negative_on_average_fail_as_in_grf():
    settings = {**SMALL, "seed": 500, "tune_parameters": ["sample_fraction"], "tune_num_trees": 4, "tune_num_reps": 20}
    step = 1.0 * (D.X[:, 0] > 0)
    with pytest.warns(UserWarning, match="mostly noise"):
        fits = fit_both("RegressionForest", settings, step[:, None], step)
    errors = fits[0].tuning_output_.trials["error"]
    assert errors.mean() < 0 < errors.std()
    assert [fit.tuning_output_.status for fit in fits] == ["failure"] * 2


def test_a_smoother_that_breaks_down_is_a_failure_as_in_grf():
    fits = fit_both("RegressionForest", {**QUICK, "tune_parameters": ["alpha"], "match_r": True}, D.X, D.y * 1e100)
    assert [fit.tuning_output_.status for fit in fits] == ["failure"] * 2


SMOOTH = """
set.seed(5)
fit <- DiceKriging::km(design = data.frame(U = U), response = y, noise.var = rep(var(y) / 2, length(y)),
                       control = list(trace = FALSE))
unname(DiceKriging::predict(fit, newdata = data.frame(U = new), type = "SK")$mean)
"""


@pytest.mark.parametrize("num_columns", [1, 3])
@pytest.mark.parametrize("unit", [100, 1, 1e-2, 1e-11, 1e-13])
def test_the_smoother_equals_dicekrigings_in_any_unit(num_columns, unit):
    rng = np.random.default_rng(num_columns)
    U, new = rng.random((40, num_columns)), rng.random((50, num_columns))
    y = unit * (np.sin(5 * U[:, 0]) + U[:, -1] + rng.normal(size=40) / 2)
    ours = smooth(U, y, y.var(ddof=1) / 2, new, RRandom(5))
    assert_close(ours / unit, np.asarray(bridge.run_r(SMOOTH, U=U, y=y, new=new)) / unit, 1e-6)


OPTIM = """
path <- NULL
f <- function(x) {
  path <<- rbind(path, x)
  sum(steepness * (x[-1] - x[-length(x)]^2)^2 + (1 - x[-length(x)])^2)
}
g <- function(x) {
  gaps <- steepness * (x[-1] - x[-length(x)]^2)
  c(-4 * x[-length(x)] * gaps - 2 * (1 - x[-length(x)]), 0) + c(0, 2 * gaps)
}
optim(start, f, g, method = "L-BFGS-B", lower = lower, upper = upper)
unname(path)
"""


def without_repeats(path):
    """At the minimum, a gradient of 0 on one side can be rounding noise on the other, and cost one more step."""
    return np.asarray(path)[np.r_[True, np.abs(np.diff(path, axis=0)).max(axis=1) > 1e-12]]


@pytest.mark.parametrize("case", range(60))
def test_the_optimiser_visits_the_points_that_optim_does(case):
    rng, path = np.random.default_rng(case), []
    size, steepness = 2 + case % 4, 10 ** rng.uniform(-1, 1.5)
    box = Box(rng.uniform(-3, 0.5, size), rng.uniform(0.7, 3, size))
    start = rng.uniform(*box)

    def rosenbrock(x):
        path.append(x)
        gaps = x[1:] - x[:-1] ** 2
        gradient = np.r_[-4 * steepness * x[:-1] * gaps - 2 * (1 - x[:-1]), 0] + np.r_[0, 2 * steepness * gaps]
        return np.sum(steepness * gaps**2 + (1 - x[:-1]) ** 2), gradient

    minimise(rosenbrock, start, box)
    expected = bridge.run_r(f"(function() {{{OPTIM}}})()", start=start, steepness=steepness, **box._asdict())
    assert_close(without_repeats(path), without_repeats(expected), 1e-6)
