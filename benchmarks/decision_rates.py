"""The size and power of the tests of heterogeneity, and the coverage of the intervals for groups and for a policy.

Run it from the project's folder, as `python -m benchmarks.decision_rates`.
"""

import argparse
import functools

import twinforest
from benchmarks.common import row
from tests.decision_designs import analyses, trial
from twinforest import validation

DESIGNS = {
    "plain": {},
    "40 clusters": {"sizes": [15] * 40},
    "40 clusters, assigned whole": {"sizes": [15] * 40, "by_cluster": True},
    "20 clusters of 10 or 50": {"sizes": [10, 50] * 10},
    "confounded": {"is_confounded": True},
    "20% treated, skewed": {"is_skewed": True},
    "weighted": {"is_weighted": True},
    "slope 0.3": {"slope": 0.3},
    "slope 0.5": {"slope": 0.5},
    "slope 0.5, 40 clusters": {"slope": 0.5, "sizes": [15] * 40},
}
ESTIMATORS = {
    "forest": twinforest.CausalForest(num_trees=500),
    "double-sample": twinforest.DoubleSampleForest(num_trees=500),
    "BART": twinforest.CausalBart(n_chains=1, n_burn=200, n_samples=200),
    "BCF": twinforest.BayesianCausalForest(n_chains=1, n_burn=100, n_samples=100),
}
TESTS = ["heterogeneity", "joint, ranked", "joint, covariate"]
INTERVALS = ["covariate's groups", "difference", "ranked groups", "policy"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=400)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--estimator", choices=ESTIMATORS, default="forest")
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    arguments = parser.parse_args()
    method = validation.Method(functools.partial(analyses, estimator=ESTIMATORS[arguments.estimator]))
    row("design", *TESTS, *INTERVALS, "failed", header=True)
    for name in arguments.designs:
        design = validation.Design(name, trial, DESIGNS[name])
        results = validation.Study(
            design, {"all": method}, replications=arguments.replications, seed=arguments.seed
        ).run()
        found = results.measures.set_index(["measure", "target"])["value"]
        rates = [*found["rejection_rate"][TESTS], *found["coverage"][INTERVALS]]
        row(name, *(f"{rate:.3f}" for rate in rates), len(results.failures))
