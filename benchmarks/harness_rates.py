"""How often the checks, at their defaults, catch each planted bug and pass a correct estimator.

Run it from the project's folder, as `python -m benchmarks.harness_rates`. `--forest` measures a causal forest instead.
"""

import argparse
import warnings
from collections import Counter, defaultdict

from joblib import Parallel, delayed

from benchmarks.common import row
from tests.validation.estimators import FaultyForest
from tests.validation.planted import BUGS, BaggedLeastSquares
from twinforest import validation

RUNS, RUNS_WITH_BUGS = 100, 10


def fails_a_property(estimator, run):
    try:
        validation.check_estimator(estimator, seed=run)
    except AssertionError:
        return True
    return False


def verdicts(kind, bug, run):
    """The names of the checks that catch the bug, and the verdict of `check_equivalence`."""
    warnings.simplefilter("ignore", UserWarning)
    data = validation.design("observational").generate(run)
    equivalent = validation.check_equivalence(kind(bug), kind(), seed=run, workers=1).verdict
    caught = {
        "identical": not validation.check_identical(kind(bug), kind(), data.X, data.y, data.w, seed=run),
        "properties": fails_a_property(kind(bug), run),
    }
    caught["either"] = caught["properties"] or equivalent == "disagree"
    return [equivalent, *(name for name, found in caught.items() if found)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forest", action="store_true")
    parser.add_argument("--runs", type=int, default=RUNS)
    arguments = parser.parse_args()
    kind, bugs = (FaultyForest, FaultyForest.FAULTS) if arguments.forest else (BaggedLeastSquares, BUGS)
    cases = [(bug, run) for bug in (None, *bugs) for run in range(RUNS_WITH_BUGS if bug else arguments.runs)]
    counts = defaultdict(Counter)
    for (bug, _), found in zip(cases, Parallel(-1)(delayed(verdicts)(kind, *case) for case in cases), strict=True):
        counts[bug].update(found)
    row(
        "Planted bug",
        "`check_identical`",
        "`check_equivalence`",
        "`check_estimator`",
        "Either of those two",
        header=True,
    )
    for bug in bugs:
        row(bug, *(counts[bug][name] for name in ("identical", "disagree", "properties", "either")))
    print(f"\nOf {arguments.runs} runs without a bug: {dict(counts[None])}")
