"""Simulation-based calibration of the Bayesian causal forest's sampler (Talts et al. 2018).

Parameters and data come from the prior, so the true values' ranks among thinned draws must be uniform.
Run it from the project's folder, as `python -m benchmarks.bcf_calibration`.
"""

import argparse

import numpy as np
from scipy import stats

from benchmarks.common import row
from tests.bcf import naive

NUM_ROWS, NUM_BURN, NUM_DRAWS, THINNING, NUM_BINS = 60, 1500, 19, 100, 10
KINDS = {"continuous": {}, "clustered": {"num_clusters": 6}, "binary": {"probit": True}}
QUANTITIES = ["average effect", "one row's effect", "one row's mean", "one row's noise"]


def quantities(sampler, from_trees, means, precisions):
    effects = sampler.linear.common[3] + from_trees
    return effects.mean(), effects[0], means[1], precisions[2]


def ranks(seed, kind):
    rng, (truth, chain) = np.random.default_rng(seed), (naive.new_sampler(NUM_ROWS, seed, **KINDS[kind]) for _ in "ab")
    naive.draw_from_prior(truth, rng)
    means, precisions = naive.means_of(truth), naive.precisions_of(truth)
    naive.set_outcome(chain, rng, means, precisions)
    sweep, draws = naive.sweeper(chain), []
    sweep(NUM_BURN)
    for _ in range(NUM_DRAWS):
        sweep(THINNING)
        draws.append(quantities(chain, chain.forests[1].fits, chain.response - chain.residuals, chain.precisions))
    return (np.array(draws) < quantities(truth, naive.forest_fit(truth, 1), means, precisions)).sum(axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=400)
    replications = parser.parse_args().replications
    row("model", "quantity", "ranks by tenth", "p of uniformity", header=True)
    for kind in KINDS:
        found = np.array([ranks(seed, kind) for seed in range(replications)])
        for name, column in zip(QUANTITIES[: 3 if kind == "binary" else 4], found.T, strict=False):
            counts = np.bincount(column * NUM_BINS // (NUM_DRAWS + 1), minlength=NUM_BINS)
            row(kind, name, " ".join(map(str, counts)), stats.chisquare(counts).pvalue)
