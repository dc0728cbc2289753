import numpy as np
import pytest

from tests.data import experiment
from twinforest import CausalForest, RRandom, bridge

CHANCES = np.linspace(0, 1, 41)
N = 100_000


@pytest.mark.parametrize(
    ("ours", "rs"),
    [
        (lambda r: r.runif(N, -1, [2, -1, 7]), "runif(n, -1, c(2, -1, 7))"),
        (lambda r: r.runif(20, [-1, 0], [2, 1, 7]), "runif(20, c(-1, 0), c(2, 1, 7))"),
        (lambda r: r.rnorm(N, 3, [1, 0, 2.5]), "rnorm(n, 3, c(1, 0, 2.5))"),
        (lambda r: r.rnorm((30, 4)), "matrix(rnorm(120), 30, 4)"),
        (lambda r: r.rexp(N, 3), "rexp(n, 3)"),
        (lambda r: r.rgamma(N, [0.2, 0.9, 1, 1.5, 8, 151.5], 3), "rgamma(n, c(.2, .9, 1, 1.5, 8, 151.5), 3)"),
        (lambda r: r.rgamma(100, [2, 0], scale=3), "rgamma(100, c(2, 0), scale = 3)"),
        (lambda r: r.rlnorm(N, 0.3, [1, 0, 2.5]), "rlnorm(n, .3, c(1, 0, 2.5))"),
        (lambda r: r.rlogis(N, 0.3, [1, 0, 2.5]), "rlogis(n, .3, c(1, 0, 2.5))"),
        (lambda r: r.rcauchy(N, 0.3, [1, 0, 2.5]), "rcauchy(n, .3, c(1, 0, 2.5))"),
        (lambda r: r.rweibull(N, [0.5, 1, 2, 3.3], [1, 0, 2.5]), "rweibull(n, c(.5, 1, 2, 3.3), c(1, 0, 2.5))"),
        (lambda r: r.rchisq(N, [0, 0.5, 1, 7, 90]), "rchisq(n, c(0, .5, 1, 7, 90))"),
        (lambda r: r.rchisq(N, [0, 1, 7], [0, 0.5, 4, 60]), "rchisq(n, c(0, 1, 7), c(0, .5, 4, 60))"),
        (lambda r: r.rt(N, [0.5, 3, 40, np.inf]), "rt(n, c(.5, 3, 40, Inf))"),
        (lambda r: r.rt(N, [3, 40], ncp=0.5), "rt(n, c(3, 40), ncp = .5)"),
        (lambda r: r.rbeta(N, [1.5, 2, 200], [2, 1.1, 5, 30]), "rbeta(n, c(1.5, 2, 200), c(2, 1.1, 5, 30))"),
        (lambda r: r.rbeta(N, [0.005, 0.3, 1, 7], [0.3, 1, 0.02]), "rbeta(n, c(.005, .3, 1, 7), c(.3, 1, .02))"),
        (lambda r: r.rbinom(N, [1, 0, 7, 55], CHANCES), "rbinom(n, c(1, 0, 7, 55), chances)"),
        (lambda r: r.rbinom(N, [60, 300, 1e4, 1e6, 1e8], CHANCES), "rbinom(n, c(60, 300, 1e4, 1e6, 1e8), chances)"),
        (lambda r: r.rbinom(N, 2e9, 0.4, match_r=True), "rbinom(n, 2e9, .4)"),
        (lambda r: r.rbinom(300, [3e9, 5], CHANCES), "rbinom(300, c(3e9, 5), chances)"),
        (lambda r: r.rpois(N, [0, 0.1, 3, 9.99, 10, 25, 1e6]), "rpois(n, c(0, .1, 3, 9.99, 10, 25, 1e6))"),
        (lambda r: r.rgeom(N, [0.001, 0.3, 1]), "rgeom(n, c(.001, .3, 1))"),
        (lambda r: r.rnbinom(N, [0.4, 12], [0.01, 0.3, 1]), "rnbinom(n, c(.4, 12), c(.01, .3, 1))"),
        (lambda r: r.rnbinom(N, [0.4, 12], mu=[0, 0.3, 50]), "rnbinom(n, c(.4, 12), mu = c(0, .3, 50))"),
        (lambda r: r.rmultinom(N // 5, 300, [3, 0, 1, 1, 0]), "rmultinom(n / 5, 300, c(3, 0, 1, 1, 0))"),
        (
            lambda r: np.concatenate([r.rmultinom(200, 500, np.ones(k)) for k in range(1, 41)]),
            "do.call(rbind, lapply(1:40, function(k) rmultinom(200, 500, rep(1, k))))",
        ),
        (lambda r: r.sample(70_000, 300) + 1, "sample(70000, 300)"),
        (lambda r: r.sample(101, 101 / 2) + 1, "sample(101, 101 / 2)"),
        (lambda r: r.sample(CHANCES), "sample(chances)"),
        (lambda r: r.sample(1, 5, replace=True) + 1, "sample(1, 5, replace = TRUE)"),
        (lambda r: r.sample(65_536, 50, replace=True) + 1, "sample(65536, 50, replace = TRUE)"),
        (lambda r: r.sample(10_000_001, 20_000) + 1, "sample(10000001, 20000)"),
        (lambda r: r.sample(41, N, True, CHANCES) + 1, "sample(41, n, TRUE, chances)"),
        (lambda r: r.sample(200, N, True, np.arange(200) % 3 + 1) + 1, "sample(200, n, TRUE, 0:199 %% 3 + 1)"),
        (lambda r: r.sample(700, N, True, np.arange(700) % 7) + 1, "sample(700, n, TRUE, 0:699 %% 7)"),
        (lambda r: r.sample(201, N, True, np.ones(201)) + 1, "sample(201, n, TRUE, rep(1, 201))"),
        (lambda r: r.sample(7000, 6000, prob=np.arange(7000) % 7) + 1, "sample(7000, 6000, prob = 0:6999 %% 7)"),
        (
            lambda r: [r.sample(CHANCES, 20, prob=CHANCES.round(1)) for _ in range(N // 20)],
            "t(replicate(n / 20, sample(chances, 20, prob = weights)))",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("seed", [1, -77])
def test_variates_equal_rs_and_leave_the_stream_where_r_does(ours, rs, seed):
    code = f"set.seed(seed); list(drawn = {rs}, following = runif(1))"
    expected = bridge.run_r(code, seed=seed, n=N, chances=CHANCES, weights=CHANCES.round(1))
    stream = RRandom(seed)
    np.testing.assert_array_equal(ours(stream), expected["drawn"])
    assert stream.runif(1) == expected["following"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda r: r.sample(5, 2, prob=[1, 2, 3]), "3 weights, but there are 5 items"),
        (lambda r: r.sample(3, prob=[1, 0, 3]), "at least 3 positive"),
        (lambda r: r.rmultinom(1, 5, [0, 0]), "at least 1 positive"),
        (lambda r: r.rpois(3, [1, np.nan]), "lambda_ must"),
        (lambda r: r.rnbinom(3, 2), "either prob or mu"),
        (lambda r: r.rt(3, 0, ncp=1), "df must"),
        (lambda r: r.sample(5, 6), "without replace"),
        (lambda r: r.rnorm(3, sd=-1), "sd must"),
        (lambda r: r.rbinom(3, 1.5, 0.5), "whole numbers"),
        (lambda r: r.runif(-1), "n must"),
    ],
)
def test_bad_parameters_are_refused_without_moving_the_stream(draw, message):
    stream = RRandom(1)
    with pytest.raises(ValueError, match=message):
        draw(stream)
    assert stream.runif(1) == RRandom(1).runif(1)


def test_binomials_of_billions_have_the_right_spread_where_rs_are_too_wide():
    spread = np.sqrt(2e9 * 0.4 * 0.6)
    assert RRandom(1).rbinom(N, 2e9, 0.4).std() / spread == pytest.approx(1, abs=0.01)
    assert bridge.run_r("set.seed(1); sd(rbinom(n, 2e9, .4))", n=N) / spread > 1.05


@pytest.mark.parametrize("kind", [CausalForest, bridge.CausalForest])
def test_a_forest_takes_its_default_seed_from_the_stream(kind):
    data = experiment(n=200)
    code = "set.seed(5); f <- grf::causal_forest(X, y, w, num.trees = 60); list(p = c(f$predictions), u = runif(1))"
    expected = bridge.run_r(code, X=data.X, y=data.y, w=data.w)
    stream = RRandom(5)
    np.testing.assert_array_equal(kind(num_trees=60, seed=stream).fit(data.X, data.y, data.w).predict(), expected["p"])
    assert stream.runif(1) == expected["u"]
