"""How often each estimator's default 95% interval for the average effect covers the truth.

Run it from the project's folder, as `python -m benchmarks.average_coverage`.
"""

import argparse
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

import twinforest
from benchmarks.common import row
from tests import average_designs as made
from twinforest import validation
from twinforest.validation import Design

DESIGNS = [
    Design("diffuse, 250 rows", made.diffuse, {"n": 250, "strength": 3}),
    Design("diffuse, 2,000 rows", made.diffuse),
    *(validation.design(f"nie-wager-{letter}", n=1000, p=6, name=f"Nie–Wager {letter.upper()}") for letter in "abcd"),
    validation.design("confounding", name="confounding"),
    validation.design("smooth", name="smooth"),
    Design("logistic", made.logistic),
    Design("varying effect", made.varying_effect),
    Design("unequal noise", made.unequal_noise),
    Design("heavy tails", made.heavy_tails),
    Design("4 clusters of 100", made.clustered, {"sizes": [100] * 4}),
    Design("a cluster of 195, 39 of 5", made.clustered, {"sizes": [195] + [5] * 39}),
    Design("40 clusters of 10", made.clustered, {"sizes": [10] * 40}),
    Design("diffuse, 40 clusters", made.diffuse, {"n": 600, "num_clusters": 40}),
    Design("diffuse, 6 clusters", made.diffuse, {"n": 600, "num_clusters": 6}),
    Design("diffuse, weighted", made.diffuse, {"n": 600, "weighted": True}),
    Design("stratified", made.stratified),
    Design("stratified, binary", made.stratified, {"binary": True}),
]
# There the overlap-weighted effect, which is all that PartiallyLinear claims, is not the average.
UNEQUAL_OVERLAP = ("Nie–Wager A", "Nie–Wager D")


@dataclass
class AverageOnly:
    """Gives the harness any estimator's average effect of w on y, and spares it the rows' estimates."""

    estimator: Any
    seed: int | None = None

    def fit(self, X, y, w, **more):
        fit = self.estimator.set_params(seed=self.seed)
        if isinstance(fit, twinforest.InstrumentalForest):
            more["z"] = w
        if isinstance(fit, twinforest.CausalSurvivalForest):
            # Shifted outcomes serve as times, and none is censored.
            y = y - y.min() + 1
            fit.set_params(horizon=y.max())
            more["d"] = np.ones(len(y))
        validation.subjects.fit_on(fit, X, y, w, **more)

    def estimate(self, X, level):
        return pd.DataFrame(0.0, range(len(X)), ["estimate", "std_error", "lower", "upper"])

    def average_treatment_effect(self):
        return SimpleNamespace(**self.estimator.average_treatment_effect().to_frame().iloc[0])


ESTIMATORS = {
    "forest": twinforest.CausalForest(),
    "double-sample": twinforest.DoubleSampleForest(),
    "propensity": twinforest.PropensityForest(),
    # The default average comes from cross-fits of their own, so the main chains can be short.
    "BART": twinforest.CausalBart(n_chains=1, n_burn=0, n_samples=1),
    "BCF": twinforest.BayesianCausalForest(n_chains=1, n_burn=40, n_samples=40),
    "partially linear": twinforest.PartiallyLinear(),
    "multi-arm": twinforest.MultiArmCausalForest(num_trees=500),
    "instrumental": twinforest.InstrumentalForest(num_trees=500),
    "survival": twinforest.CausalSurvivalForest(num_trees=500),
}


def cell(design, name, replications, seed):
    if name == "partially linear" and design.name in UNEQUAL_OVERLAP:
        return "-"
    results = validation.Study(
        design, {name: AverageOnly(ESTIMATORS[name])}, replications=replications, seed=seed
    ).run()
    found = results.measures.query("target == 'average'").set_index("measure")["value"]
    failed = f", {len(results.failures)} refused" if len(results.failures) else ""
    return f"{found['coverage']:.3f} ({found['bias']:+.2f}){failed}" if len(found) else "-"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--designs", nargs="+", default=[""], help="parts of their names")
    arguments = parser.parse_args()
    row("coverage (bias)", *arguments.estimators, header=True)
    for design in (design for design in DESIGNS if any(part in design.name for part in arguments.designs)):
        row(design.name, *(cell(design, name, arguments.replications, arguments.seed) for name in arguments.estimators))
