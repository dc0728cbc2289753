"""The error, coverage and time of each estimator's effects for single rows. Brackets hold Monte Carlo errors.

Run it from the project's folder, as `python -m benchmarks.row_effects`.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np

import twinforest
from benchmarks.common import row
from tests import effect_designs as made
from twinforest import validation
from twinforest.validation import Design
from twinforest.validation.published import reported


def named(*functions):
    return [Design(function.__name__.replace("_", " "), function) for function in functions]


NEW_POINTS = {"test_points": 500, "fresh_points": True}
GROUPS = {
    "standard": [
        *(
            validation.design(f"nie-wager-{x}", n=1000, p=6, name=f"Nie–Wager {x.upper()}", **NEW_POINTS)
            for x in "abcd"
        ),
        *named(made.steps, made.discrete, made.unequal_noise, made.heavy_tails, made.binary, made.real_covariates),
        *named(made.weak_slope),
    ],
    "further": named(made.linear, made.rare_treatment, made.many_levels, made.spending, made.counts)
    + named(made.bump, made.checkerboard, made.many_weak),
    "held out": named(made.waves, made.responders, made.targeted),
}
ESTIMATORS = {
    "BCF": twinforest.BayesianCausalForest(),
    "BART": twinforest.CausalBart(),
    "forest": twinforest.CausalForest(),
    "double-sample": twinforest.DoubleSampleForest(),
    "propensity": twinforest.PropensityForest(),
    "k-NN": twinforest.CausalKNN(),
}
# Each table's design, rows and replications.
PUBLISHED = {1: ("confounding", 500, 200), 2: ("smooth", 5000, 25), 3: ("sharp", 10_000, 12)}


@dataclass
class WithoutAverage:
    """Spares the harness the fits behind the average effect."""

    estimator: Any
    seed: int | None = None

    def fit(self, X, y, w):
        self.estimate = validation.subjects.as_factory(self.estimator)(self.seed).fit(X, y, w).estimate


def measured(designs, names, replications, seed):
    """Each measure's value and Monte Carlo error, by design and estimator, and the seconds of each fit."""
    estimators = {name: WithoutAverage(ESTIMATORS[name]) for name in names}
    results = validation.Study(designs, estimators, replications=replications, seed=seed).run()
    if len(results.failures):
        raise RuntimeError(results.failures["message"].iloc[0])
    measures = results.measures.query("target == 'rows'").set_index(["measure", "design", "estimator"])
    return measures[["value", "mcse"]].sort_index(), results.fits.groupby("estimator")["seconds"].mean()


def with_error(value, error):
    return f"{value:.4f} ({error:.4f})"


def print_published(seed):
    row("table", "d", "MSE", "coverage", header=True)
    for number, (kind, n, replications) in PUBLISHED.items():
        designs = [validation.design(kind, n=n, p=p, name=str(p), **NEW_POINTS) for p in reported.dimensions(number)]
        found = measured(designs, ["BCF"], replications, seed)[0]
        for each in designs:
            row(number, each.name, *(with_error(*found.loc[name, each.name, "BCF"]) for name in ("mse", "coverage")))
        means = (found.loc[name] for name in ("mse", "coverage"))
        row(
            number,
            "mean",
            *(with_error(each["value"].mean(), np.linalg.norm(each["mcse"]) / len(each)) for each in means),
        )


def print_group(title, names, replications, seed):
    found, seconds = measured(GROUPS[title], names, replications, seed)
    row(f"{title}: MSE, coverage", *names, header=True)
    for design in GROUPS[title]:
        cells = ([with_error(*found.loc[each, design.name, name]) for each in ("mse", "coverage")] for name in names)
        row(design.name, *map(", ".join, cells))
    errors, relative = found.loc["mse", "value"].unstack(), (found["mcse"] / found["value"])["mse"].unstack()
    ratios = np.exp(np.log(errors.rdiv(errors[names[0]], axis=0)).mean())
    # It treats the two estimators' errors as independent, which on shared data overstates it.
    spreads = ratios * np.sqrt((relative**2).sum() + (relative[names[0]] ** 2).sum()) / len(errors)
    row(f"{names[0]}'s MSE over this, geometric mean", "1", *(with_error(ratios[x], spreads[x]) for x in names[1:]))
    row("seconds on one thread", *seconds[names])
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["published", *GROUPS], default=["published", *GROUPS])
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--replications", type=int, default=50, help="of all but the published designs")
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part == "published":
            print_published(arguments.seed)
        else:
            print_group(part, arguments.estimators, arguments.replications, arguments.seed)
