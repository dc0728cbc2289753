"""How often plain randomised experiments meet a departure that depends on chance, or a refusal.

Run it from the project's folder, as `python -m benchmarks.departure_rates`.
"""

import warnings
from collections import Counter

import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import row
from tests.average_designs import randomised
from twinforest import CausalForest

DATA_SETS = 500
DESIGNS = {
    "200 × 5, no baseline": {"n": 200, "p": 5, "baseline": "none"},
    "500 × 5, one covariate": {"n": 500, "p": 5, "baseline": "one covariate"},
    "1,000 × 10, a sum of all": {"n": 1000, "p": 10, "baseline": "sum"},
    "300 × 50, a sum of all": {"n": 300, "p": 50, "baseline": "sum"},
    "500 × 5, 15% treated": {"n": 500, "p": 5, "baseline": "sum", "share": 0.15},
    "500 × 5, binary outcome": {"n": 500, "p": 5, "baseline": "sum", "binary": True},
}
OUTCOMES = ["residual_confounding", "corrected_average", "refused", "refused with the true w_hat"]


def outcomes(design, number):
    warnings.simplefilter("ignore")
    data, found = randomised(np.random.default_rng([2027, number]), **design), []
    for refusal, w_hat in (("refused", None), ("refused with the true w_hat", design.get("share", 0.5))):
        try:
            forest = CausalForest(num_trees=2000 if w_hat is None else 100, num_threads=1, seed=10_000 * number)
            average = forest.fit(data.X, data.y, data.w, w_hat=w_hat).average_treatment_effect()
            found += average.departures if w_hat is None else []
        except ValueError:
            found.append(refusal)
    return found


if __name__ == "__main__":
    row("design", *OUTCOMES, "other", header=True)
    for name, design in DESIGNS.items():
        found = Parallel(-1)(delayed(outcomes)(design, number) for number in range(DATA_SETS))
        counts = Counter(outcome if outcome in OUTCOMES else "other" for each in found for outcome in each)
        row(name, *(f"{counts[outcome] / DATA_SETS:.1%}" for outcome in [*OUTCOMES, "other"]))
