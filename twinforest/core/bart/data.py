"""The checked rows that a BART sampler receives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.bart.layout import Layout
from twinforest.core.covariates import sorted_labels
from twinforest.core.data import Sample, check_outcome
from twinforest.core.departures import Departure
from twinforest.core.messages import quoted
from twinforest.core.tables import as_series
from twinforest.core.typing import Array, Vector
from twinforest.core.vectors import holds_numbers, refuse_constant, refuse_missing


@dataclass(frozen=True)
class Response:
    values: Array
    event: Any = None
    """The user's value that is coded 1, or None for a continuous outcome."""
    departures: tuple[Departure, ...] = ()


@dataclass(frozen=True)
class ModelMatrix:
    """The training rows as the sampler's columns."""

    X: Array
    offset: Array
    """It has one value if that is the same for all rows."""
    layout: Layout
    used: Array | None
    """The mask of the rows that the sampler fitted, unless that is all of them."""


@dataclass(frozen=True)
class BartData:
    X: Array
    y: Array
    weights: Array | None
    offset: Array
    probit: bool
    clusters: Array | None = None
    """Each row's number, from 0 and without gaps, for a model with random intercepts."""

    def take(self, rows: Array | slice) -> "BartData":
        """Some rows, whose clusters are numbered anew."""
        weights = None if self.weights is None else self.weights[rows]
        clusters = None if self.clusters is None else np.unique(self.clusters[rows], return_inverse=True)[1]
        return BartData(self.X[rows], self.y[rows], weights, self.offset[rows], self.probit, clusters)


def check_partial_response(y: Vector, sample: Sample, event: Any, match_r: bool) -> Response:
    """`check_response` for an outcome that may be missing in some rows, where its value is then NaN."""
    series = None if y is None else as_series(sample.align(y, "y"), "y", sample.num_rows)
    if series is None or (observed := series.notna().to_numpy()).all() or not observed.any():
        return check_response(y, sample, event, match_r)
    response = check_response(series[observed].infer_objects(), sample.take(observed), event, match_r)
    values = np.full(len(series), np.nan)
    values[observed] = response.values
    return replace(response, values=values)


def check_response(y: Vector, sample: Sample, event: Any, match_r: bool) -> Response:
    """Two values make a probit model. The event is the larger number, the later level, or `event`."""
    if y is None:
        return Response(check_outcome(y, sample))
    series = as_series(sample.align(y, "y"), "y", sample.num_rows)
    refuse_missing(series, "y")
    counted = series if sample.weights is None else series[sample.weights > 0]
    numeric = holds_numbers(series)
    if counted.nunique() != 2:
        if event is not None:
            raise ValueError(f"event={event!r} needs an outcome with two values, but y has {counted.nunique():,}.")
        return Response(check_outcome(series, sample))
    levels = sorted_labels(counted)
    if event is not None and event not in levels:
        raise ValueError(f"event={event!r} is not a value of y, which has {quoted(levels)}.")
    recoded_unasked = event is None and levels != [0, 1]
    if recoded_unasked and match_r:
        # dbarts takes the numbers as they are, and a factor's as 1 and 2.
        codes = pd.Index(levels, dtype=object).get_indexer(series.astype(object)) + 1.0
        return Response(check_outcome(series, sample) if numeric else codes)
    chosen = levels[1 if event is None else levels.index(event)]
    values = (series == chosen).to_numpy(dtype=np.float64)
    refuse_constant(values, "y", sample.weights)
    return Response(values, chosen, (Departure.OUTCOME_CODING,) if recoded_unasked else ())
