"""`Bart`'s public face."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.base import BaseBart
from twinforest.core.bart.data import check_bart_outcome
from twinforest.core.data import check_sample
from twinforest.core.results import INTERVAL_COLUMNS
from twinforest.core.scikit_learn import RegressorMixin
from twinforest.core.tables import as_series
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers

_DEPENDENCE_QUANTILES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(kw_only=True, eq=False, repr=False)
class BaseRegressionBart(RegressorMixin, BaseBart):
    def fit(
        self,
        X: Table,
        y: Vector,
        *,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        event: Any = None,
    ) -> Self:
        """Sample the posterior of E[y | X]. An outcome with two values gets a probit model for `event`.

        Weights are precisions: a row's noise has variance sigma² / weight. Under probit they are sampling weights.
        """
        sample = check_sample(X, sample_weight, y=y, offset=offset)
        self._check_complete(sample.X, sample)
        outcome = check_bart_outcome(y, sample, event, self._follows_r())
        self._refuse_misleading(sample, {"y": outcome.values})
        self._fit(sample, sample.X, sample.schema.encoded_names, outcome, offset, self.seed)
        return self

    def predict(self, X: Table | None = None, *, offset: Vector | None = None) -> Array:
        """Posterior means, which under probit are probabilities. Without X, for the training rows."""
        return self._fitted.means(self._new_query("mean", self._encode(X)[0], self._aligned(offset, "offset", X)))

    def estimate(
        self, X: Table | None = None, level: float = 0.95, *, interval: str = "credible", offset: Vector | None = None
    ) -> pd.DataFrame:
        """Posterior means, standard deviations and intervals: for E[y | X], or "predictive" for a new y of weight 1."""
        predictive = settings.one_of("interval", interval, ("credible", "predictive")) == "predictive"
        matrix, index = self._encode(X)
        if predictive and self.event_ is not None:
            raise ValueError("A binary outcome has no predictive interval. Its probability is what predict gives.")
        query = self._new_query("mean", matrix, self._aligned(offset, "offset", X))
        summaries = self._fitted.summaries(query, settings.confidence_level(level), predictive)
        return pd.DataFrame(summaries, index, INTERVAL_COLUMNS)

    def draws(self, X: Table | None = None, *, offset: Vector | None = None) -> Array:
        """chains × draws × rows, on the latent scale under probit."""
        return self._draws(self._new_query("latent", self._encode(X)[0], self._aligned(offset, "offset", X)))

    def partial_dependence(self, column: str | int, values: Vector | None = None, level: float = 0.95) -> pd.DataFrame:
        """The training rows' mean prediction with one covariate set to each of `values`, averaged within draws.

        By default the values are its levels, or else the quantiles that `dbarts::pdbart` uses.
        """
        posterior, schema, level = self._fitted, self._sample.schema, settings.confidence_level(level)
        described, block = schema.find(column)
        if values is None:
            observed = self._sample.X[:, block]
            few = len(np.unique(observed)) < len(_DEPENDENCE_QUANTILES)
            values = described.levels or np.unique(observed if few else np.quantile(observed, _DEPENDENCE_QUANTILES))
        settings_to_try = as_series(list(values) if isinstance(values, tuple) else values, "values")
        if described.levels is None:
            check_numbers(settings_to_try, "values", len(settings_to_try))
        rows = self._counted_rows()
        query, X = self._training_query("mean", rows), self._sample.X[rows]
        summaries = []
        for encoded in described.encode(settings_to_try):
            X[:, block] = encoded
            summaries.append(posterior.average(replace(query, X=X[:, self._design.kept], rows=None), level)[1])
        return pd.DataFrame(summaries, pd.Index(settings_to_try, name=described.name), INTERVAL_COLUMNS)

    def _average_trace(self) -> dict[str, Array]:
        return {"mean_prediction": self._fitted.average(self._training_query("mean", self._counted_rows()), 0.95)[0]}
