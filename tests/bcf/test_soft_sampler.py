"""The sampler leaves its model's joint distribution as it is, and its books balance."""

import functools

import numpy as np
import pandas as pd
import pytest

from tests.bcf import naive
from twinforest.native.bcf import trees as soft

NUM_BATCHES = 40
KINDS = {"continuous": {}, "clustered": {"num_clusters": 3}, "binary": {"probit": True, "num_clusters": 3}}


@functools.cache
def prior_statistics(kind):
    sampler, rng = naive.new_sampler(6, 0, **KINDS[kind]), np.random.default_rng(1)
    return pd.DataFrame([naive.draw_from_prior(sampler, rng) or naive.statistics(sampler) for _ in range(12_000)])


def assert_has_the_prior(draws, kind):
    prior, chain = prior_statistics(kind), pd.DataFrame(draws)
    batches = chain.groupby(np.arange(len(chain)) * NUM_BATCHES // len(chain)).mean()
    varying = prior.std() > 0
    scores = ((batches.mean() - prior.mean()) / np.hypot(batches.sem(), prior.sem()))[varying]
    assert varying.sum() > 40
    assert scores[~(scores.abs() < 4)].to_dict() == {}
    # A chain that hardly moved would have standard errors that hide anything.
    assert (batches.sem() < 0.2 * prior.std())[varying].all()


@pytest.mark.parametrize("kind", ["continuous", "clustered"])
def test_data_without_weight_leave_the_prior(kind):
    sampler = naive.new_sampler(6, 2, weight=1e-12, **KINDS[kind])
    sweep = naive.sweeper(sampler)
    assert_has_the_prior([sweep(20) or naive.statistics(sampler) for _ in range(12_000)], kind)


@pytest.mark.parametrize("kind", KINDS)
def test_sweeps_between_fresh_draws_of_the_data_keep_the_prior(kind):
    """Geweke (2004)."""
    sampler, rng, draws = naive.new_sampler(6, 3, **KINDS[kind]), np.random.default_rng(4), []
    sweep = naive.sweeper(sampler)
    for step in range(150_000):
        naive.set_outcome(sampler, rng, sampler.response - sampler.residuals, sampler.precisions)
        sweep(1)
        if step % 25 == 24:
            draws.append(naive.statistics(sampler))
    assert_has_the_prior(draws, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_residuals_and_precisions_are_those_of_the_parameters(kind):
    sampler, rng = naive.new_sampler(1100, 5, num_slots=(8, 8), **KINDS[kind]), np.random.default_rng(6)
    first, second, _, third, _, w = sampler.covariates[:, :1100]
    means = np.sin(6 * (first + third)) + 2 * w * np.abs(first - second) + (third > 0.5)
    naive.set_outcome(sampler, rng, means, np.where(first > 0.5, 100.0, 10.0))
    naive.sweeper(sampler)(1500)
    np.testing.assert_allclose(sampler.response - sampler.residuals, naive.means_of(sampler), atol=2e-5)
    np.testing.assert_allclose(sampler.precisions, naive.precisions_of(sampler), rtol=1e-5)
    assert np.ptp(sampler.precisions) > 0 or kind == "binary"
    for forest in sampler.forests:
        leaves, sizes = forest.trees.leaves[:-1, 1:], forest.trees.sizes[:-1]
        used = leaves["column"][soft.in_use(leaves, sizes - 1)]
        assert forest.split_counts.tolist() == np.bincount(used, minlength=6).tolist()


@pytest.mark.parametrize("num_rows", [1, 33, soft.TILE])
def test_kept_trees_predict_as_the_plain_sums_do(num_rows):
    sampler, rng = naive.new_sampler(6, 0, num_slots=(60, 1)), np.random.default_rng(7)
    naive.draw_from_prior(sampler, rng)
    trees = soft.Trees(*(each[:-1] for each in sampler.forests[0].trees))
    assert (trees.num_tilts * trees.sizes).any()
    covariates = soft.padded(rng.random((6, num_rows)))
    fits = np.zeros((3, covariates.shape[1]), np.float32)
    soft.add_draws(soft.compacted(trees, 3), covariates, np.ones_like(fits[0]), soft.new_bases(), fits)
    expected = [naive.tree_sum(trees, slots, covariates) for slots in np.arange(60).reshape(3, 20)]
    np.testing.assert_allclose(fits, expected, atol=1e-5)
