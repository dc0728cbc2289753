"""Correctness that does not rest on R."""

import itertools
import tracemalloc
from collections import Counter

import arviz
import numpy as np
import pytest
from scipy import stats

from tests.bart import naive
from tests.data import experiment, rmse
from twinforest import Bart, CausalBart, MixingWarning

pytestmark = pytest.mark.filterwarnings("ignore::twinforest.MixingWarning")
RANGES = (range(3), range(1))
# Every cell is filled, so no tree has an empty leaf.
GRID = np.array(list(itertools.product(range(4), range(2))) * 3, dtype=float)
ON_THE_GRID = {"n_cuts": [3, 1], "use_quantiles": True, "n_chains": 1, "n_threads": 1}
QUICK = {"n_trees": 30, "n_burn": 100, "n_samples": 100, "seed": 1}


def test_a_one_tree_posterior_matches_enumeration_only_with_the_exact_change_move():
    y = np.random.default_rng(0).normal(size=len(GRID)) + GRID[:, 0] / 3
    working, sigma, leaf_variance = (y - y.min()) / np.ptp(y) - 0.5, 1.5 / np.ptp(y), (0.5 / 2) ** 2
    exact = Counter()
    for tree, prior in naive.all_trees(RANGES, base=0.9, power=1):
        same_leaf = sum(np.outer(leaf, leaf) * 1.0 for leaf in naive.leaves(tree, GRID))
        likelihood = stats.multivariate_normal.pdf(working, cov=sigma**2 * np.eye(len(y)) + leaf_variance * same_leaf)
        exact[tuple(naive.split_counts(tree, 2))] += prior * likelihood

    def distance(exact_change):
        pinned_sigma = {"sigest": 1.5, "sigdf": 1e9, "sigquant": 0.5}
        length = {"n_samples": 1_000_000, "n_thin": 10}
        fit = Bart(
            n_trees=1, base=0.9, power=1, exact_change=exact_change, seed=1, **ON_THE_GRID, **pinned_sigma, **length
        )
        seen = Counter(map(tuple, fit.fit(GRID, y).split_counts()[0]))
        return sum(abs(seen[counts] / seen.total() - mass / exact.total()) for counts, mass in exact.items()) / 2

    assert distance(exact_change=True) < 0.01
    assert distance(exact_change=False) > 0.04


def calibration_ranks(rng, binary, k_of_the_fit=None):
    """Where a truth drawn from the prior ranks among 19 posterior draws."""
    num_trees, k, sigma_df, sigma_squares = 3, 4.0, 8, 0.05
    trees = [naive.draw_tree(rng, RANGES, 0.95, 2) for _ in range(num_trees)]
    leaf_spread = (3 if binary else 0.5) / k / np.sqrt(num_trees)
    fit = sum(leaf * rng.normal(0, leaf_spread) for tree in trees for leaf in naive.leaves(tree, GRID))
    sigma = 1 if binary else np.sqrt(sigma_squares / rng.chisquare(sigma_df))
    y = fit + sigma * rng.normal(size=len(GRID))
    if len(set(y > 0)) == 1 if binary else np.abs(y).max() > 0.5:
        return None  # Selecting on the data leaves the ranks uniform.
    options = {"n_trees": num_trees, "k": k_of_the_fit or k, "n_burn": 200, "n_samples": 19 * 40, "n_thin": 40}
    model = Bart(**ON_THE_GRID, **options, exact_change=True, seed=int(rng.integers(2**31 - 1)))
    if binary:
        model.fit(GRID, y > 0)
    else:
        # Two rows of almost no weight pin the range that the prior scales with. They add two degrees of freedom.
        model.set_params(
            sigdf=sigma_df - 2, sigquant=0.5, sigest=np.sqrt(sigma_squares / stats.chi2.median(sigma_df - 2))
        )
        model.fit(np.r_[GRID, GRID[:2]], np.r_[y, -0.5, 0.5], sample_weight=np.r_[np.ones(len(y)), 1e-12, 1e-12])
    draws, splits = model.draws(GRID)[0], sum(naive.split_counts(tree, 2) for tree in trees)
    pairs = [
        (draws[:, 0], fit[0]),
        (draws.std(axis=1), fit.std()),
        (model.split_counts()[0, :, 0], splits[0]),
        (model.sigma_[0], sigma),
    ]
    # Ties are broken at random.
    return [np.sum(sampled + 1e-9 * rng.random(19) < true + 1e-9 * rng.random()) for sampled, true in pairs]


@pytest.mark.parametrize("binary", [False, True])
def test_simulation_based_calibration_gives_uniform_ranks_only_under_the_right_prior(binary):
    def p_values(**fault):
        rng = np.random.default_rng(1)
        ranks = np.array([ranks for _ in range(600) if (ranks := calibration_ranks(rng, binary, **fault))])
        return [stats.chisquare(np.bincount(column // 2, minlength=10)).pvalue for column in ranks.T]

    assert min(p_values()) > 0.002
    assert min(p_values(k_of_the_fit=8.0)) < 1e-6


def test_summaries_are_those_of_the_draws(data):
    fit = CausalBart(**QUICK).fit(data.X, data.y, data.w)
    points = data.rng.normal(size=(1100, 4))
    draws = fit.draws(points).reshape(400, -1)
    expected = [draws.mean(axis=0), draws.std(axis=0, ddof=1), *np.quantile(draws, [0.05, 0.95], axis=0)]
    np.testing.assert_allclose(fit.estimate(points, level=0.9).T, expected, atol=1e-12)
    assert fit.estimate(points).iloc[-1].tolist() == fit.estimate(points[-1]).iloc[0].tolist()
    rows = (data.w == 0) & (data.X[:, 0] > 0)
    average = fit.average_treatment_effect("control", method="posterior", subset=data.X[:, 0] > 0)
    within_draws = fit.draws()[:, :, rows].mean(axis=2)
    assert [average.lower, average.upper] == pytest.approx(np.quantile(within_draws, [0.025, 0.975]))


@pytest.mark.parametrize("binary", [False, True])
def test_an_effect_is_the_difference_between_the_arms_of_one_bart(data, binary):
    y = data.y > 0 if binary else data.y
    plain = Bart(**QUICK).fit(np.c_[data.X, data.w], y)
    treated, control = (plain.predict(np.c_[data.X, np.full(400, arm)]) for arm in (1, 0))
    np.testing.assert_allclose(
        CausalBart(**QUICK, propensity=False).fit(data.X, y, data.w).predict(), treated - control, atol=1e-12
    )


def test_effects_are_found_and_predictive_intervals_cover(data):
    assert rmse(CausalBart(seed=1).fit(data.X, data.y, data.w).predict(), data.effects) < 0.4
    new = experiment(n=2000, seed=5)
    intervals = Bart(seed=1).fit(data.X, data.y).estimate(new.X, level=0.8, interval="predictive")
    assert np.mean((intervals["lower"] < new.y) & (new.y < intervals["upper"])) == pytest.approx(0.8, abs=0.04)


def test_summaries_never_hold_all_draws_of_all_rows(data):
    fit = CausalBart(n_trees=5, n_burn=10, n_threads=2, seed=1).fit(data.X, data.y, data.w)
    points = data.rng.normal(size=(20_000, 4))
    tracemalloc.start()
    fit.estimate(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * len(points) / 4


def test_the_thread_count_changes_nothing_and_the_recorded_seed_replays(data):
    one = CausalBart(**{**QUICK, "seed": None}, n_threads=1, propensity=True).fit(data.X, data.y, data.w)
    three = CausalBart(**{**QUICK, "seed": one.seed_}, n_threads=3, propensity=True).fit(data.X, data.y, data.w)
    np.testing.assert_array_equal(one.draws(), three.draws())


def test_diagnostics_equal_arvizs(data):
    fit = Bart(**QUICK).fit(data.X, data.y)
    converted, ours = fit.to_arviz(), fit.diagnostics()
    for name in ("sigma", "mean_prediction"):
        theirs = [arviz.rhat(converted), arviz.ess(converted, method="bulk"), arviz.ess(converted, method="tail")]
        assert ours.loc[name].tolist() == pytest.approx([float(measure[name]) for measure in theirs], rel=1e-6)


def test_chains_that_have_not_mixed_warn(data, recwarn):
    Bart(seed=1).fit(data.X, data.y)
    assert not recwarn.list
    with pytest.warns(MixingWarning, match="R-hat of sigma"):
        Bart(n_burn=0, n_samples=20, seed=1).fit(data.X, np.sin(3 * data.X[:, 0]) * data.X[:, 1])
