"""The update of the random intercepts' standard deviation, against R and against its posterior."""

import itertools

import numba
import numpy as np
import pytest
from scipy import integrate, stats

from twinforest import bridge
from twinforest.native.bart.tau import TauPrior, _Posterior, draw_tau
from twinforest.native.inference.secant import minimise_above_zero
from twinforest.native.random.mt32 import POSITION, generator_from, seeded_generator, uniform

NAIVE = """
log_posterior <- function(squares, q, scale, is_gamma) function(x) {
  if (x <= 0) return(-2^-52 * .Machine$double.xmax)
  prior <- if (is_gamma) dgamma(x, 2.5, scale = scale, log = TRUE) else dcauchy(x, 0, scale, log = TRUE)
  -q * log(x) - squares / (2 * x^2) + prior
}
find_mode <- function(l, tau) optim(tau, function(x) -l(x), method = "L-BFGS-B", lower = 0)$par
update <- function(l, tau, steps) {
  M <- find_mode(l, tau)
  p <- function(x) exp(l(x) - l(M))
  W <- 2 * (abs(p(M + 0.002) - 2 + p(M - 0.002)) / 4e-6 * sqrt(2 * pi))^(-1 / 3)
  s <- min(0.575 * W, M)
  if (p(tau) <= 0.01) for (try in 1:100) {
    E <- rexp(1)
    x <- rnorm(1, M, s)
    if (x > 0 && -E < l(x) - l(M) + (x - M)^2 / (2 * s^2)) { tau <- x; break }
  }
  for (step in seq_len(steps)) {
    height <- runif(1) * p(tau)
    U <- runif(1)
    left <- tau - U * W
    right <- tau + (1 - U) * W
    while (left > 0 && p(left) > height) left <- left - W
    while (p(right) > height) right <- right + W
    left <- max(left, 0)
    repeat {
      x <- runif(1, left, right)
      if (p(x) > height) break
      if (x < tau) left <- x else right <- x
    }
    tau <- x
  }
  tau
}
laws <- Map(log_posterior, squares, q, scale, is_gamma)
"""

# Each update starts by calling optim, and the callback follows it.
WATCH_DBARTS = """
before <- quote(seen <<- c(par, .Random.seed[-1]))
suppressMessages(trace("optim", before, where = asNamespace("dbarts"), print = FALSE))
on.exit(suppressMessages(untrace("optim", where = asNamespace("dbarts"))))
rows <- NULL
after <- function(train, test, ranef, sigma, tau) {
  rows <<- rbind(rows, c(tau, .Random.seed[2], sum(ranef^2), seen))
  0
}
set.seed(1)
do.call(dbarts::rbart_vi, list(
  y ~ x, data.frame(x, y), group.by = groups, prior = as.name(prior), n.trees = 5, n.chains = 1, n.threads = 1,
  n.burn = 0, n.samples = 300, n.thin = 3, callback = after, verbose = FALSE
))
unname(rows)
"""


@numba.njit
def find_mode(prior, tau, squares, q):
    return minimise_above_zero(_Posterior(prior, squares, q), tau)


@numba.njit
def draw(generator, prior, tau, squares, q, steps, exact):
    return draw_tau(generator, prior, tau, squares, q, steps, exact)


@numba.njit
def next_uniform(generator):
    return uniform(generator)


def exact_draws(prior, starts, squares, q, steps):
    generator = seeded_generator(1)
    return np.array([draw(generator, prior, start, squares, q, steps, True)[0] for start in starts])


def random_cases(size, least_power, most_power):
    """Half of the starts are near the mode, and half are up to thousands of times larger or smaller."""
    rng = np.random.default_rng(0)
    q, spread = rng.choice([1, 2, 3, 5, 10, 30, 300], size), 10 ** rng.uniform(least_power, most_power, size)
    distances = rng.normal(0, np.where(rng.random(size) < 0.5, 3, q**-0.5))
    tau = np.maximum(spread * np.exp(distances), 0.0011)
    scale, is_gamma = spread * 10 ** rng.uniform(-1, 2, size), rng.random(size) < 0.5
    columns = {"tau": tau, "squares": q * spread**2, "q": q, "scale": scale, "is_gamma": is_gamma}
    return columns, list(zip(map(TauPrior, scale, is_gamma.tolist()), tau, columns["squares"], q, strict=True))


def posterior_table(prior, squares, q):
    """Values of log tau, and the distribution function there."""
    logs = np.linspace(-25, 25, 200_001) + np.log(squares) / 2
    law = stats.gamma(2.5, scale=prior.scale) if prior.is_gamma else stats.halfcauchy(scale=prior.scale)
    heights = (1 - q) * logs - squares * np.exp(-2 * logs) / 2 + law.logpdf(np.exp(logs))
    areas = integrate.cumulative_trapezoid(np.exp(heights - heights.max()), initial=0)
    return logs, areas / areas[-1]


def assert_follows(draws, logs, chances):
    assert stats.kstest(np.interp(np.log(draws), logs, chances), "uniform").pvalue > 1e-4


def test_the_optimiser_stops_where_optim_does():
    """R's own answers move about as often when the squares change in their last digits."""
    columns, cases = random_cases(2000, -2, 2)
    expected = bridge.run_r(NAIVE + "mapply(find_mode, laws, tau)", **columns)
    errors = np.abs(np.array([find_mode(*case) for case in cases]) / expected - 1)
    assert np.mean(errors < 1e-9) > 0.99
    assert np.mean(errors < 1e-6) > 0.997


@pytest.mark.parametrize("steps", [1, 5])
def test_the_update_gives_the_value_and_spends_the_uniforms_of_a_naive_one(steps):
    """The modes stay below 100, since the rounding error of the curvature grows with their square."""
    columns, cases = random_cases(400, -1, 0)
    code = "t(sapply(seq_along(tau), function(i) { set.seed(i); c(update(laws[[i]], tau[i], steps), runif(1)) }))"
    expected = bridge.run_r(NAIVE + code, steps=steps, **columns)
    for seed, (case, (tau, following)) in enumerate(zip(cases, expected, strict=True), start=1):
        generator = seeded_generator(seed)
        assert draw(generator, *case, steps, False) == (pytest.approx(tau, rel=1e-6), False)
        assert next_uniform(generator) == following


@pytest.mark.parametrize(("name", "unit"), [("cauchy", 1), ("gamma", 1), ("cauchy", 0.03)])
def test_the_update_equals_that_of_rbart_vi(name, unit):
    """In the small unit, many of optim's line searches fail, and dbarts uses the point at which they began."""
    rng, groups = np.random.default_rng(0), np.arange(60) % 6
    x = rng.normal(size=60)
    y = unit * (x + 2 * rng.normal(size=6)[groups] + rng.normal(size=60))
    rows = bridge.run_r(f"(function() {{{WATCH_DBARTS}}})()", x=x, y=y, groups=groups, prior=name)
    prior = TauPrior(2.5 * y.std(ddof=1), name == "gamma")
    assert len(rows) == 100
    for tau, position, squares, start, *state in rows:
        generator = generator_from(np.roll(state, -1).astype(np.int64).astype(np.uint32))
        assert draw(generator, prior, start, squares, 6, 3, False) == (pytest.approx(tau, rel=1e-7), False)
        assert generator[POSITION] == position


@pytest.mark.parametrize("is_gamma", [False, True])
@pytest.mark.parametrize("q", [1, 3, 30])
@pytest.mark.parametrize(("unit", "scale"), [(1, 2.5), (1e-100, 300), (1e100, 0.1)])
def test_an_exact_step_moves_and_keeps_the_posterior(is_gamma, q, unit, scale):
    prior, squares = TauPrior(scale * unit, is_gamma), q * unit**2
    logs, chances = posterior_table(prior, squares, q)
    starts = np.exp(np.interp(np.random.default_rng(q).random(10_000), chances, logs))
    draws = exact_draws(prior, starts, squares, q, 1)
    assert_follows(draws, logs, chances)
    assert stats.spearmanr(starts, draws).statistic < 0.6


@pytest.mark.parametrize("is_gamma", [False, True])
@pytest.mark.parametrize("q", [1, 30])
@pytest.mark.parametrize("start", [0, 1e-300, 1e-100, 1e100, 1e300, np.nan])
def test_the_exact_update_forgets_any_start_in_thirty_steps(is_gamma, q, start):
    prior = TauPrior(2.5, is_gamma)
    assert_follows(exact_draws(prior, np.full(500, start, float), 1.0, q, 30), *posterior_table(prior, 1.0, q))


def test_an_exact_step_from_a_small_tau_does_not_leap_far_into_the_tail():
    assert exact_draws(TauPrior(2.5, False), np.full(1000, 0.01), 3.0, 3, 1).max() < 1e5


@pytest.mark.parametrize("unit", [2.0**-330, 2.0**330])
def test_the_exact_update_follows_a_change_of_units(unit):
    starts = np.geomspace(0.01, 100, 200)
    plain, scaled = (exact_draws(TauPrior(2.5 * u, False), starts * u, 4.0 * u * u, 3, 5) for u in (1, unit))
    np.testing.assert_array_equal(scaled, plain * unit)


@pytest.mark.parametrize(("tau", "unit"), [(0.001, 1.0), (1e-5, 1e-5), (1e30, 1e30), (np.inf, 1.0)])
def test_the_exact_update_stands_in_where_dbarts_breaks_down(tau, unit):
    case = TauPrior(2.5 * unit, False), tau, 4 * unit**2, 3, 5
    assert draw(seeded_generator(1), *case, False) == (draw(seeded_generator(1), *case, True)[0], True)


def test_every_input_ends_and_every_positive_tau_stays_positive():
    generator, sizes = seeded_generator(1), [np.nan, -1.0, 0.0, 5e-324, 1e-200, 2e-3, 1.0, 1e9, 1e200, 1.7e308, np.inf]
    for scale, tau, squares, q, is_gamma, exact in itertools.product(*[sizes] * 3, [1, 10**6], *[[False, True]] * 2):
        drawn, _ = draw(generator, TauPrior(scale, is_gamma), tau, squares, q, 2, exact)
        assert 0 < drawn < np.inf or not 0 < tau < np.inf, (scale, tau, squares, q, is_gamma, exact)
