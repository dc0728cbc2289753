"""From checked rows and an estimator's settings to what a BART engine receives."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.bart.data import BartData, ModelMatrix, Response
from twinforest.core.bart.layout import lay_out_columns
from twinforest.core.bart.options import BartOptions, Chi, check_options
from twinforest.core.data import Sample
from twinforest.core.defaults import at_defaults
from twinforest.core.departures import Departure
from twinforest.core.typing import Array, Vector
from twinforest.core.vectors import check_numbers_or_scalar


class Columns(NamedTuple):
    """The encoded covariates, and any columns that the estimator adds."""

    values: Array
    names: list[str]
    drops_constants: bool
    order: Array | None = None
    """That in which the sampler is to see them, if it is another."""

    @classmethod
    def of(cls, sample: Sample) -> "Columns":
        return cls(sample.X, sample.schema.encoded_names, sample.schema.named)


@dataclass(frozen=True)
class Problem:
    """Each part has a value for every row of the sample."""

    columns: Columns
    response: Response
    weights: Array | None = None
    offset: Array | None = None
    clusters: Array | None = None
    """These get random intercepts."""
    used: Array | None = None
    """The mask of the rows to fit, unless that is all."""


class Setup(NamedTuple):
    data: BartData
    options: BartOptions
    matrix: ModelMatrix
    departures: set[Departure]


def check_offset(offset: Vector | None, sample: Sample) -> Array | None:
    return (
        None if offset is None else check_numbers_or_scalar(sample.align(offset, "offset"), "offset", sample.num_rows)
    )


def set_up(problem: Problem, given: dict[str, Any], defaults: dict[str, Any], keeps_rows: bool = False) -> Setup:
    """`given` are the settings. With `keeps_rows`, rows of weight 0 stay, since their weights can change."""
    response, weights = problem.response, problem.weights
    match_r, probit, departures = given["match_r"], response.event is not None, set(response.departures)
    used = np.ones(len(response.values), bool) if problem.used is None else problem.used
    if weights is not None and not weights[used].all():
        if probit and (match_r or keeps_rows):
            raise ValueError("dbarts gives only NaN for a binary outcome with zero weights. Remove those rows.")
        if not match_r:
            used = used & ((weights > 0) | keeps_rows)
            departures.add(Departure.ZERO_WEIGHTS)
    runaway_k = probit and given["k"] is None and given.get("start") != "leaves"
    if runaway_k and not match_r:
        departures.add(Departure.BINARY_K)

    data, matrix = lay_out(replace(problem, used=used))
    default_k = Chi() if runaway_k and match_r else 2.0
    layout = matrix.layout
    options = check_options(given, layout.names, layout.sources, default_k, at_defaults(defaults, given))
    return Setup(data, options, matrix, departures)


def lay_out(problem: Problem) -> tuple[BartData, ModelMatrix]:
    """The rows to fit and all rows, in the sampler's columns."""
    (X, names, drops_constants, order), response = problem.columns, problem.response
    used = None if problem.used is None or problem.used.all() else problem.used
    rows = slice(None) if used is None else used
    layout = lay_out_columns(X, names, rows, drops_constants, order)
    offset = np.zeros(len(X)) if problem.offset is None else problem.offset
    matrix = ModelMatrix(layout.expand(X), offset if np.ptp(offset) else offset[:1], layout, used)
    data = BartData(matrix.X, response.values, problem.weights, offset, response.event is not None, problem.clusters)
    return data.take(rows), matrix
