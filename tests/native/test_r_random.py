import numpy as np
import pytest

from tests.data import experiment
from twinforest import CausalForest, RRandom, bridge

CHANCES = np.linspace(0, 1, 41)


@pytest.mark.parametrize(
    ("ours", "rs"),
    [
        (lambda r: r.runif(5000, -1, [2, -1, 7]), "runif(5000, -1, c(2, -1, 7))"),
        (lambda r: r.rnorm(50_000, 3, [1, 0, 2.5]), "rnorm(50000, 3, c(1, 0, 2.5))"),
        (lambda r: r.rnorm((30, 4)), "matrix(rnorm(120), 30, 4)"),
        (lambda r: r.rexp(50_000, 3), "rexp(50000, 3)"),
        (lambda r: r.rgamma(50_000, [0.2, 0.9, 1, 1.5, 8, 151.5], 3), "rgamma(50000, c(.2, .9, 1, 1.5, 8, 151.5), 3)"),
        (lambda r: r.rgamma(100, 2, scale=3), "rgamma(100, 2, scale = 3)"),
        (lambda r: r.rbinom(20_000, [1, 0, 7, 55], CHANCES), "rbinom(20000, c(1, 0, 7, 55), chances)"),
        (lambda r: r.sample(70_000, 300) + 1, "sample(70000, 300)"),
        (lambda r: r.sample(101, 101 / 2) + 1, "sample(101, 101 / 2)"),
        (lambda r: r.sample(CHANCES), "sample(chances)"),
        (lambda r: r.sample(1, 5, replace=True) + 1, "sample(1, 5, replace = TRUE)"),
        (lambda r: r.sample(65_536, 50, replace=True) + 1, "sample(65536, 50, replace = TRUE)"),
        (lambda r: r.sample(10_000_001, 20_000) + 1, "sample(10000001, 20000)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("seed", [1, -77])
def test_variates_equal_rs_and_leave_the_stream_where_r_does(ours, rs, seed):
    expected = bridge.run_r(f"set.seed(seed); list(drawn = {rs}, following = runif(1))", seed=seed, chances=CHANCES)
    stream = RRandom(seed)
    np.testing.assert_array_equal(ours(stream), expected["drawn"])
    assert stream.runif(1) == expected["following"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda r: r.rbinom(3, 100, 0.4), "not supported"),
        (lambda r: r.sample(5, 2, prob=[1, 2, 3, 4, 5]), "not supported"),
        (lambda r: r.sample(5, 6), "without replace"),
        (lambda r: r.rnorm(3, sd=-1), "sd must"),
        (lambda r: r.rbinom(3, 1.5, 0.5), "whole numbers"),
        (lambda r: r.runif(-1), "n must"),
    ],
)
def test_forms_that_we_cannot_match_are_refused_without_moving_the_stream(draw, message):
    stream = RRandom(1)
    with pytest.raises(ValueError, match=message):
        draw(stream)
    assert stream.runif(1) == RRandom(1).runif(1)


@pytest.mark.parametrize("kind", [CausalForest, bridge.CausalForest])
def test_a_forest_takes_its_default_seed_from_the_stream(kind):
    data = experiment(n=200)
    code = "set.seed(5); f <- grf::causal_forest(X, y, w, num.trees = 60); list(p = c(f$predictions), u = runif(1))"
    expected = bridge.run_r(code, X=data.X, y=data.y, w=data.w)
    stream = RRandom(5)
    np.testing.assert_array_equal(kind(num_trees=60, seed=stream).fit(data.X, data.y, data.w).predict(), expected["p"])
    assert stream.runif(1) == expected["u"]
