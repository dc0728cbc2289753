"""An example of Robinson's estimator with tuned forests, of which a published run gives 2.458 (0.048)."""

import numpy as np
import pandas as pd

from twinforest.estimators.partially_linear import PartiallyLinear
from twinforest.estimators.regression_forest import RegressionForest
from twinforest.validation.designs import AVERAGE, Dataset, Design
from twinforest.validation.published.parts import Part, Run
from twinforest.validation.studies.outcomes import ESTIMATE, STD_ERROR

EFFECT = 2.5
_PUBLISHED = (2.458, 0.048)


def robinson_data(rng: np.random.Generator) -> Dataset:
    X = rng.normal(size=(2000, 10))
    w = (rng.random(len(X)) < 0.4 + 0.2 * (X[:, 0] > 0)).astype(float)
    y = EFFECT * w + X[:, 1] + np.minimum(X[:, 2], 0) + rng.normal(size=len(X))
    return Dataset(X=X, y=y, w=w, X_test=np.zeros((1, 10)), effects=np.array([EFFECT]))


def reproduce_robinson(run: Run) -> Part:
    """The published figure is from one data set that we do not have, so it stands beside our spread over many."""
    tuned = RegressionForest(tune_parameters="all")
    estimators = {"default forests": PartiallyLinear(), "tuned forests": PartiallyLinear(y_model=tuned, w_model=tuned)}
    replications = 2 if run.quick else 10
    results = run.study("robinson", Design("robinson", robinson_data), estimators, replications)
    rows = [["published run", *_PUBLISHED, np.nan]]
    for name in estimators:
        averages = np.concatenate([outcome.results[AVERAGE] for outcome in results.outcomes("robinson", name)])
        rows.append(
            [name, averages[:, ESTIMATE].mean(), averages[:, STD_ERROR].mean(), averages[:, ESTIMATE].std(ddof=1)]
        )
    table = pd.DataFrame(rows, columns=["nuisances", "estimate", "standard error", "SD over data sets"])
    return Part(
        "Robinson's estimator", f"The true effect is {EFFECT}. Ours are means over {replications} data sets.", table
    )
