"""`Bart`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from twinforest.core import settings
from twinforest.core.bart.data import check_response
from twinforest.core.bart.engine import Quantity, Query
from twinforest.core.bart.options import Chi
from twinforest.core.data import check_sample
from twinforest.core.fits import BartFit
from twinforest.core.results import INTERVAL_COLUMNS
from twinforest.core.tables import as_series
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers
from twinforest.estimators.shared.bart import BaseBart
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator

_DEPENDENCE_QUANTILES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@estimator
class Bart(RegressorMixin, BaseBart[BartFit]):
    """Bayesian additive regression trees for the mean of y given X, with the draws of `dbarts::bart2`.

    An outcome with two values gets a probit model. Missing covariates are refused.

    Examples
    --------
    $bart
    >>> fit.estimate(X[:2]).round(2)
       estimate  std_error  lower  upper
    0      0.32       0.47  -0.63   1.22
    1      0.15       0.47  -0.88   1.07
    """

    _stored_as = "bart"

    n_trees: int = 75
    n_burn: int = 500
    n_samples: int = 500
    n_chains: int = 4
    n_thin: int = 1
    n_cuts: Any = 100
    use_quantiles: bool | None = None
    k: float | Chi | None = None
    power: float = 2.0
    base: float = 0.95
    sigest: float | None = None
    sigdf: float = 3.0
    sigquant: float = 0.9
    split_probs: Any = None
    proposal_probs: dict[str, float] | None = None
    exact_change: bool = False
    start: str = "prior"
    n_threads: int | None = None
    seed: Any = None
    match_r: bool = False

    @documented
    def fit(
        self,
        X: Table,
        y: Vector,
        *,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        event: Any = None,
    ) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        sample_weight : vector
            Precisions: a row's noise has variance sigma² / weight. Under probit they are sampling weights. bart2's
            `weights`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        $data
        >>> twinforest.Bart(n_trees=20, n_chains=2, seed=1).fit(X, y > 0).event_
        True
        """
        sample = check_sample(X, sample_weight, y=y, offset=offset)
        self._check_complete(sample.X, sample)
        response, columns = check_response(y, sample, event, self._follows_r()), (sample.X, sample.schema.encoded_names)
        self._refuse_misleading(sample, {"y": response.values})
        self._keep(self._sample_posterior(sample, columns, response, sample.weights, offset, self.seed)[0])
        self._warn_if_not_mixed()
        return self

    @documented
    def predict(self, X: Table | None = None, *, offset: Vector | None = None) -> Array:
        """Give the posterior means for the rows of X, or for the training rows. Under probit they are probabilities.

        Returns
        -------
        array
            One value for each row.

        Examples
        --------
        $bart
        >>> fit.predict(X[:3]).round(2).tolist()
        [0.32, 0.15, -0.13]
        """
        return self._fitted.posterior.means(self._query("mean", X, offset)[0])

    @documented
    def estimate(
        self, X: Table | None = None, level: float = 0.95, *, interval: str = "credible", offset: Vector | None = None
    ) -> pd.DataFrame:
        """Give the posterior means with standard deviations and intervals, for X or for the training rows.

        Parameters
        ----------
        interval : {"credible", "predictive"}
            Whether the interval is for the mean of y, or for a new y of weight 1.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `lower` and `upper`, on the index of X.

        Examples
        --------
        $bart
        >>> fit.estimate(X[:1], interval="predictive").round(1)
           estimate  std_error  lower  upper
        0       0.3        1.7   -3.1    3.7
        """
        predictive = settings.one_of("interval", interval, ("credible", "predictive")) == "predictive"
        if predictive and self._fitted.event is not None:
            raise ValueError("A binary outcome has no predictive interval. Its probability is what predict gives.")
        query, index = self._query("mean", X, offset)
        summaries = self._fitted.posterior.summaries(query, settings.confidence_level(level), predictive)
        return pd.DataFrame(summaries, index, INTERVAL_COLUMNS)

    @documented
    def draws(self, X: Table | None = None, *, offset: Vector | None = None) -> Array:
        """Give every draw for the rows of X, or for the training rows. They are dbarts' `yhat.test` or `yhat.train`.

        Returns
        -------
        array
            Chains × draws × rows, on the latent scale under probit.

        Examples
        --------
        $bart
        >>> fit.draws(X[:3]).shape
        (2, 500, 3)
        """
        return self._draws(self._query("latent", X, offset)[0])

    @documented
    def partial_dependence(self, column: str | int, values: Vector | None = None, level: float = 0.95) -> pd.DataFrame:
        """Give the training rows' mean prediction with one covariate set to each of some values, as `pdbart` does.

        Parameters
        ----------
        column : name or position
            The covariate. pdbart's `xind`.
        values : list
            By default its levels, or else the quantiles that pdbart uses. pdbart's `levs`.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `lower` and `upper` of the mean within each draw, for each value.

        Examples
        --------
        $bart
        >>> fit.partial_dependence(0, [0.1, 0.9])["estimate"].round(1).to_dict()
        {0.1: 0.3, 0.9: 0.3}
        """
        fit, level = self._fitted, settings.confidence_level(level)
        described, block = fit.sample.schema.find(column)
        if values is None:
            observed = fit.sample.X[:, block]
            few = len(np.unique(observed)) < len(_DEPENDENCE_QUANTILES)
            values = described.levels or np.unique(observed if few else np.quantile(observed, _DEPENDENCE_QUANTILES))
        tried = as_series(list(values) if isinstance(values, tuple) else values, "values")
        if described.levels is None:
            check_numbers(tried, "values", len(tried))
        query, X, summaries = (
            fit.training_query("mean", fit.has_weight, self._threads),
            fit.sample.X[fit.has_weight],
            [],
        )
        for encoded in described.encode(tried):
            X[:, block] = encoded
            summaries.append(fit.posterior.average(replace(query, X=X[:, fit.matrix.kept], rows=None), level)[1])
        return pd.DataFrame(summaries, pd.Index(tried, name=described.name), INTERVAL_COLUMNS)

    def _query(self, quantity: Quantity, X: Table | None, offset: Vector | None) -> tuple[Query, pd.Index]:
        matrix, index = self._encode(X)
        return self._fitted.query(quantity, matrix, self._aligned(offset, "offset", X), self._threads), index

    def _average_trace(self) -> dict[str, Array]:
        fit = self._fitted
        query = fit.training_query("mean", fit.has_weight, self._threads)
        return {"mean_prediction": fit.posterior.average(query, 0.95)[0]}
