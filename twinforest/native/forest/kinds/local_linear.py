"""The local linear forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.forest.regression import BaseLocalLinearForest
from twinforest.core.forest.request import ForestRequest
from twinforest.core.typing import Array
from twinforest.native.forest.kinds.regression import GROWING, GrownRegressionForest, grow_regression_forest
from twinforest.native.forest.labels.ridge import ridge_labels, ridge_statistics
from twinforest.native.forest.training import TrainingRows
from twinforest.native.forest.units import Units, units_for


@dataclass(kw_only=True, eq=False, repr=False)
class LocalLinearForest(BaseLocalLinearForest):
    """A regression forest with a linear correction around each point, as `grf::ll_regression_forest`."""

    def _grow(self, request: ForestRequest) -> GrownRegressionForest:
        rows, y, options, match_r = (
            TrainingRows.of(request),
            request.columns["y"],
            request.options,
            request.match_r,
        )
        if request.settings["enable_ll_split"]:
            forest = _grow_on_residuals(rows, request)
        else:
            forest = grow_regression_forest(rows, y, options, match_r, GROWING, request.tuning, request.source)
        if not match_r and options.ci_group_size > 1 and forest.options.sample_fraction < 0.5:
            forest.departures += (Departure.LL_VARIANCE_GROUPS,)
        return forest


def _grow_on_residuals(rows: TrainingRows, request: ForestRequest) -> GrownRegressionForest:
    y, options, tuning = request.columns["y"], request.options, None
    if request.tuning is not None:
        # The trials are plain regression forests.
        plain = grow_regression_forest(rows, y, options, request.match_r, GROWING, request.tuning)
        options, tuning = plain.options, plain.tuning
    forest = grow_regression_forest(rows, y, options, request.match_r, GROWING, labelled=_residual_labels(request))
    forest.tuning = tuning
    forest.departures += () if request.match_r else (Departure.LL_SPLIT_COLUMNS,)
    return forest


def _residual_labels(request: ForestRequest) -> tuple[Any, Array]:
    X, settings, columns = request.sample.X, request.settings, request.settings["ll_split_variables"]
    y = (Units() if request.match_r else units_for(request.columns["y"], None)).apply(request.columns["y"])
    everything = np.column_stack([np.ones(len(y)), X, y])
    # grf reads its column numbers, which count from 1, as if they counted from 0.
    design = np.ascontiguousarray(everything[:, [0, *(columns + 1 + request.match_r), -1]])
    terms = everything[:, :-1] if request.match_r else design[:, :-1]
    gram = np.einsum("ij,ik->jk", terms, terms) + settings["ll_split_lambda"] * np.diag(np.arange(terms.shape[1]) > 0)
    coefficients = np.linalg.lstsq(gram, np.einsum("ij,i->j", terms, y))[0][: 1 + len(columns)]
    labels = ridge_labels(
        design, settings["ll_split_lambda"], settings["ll_split_weight_penalty"], settings["ll_split_cutoff"]
    )
    return labels, ridge_statistics(np.einsum("ij,j->i", design[:, :-1], coefficients) - y)
