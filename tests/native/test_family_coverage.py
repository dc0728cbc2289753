"""On designs with a known truth, average effects cover at about 95%."""

import numpy as np
import pytest

from twinforest import CausalSurvivalForest, InstrumentalForest, MultiArmCausalForest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROWS, REPLICATIONS = 500, 300


def instrumental(rng, X, settings):
    hidden, z = rng.normal(size=ROWS), rng.integers(2, size=ROWS)
    w = hidden + 3 * z > 1.5
    forest = InstrumentalForest(**settings).fit(X, (0.5 + X[:, 0]) * w + hidden + X[:, 1], w, z)
    return forest.average_treatment_effect(num_trees_for_weights=60), 1


def multi_arm(rng, X, settings):
    w = (rng.random(ROWS)[:, None] > np.c_[0.25 + X[:, 1] / 6, np.full(ROWS, 0.7)]).sum(axis=1)
    y = X[:, 1] + (w == 1) * 2 * X[:, 0] - (w == 2) * X[:, 2] + rng.normal(size=ROWS)
    return MultiArmCausalForest(**settings).fit(X, y, w).average_treatment_effect(), np.array([1, -0.5])


def causal_survival(rng, X, settings):
    w = rng.integers(2, size=ROWS)
    times, censored_at = rng.exponential(1 + w), rng.exponential(2 + 2 * X[:, 0])
    forest = CausalSurvivalForest(horizon=1, **settings).fit(X, np.minimum(times, censored_at), w, times <= censored_at)
    return forest.average_treatment_effect(), 2 * (1 - np.exp(-1 / 2)) - (1 - np.exp(-1))


@pytest.mark.parametrize("replicate", [instrumental, multi_arm, causal_survival])
def test_the_average_effect_covers(replicate):
    covered = []
    for seed in range(REPLICATIONS):
        rng = np.random.default_rng(seed)
        average, truth = replicate(
            rng, rng.random((ROWS, 3)), {"num_trees": 100, "seed": seed * 10**5, "num_threads": 1}
        )
        covered.append((average.lower < truth) & (truth < average.upper))
    coverage = np.mean(covered, axis=0)
    print("coverage", coverage)
    assert np.all((coverage >= 0.92) & (coverage <= 0.98))
