"""The causal forest's public face."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from twinforest.core import settings
from twinforest.core.data import CausalData, Sample, check_causal_data, check_sample
from twinforest.core.departures import Departure
from twinforest.core.forest.averages import (
    AverageRequest,
    ScoreRequest,
    check_average_request,
    check_score_request,
    refuse_certain_arms,
)
from twinforest.core.forest.base import BaseForest, FittedForest
from twinforest.core.forest.options import ForestOptions, check_sample_size
from twinforest.core.results import AverageEffect
from twinforest.core.typing import Array, Table, Vector


class FittedCausalForest(FittedForest, Protocol):
    y_hat: Array
    w_hat: Array

    def scores(self, request: ScoreRequest) -> Array: ...
    def average_effect(self, request: AverageRequest) -> tuple[float, float, tuple[Departure, ...]]:
        """The estimate, its standard error, and the departures that applied to them."""


@dataclass(kw_only=True, eq=False, repr=False)
class BaseCausalForest(BaseForest):
    stabilize_splits: bool = True

    def fit(
        self,
        X: Table,
        y: Vector,
        w: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        y_hat: Vector | None = None,
        w_hat: Vector | None = None,
        treated: Any = None,
    ) -> Self:
        """Estimate the effect of w on y given X.

        `y_hat` and `w_hat` are the means of y and w given X, as one number or one per row; regression
        forests estimate those left out. `treated` names the treated value of a two-valued w.
        """
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, y_hat=y_hat, w_hat=w_hat)
        data = check_causal_data(sample, y, w, y_hat=y_hat, w_hat=w_hat, treated=treated, match_r=self._follows_r())
        settings.flag("stabilize_splits", self.stabilize_splits)
        options = self._check_options(sample)
        if y_hat is None or w_hat is None:
            check_sample_size(options.for_nuisance(), sample, needs_out_of_bag=True)
        forest = self._grow(sample, data, options)
        self._adopt(forest, sample, options)
        self._data = data
        self.y_hat_, self.w_hat_ = forest.y_hat.copy(), forest.w_hat.copy()
        self.treated_ = data.treatment.treated
        return self

    def get_scores(
        self,
        *,
        subset: Vector | None = None,
        debiasing_weights: Vector | None = None,
        num_trees_for_weights: int = 500,
    ) -> Array:
        """Doubly robust scores, whose mean estimates the average effect."""
        forest = self._fitted
        request = check_score_request(self._sample, subset, debiasing_weights, num_trees_for_weights)
        self._require_votes(forest.predict(None)[request.rows], "estimate", out_of_bag=True)
        if self._data.treatment.is_binary and debiasing_weights is None:
            refuse_certain_arms(forest.w_hat[request.rows])
        return self._require_finite(forest.scores(request), "scores")

    def average_treatment_effect(
        self,
        target_sample: str = "all",
        *,
        method: str = "AIPW",
        subset: Vector | None = None,
        debiasing_weights: Vector | None = None,
        num_trees_for_weights: int = 500,
        level: float = 0.95,
    ) -> AverageEffect:
        """The average effect over "all" rows, the "treated", the "control" rows or the "overlap" population.

        `subset` is a mask or a list of row positions. `method` is "AIPW" or "TMLE".
        """
        forest = self._fitted
        level = settings.confidence_level(level)
        scoring = check_score_request(self._sample, subset, debiasing_weights, num_trees_for_weights)
        request = check_average_request(
            target_sample, method, scoring, self._sample, self._data.treatment, forest.w_hat, self._matches_r
        )
        if target_sample != "overlap":
            self._require_votes(forest.predict(None)[scoring.rows], "estimate", out_of_bag=True)
        estimate, std_error, departures = forest.average_effect(request)
        self._require_finite(np.array([estimate, std_error]), "average effect and its standard error")
        return AverageEffect.normal(
            estimate,
            std_error,
            level,
            target_sample=target_sample,
            method=method,
            treated=self.treated_,
            departures=(*self.departures_, *departures),
        )

    def _grow(self, sample: Sample, data: CausalData, options: ForestOptions) -> FittedCausalForest:
        raise NotImplementedError

    @staticmethod
    def _require_finite(values: Array, what: str) -> Array:
        if not np.isfinite(values).all():
            raise ValueError(
                f"The {what} cannot be computed: w barely varies around w_hat in the rows used. "
                "Use more rows, or a larger num_trees_for_weights for a continuous treatment."
            )
        return values
