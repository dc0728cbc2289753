"""The checked rows that a BART sampler receives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.covariates import observed_levels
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
    names: list[str]
    """Of all encoded columns, and of any that the estimator adds."""
    kept: Array
    """Which of those columns X holds."""


@dataclass(frozen=True)
class BartData:
    X: Array
    y: Array
    weights: Array | None
    offset: Array
    probit: bool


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
    levels = sorted(counted.unique().tolist()) if numeric else observed_levels(counted)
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


def columns_to_keep(matrix: Array, sample: Sample) -> Array:
    """dbarts drops the constant columns of a data frame, but not those of a matrix."""
    varying = np.ptp(matrix, axis=0) > 0
    return varying if sample.schema.named and varying.any() else np.ones(len(varying), bool)
