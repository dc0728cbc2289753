"""The Bayesian causal forest on one thread: beside CausalBart, beside stochtree's BCF, and at growing sizes.

Run it from the project's folder, as `python -m benchmarks.bcf`. stochtree must be installed for its part.
"""

import argparse

import numpy as np

from benchmarks.common import print_machine, row, seconds
from benchmarks.row_effects import GROUPS, with_error
from twinforest import BayesianCausalForest, CausalBart, validation

DESIGNS = {each.name: each for each in GROUPS["standard"]}
BESIDE_STOCHTREE = ["Nie–Wager A", "Nie–Wager B", "Nie–Wager C", "Nie–Wager D", "steps", "unequal noise", "heavy tails"]


def ours(data, seed=1, w_hat=None, **settings):
    return BayesianCausalForest(n_threads=1, seed=seed, **settings).fit(data.X, data.y, data.w, w_hat=w_hat)


def stochtree_effects(data, seed, w_hat=None, **sweeps):
    """Without a propensity it estimates its own."""
    from stochtree import BCFModel

    model, new_w = BCFModel(), np.ones(len(data.X_test))
    propensities = {} if w_hat is None else {"propensity_train": w_hat, "propensity_test": new_w / 2}
    settings = {"random_seed": seed, "num_threads": 1}
    model.sample(
        data.X, data.w, data.y, X_test=data.X_test, Z_test=new_w, general_params=settings, **propensities, **sweeps
    )
    return model.tau_hat_test.mean(axis=-1)


def print_sizes(sizes):
    row("rows × 10", "fit, s", "per 1,000 rows", "CausalBart's fit, s", "ours over it", header=True)
    for n in sizes:
        data = validation.design("nie-wager-a", n=n, p=10).generate(1)
        own = seconds(lambda data=data: ours(data))
        bart = seconds(lambda data=data: CausalBart(n_threads=1, seed=1).fit(data.X, data.y, data.w))
        row(f"{n:,}", own, 1000 * own / n, bart, own / bart)


def print_speed_beside_stochtree():
    row("rows × 10, 200 sweeps", "ours, s", "stochtree, s", "ratio", header=True)
    for n in (500, 5000):
        data, w_hat = validation.design("nie-wager-b", n=n, p=10).generate(1), np.full(n, 0.5)
        sweeps = {"n_chains": 1, "n_burn": 100, "n_samples": 100, "n_thin": 1}
        own = seconds(lambda data=data, sweeps=sweeps: ours(data, w_hat=0.5, **sweeps).predict(data.X_test))
        theirs = seconds(lambda d=data, e=w_hat: stochtree_effects(d, 1, e, num_gfr=0, num_burnin=100, num_mcmc=100))
        row(f"{n:,}", own, theirs, theirs / own)


def print_error_beside_stochtree(replications):
    row("MSE at the defaults", "ours", "stochtree", header=True)
    for name in BESIDE_STOCHTREE:
        errors = np.empty((2, replications))
        for seed in range(replications):
            data = DESIGNS[name].generate([2027, seed])
            estimates = ours(data, seed).predict(data.X_test), stochtree_effects(data, seed)
            errors[:, seed] = np.mean((np.array(estimates) - data.effects) ** 2, axis=1)
        row(name, *(with_error(each.mean(), each.std(ddof=1) / replications**0.5) for each in errors))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["sizes", "speed", "error"], choices=["sizes", "speed", "error"])
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 5000, 100_000])
    parser.add_argument("--replications", type=int, default=5)
    arguments = parser.parse_args()
    print_machine()
    small = DESIGNS["weak slope"].generate(1)
    ours(small).predict(), CausalBart(n_samples=10).fit(small.X, small.y, small.w)
    if "sizes" in arguments.parts:
        print_sizes(arguments.rows)
    if "speed" in arguments.parts:
        print_speed_beside_stochtree()
    if "error" in arguments.parts:
        print_error_beside_stochtree(arguments.replications)
