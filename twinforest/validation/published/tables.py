"""Tables 1 to 3: mean squared error and coverage under confounding, a smooth effect and a sharp one."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from twinforest.estimators.bayesian_causal_forest import BayesianCausalForest
from twinforest.estimators.causal_forest import CausalForest
from twinforest.estimators.causal_knn import CausalKNN
from twinforest.estimators.double_sample_forest import DoubleSampleForest
from twinforest.estimators.propensity_forest import PropensityForest
from twinforest.validation.designs import design
from twinforest.validation.published import reported
from twinforest.validation.published.parts import Part, RowsOnly, Run, published_bart

# grf's forest is not part of the published study. With its 2,000 trees it would take longer than all the rest.
_GRF_TREES = 500


@dataclass(frozen=True)
class _Experiment:
    kind: str
    rows: int
    test_points: int
    replications: int
    quick_replications: int
    forest: Any
    bart_trees: int
    neighbours: tuple[int, int]


_EXPERIMENTS = {
    1: _Experiment("confounding", 500, 100, 500, 30, PropensityForest(num_trees=1000, sample_size=50), 50, (10, 100)),
    2: _Experiment("smooth", 5000, 1000, 25, 3, DoubleSampleForest(num_trees=2000, sample_size=2500), 200, (7, 50)),
    3: _Experiment(
        "sharp", 10_000, 1000, 40, 2, DoubleSampleForest(num_trees=10_000, sample_size=2000), 300, (10, 100)
    ),
}


def reproduce_table(number: int, run: Run) -> Part:
    """A quick run keeps the published sizes, but takes few replications and only the first and last dimension."""
    experiment, dimensions = _EXPERIMENTS[number], reported.dimensions(number)
    dimensions = [dimensions[0], dimensions[-1]] if run.quick else dimensions
    sizes = {"n": experiment.rows, "test_points": experiment.test_points}
    designs = [design(experiment.kind, p=p, fresh_points=True, name=f"d={p}", **sizes) for p in dimensions]
    published = {
        "forest": experiment.forest,
        "BART": published_bart(experiment.bart_trees),
        **{f"{k}-NN": CausalKNN(k=k) for k in experiment.neighbours},
    }
    further = {"grf-style": CausalForest(num_trees=_GRF_TREES), "BCF": BayesianCausalForest()}
    estimators = {name: RowsOnly(estimator) for name, estimator in (published | further).items()}
    replications = experiment.quick_replications if run.quick else experiment.replications
    measures = run.study(f"table{number}", designs, estimators, replications).measures.set_index(
        ["design", "estimator", "measure"]
    )

    rows = []
    for p in dimensions:
        for method, name in enumerate(estimators):
            ours = reported.Result(
                *(
                    measures.loc[(f"d={p}", name, measure), column]
                    for measure in ("mse", "coverage")
                    for column in ("value", "mcse")
                )
            )
            theirs, verdict = ["-", "-"], "-"
            if name in published:
                theirs = _cells(reported.printed(number, p, method))
                verdict = "yes" if reported.matches(ours, number, p, method) else "MISS"
            rows.append([p, name, _cells(ours)[0], theirs[0], _cells(ours)[1], theirs[1], verdict])
    table = pd.DataFrame(
        rows, columns=["d", "method", "MSE", "published MSE", "coverage", "published coverage", "matches"]
    )
    return Part(f"Table {number}: {experiment.kind}", _summary(table, replications), table)


def _cells(result: reported.Result) -> list[str]:
    return [f"{result.mse:.3f} ({result.mse_se:.3f})", f"{result.coverage:.3f} ({result.coverage_se:.3f})"]


def _summary(table: pd.DataFrame, replications: int) -> str:
    judged = table[table["matches"] != "-"]
    bart, others = (judged["matches"][(judged["method"] == "BART") == wanted] == "yes" for wanted in (True, False))
    return (
        f"{replications} replications, with standard errors in brackets. {others.sum()} of {len(others)} forest and "
        f"k-NN cells match the published ones, and {bart.sum()} of {len(bart)} BART cells."
    )
