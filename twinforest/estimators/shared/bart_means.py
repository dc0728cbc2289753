"""What the two BART models of an outcome's mean share, with or without random intercepts."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.engine import Query
from twinforest.core.bart.potential_outcomes import predictive_draws
from twinforest.core.covariates import Column
from twinforest.core.fits import BartFit
from twinforest.core.results import INTERVAL_COLUMNS
from twinforest.core.streams import RStream
from twinforest.core.tables import as_series
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers, check_numbers_or_scalar
from twinforest.estimators.shared.bart import BaseBart
from twinforest.estimators.shared.docstrings import documented

_DEPENDENCE_QUANTILES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def summarise(model: BaseBart[BartFit], query: Query, index: pd.Index, level: float, interval: str) -> pd.DataFrame:
    predictive = settings.one_of("interval", interval, ("credible", "predictive")) == "predictive"
    if predictive and model._fitted.event is not None:
        raise ValueError("A binary outcome has no predictive interval. Its probability is what predict gives.")
    summaries = model._fitted.posterior.summaries(query, settings.confidence_level(level), predictive)
    return pd.DataFrame(summaries, index, INTERVAL_COLUMNS)


def new_outcomes(
    model: BaseBart[BartFit], query: Query, X: Table | None, sample_weight: Vector | None, stream: RStream
) -> Array:
    fit, weights = model._fitted, np.ones(len(query.X))
    if sample_weight is not None:
        if fit.event is not None:
            raise ValueError("A binary outcome's draws are 0 or 1, whatever a row's weight. Leave out sample_weight.")
        weights = check_numbers_or_scalar(
            model._aligned(sample_weight, "sample_weight", X), "sample_weight", len(weights)
        )
        if not (weights > 0).all():
            raise ValueError("sample_weight must be above 0, since a row's noise has the variance sigma² / weight.")
    elif X is None and fit.sample.weights is not None and not fit.match_r:
        weights = np.where(fit.has_weight, fit.sample.weights, 1.0)
    noise = None if fit.event is not None else fit.posterior.sigma[..., None] / np.sqrt(weights)
    return predictive_draws(model._draws(query), noise, model._engine(), stream)


@documented
def partial_dependence(
    self: BaseBart[BartFit], column: Any, values: Any = None, level: float = 0.95, *, latent: bool = False
) -> pd.DataFrame:
    """Give the training rows' mean prediction with one or two covariates set to each of some values.

    Parameters
    ----------
    column : name or position, or a pair of them
        One covariate, as in `pdbart`, or two, whose values are crossed as in `pd2bart`. R's `xind`.
    values : list, or a pair of lists
        By default a covariate's levels, or else the quantiles that R uses. R's `levs`.
    latent : bool
        Average the trees alone, as R does: without any offset or intercepts, and under probit not as probabilities.

    Returns
    -------
    DataFrame
        `estimate`, `std_error`, `lower` and `upper` of the mean within each draw, for each value. Of two covariates
        the first varies fastest.

    Examples
    --------
    $bart
    >>> fit.partial_dependence(0, [0.1, 0.9])["estimate"].round(1).to_dict()
    {0.1: 0.3, 0.9: 0.3}
    >>> fit.partial_dependence([0, 1]).shape
    (121, 4)
    """
    fit, level, is_pair = self._fitted, settings.confidence_level(level), isinstance(column, list | tuple)
    found = [fit.sample.schema.find(each) for each in (column if is_pair else [column])]
    given = [None] * len(found) if values is None else list(values) if is_pair else [values]
    if is_pair and not (len(found) == len(given) == 2 and found[0] != found[1]):
        raise ValueError("column must be one covariate, or two different ones with two lists of values or none.")
    tried = [
        _tried(each, fit.sample.X[:, block], own, is_pair) for (each, block), own in zip(found, given, strict=True)
    ]
    query, X = fit.training_query("mean", fit.has_weight, self._threads), fit.sample.X[fit.has_weight]
    if settings.flag("latent", latent):
        query = replace(query, quantity="latent", offset=np.zeros(len(X)), clusters=None)
    summaries, encoded = [], [each.encode(series) for (each, _), series in zip(found, tried, strict=True)]
    for point in itertools.product(*encoded[::-1]):
        for (_, block), value in zip(found[::-1], point, strict=True):
            X[:, block] = value
        summaries.append(fit.posterior.average(replace(query, X=fit.matrix.layout.expand(X), rows=None), level)[1])
    index = pd.MultiIndex.from_product(tried[::-1]).swaplevel() if is_pair else pd.Index(tried[0])
    return pd.DataFrame(summaries, index, INTERVAL_COLUMNS)


def _tried(column: Column, encoded: Array, values: Any, is_pair: bool) -> pd.Series:
    if values is None:
        observed = encoded[~np.isnan(encoded)]
        few = len(np.unique(observed)) < len(_DEPENDENCE_QUANTILES) + is_pair
        values = column.levels or np.unique(observed if few else np.quantile(observed, _DEPENDENCE_QUANTILES))
    tried = as_series(list(values) if isinstance(values, tuple) else values, "values")
    if column.levels is None:
        check_numbers(tried, "values", len(tried))
    return tried.rename(column.name)
