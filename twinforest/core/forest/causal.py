"""The public faces of the forests that estimate one treatment's effect."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from twinforest.core import settings
from twinforest.core.data import check_causal_data, check_sample, check_survival
from twinforest.core.departures import Departure
from twinforest.core.forest.averages import AverageRequest, ScoreRequest, check_average_request
from twinforest.core.forest.base import WithErrors
from twinforest.core.forest.calibration import Calibrated
from twinforest.core.forest.local_linear import Correctable
from twinforest.core.forest.scored import ScoredForest
from twinforest.core.forest.settings import Grouped, OutOfBag, Tunable
from twinforest.core.messages import OverlapWarning, counted, warn
from twinforest.core.propensities import check_propensities
from twinforest.core.treatment import check_treatment
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_grid, check_numbers

_WEAK = 0.01


@dataclass(kw_only=True, eq=False, repr=False)
class _EffectSettings(Grouped, OutOfBag, Tunable):
    stabilize_splits: bool = True
    tune_num_trees: int = 200
    tune_num_reps: int = 50


@dataclass(kw_only=True, eq=False, repr=False)
class BaseCausalForest(_EffectSettings, Calibrated, Correctable, ScoredForest):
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
        client: Any = None,
    ) -> Self:
        """Estimate the effect of w on y given X.

        `y_hat` and `w_hat` are the means of y and w given X, as one number or one per row; regression
        forests estimate those left out. `treated` names the treated value of a two-valued w.
        """
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, y_hat=y_hat, w_hat=w_hat)
        data = check_causal_data(sample, y, w, y_hat=y_hat, w_hat=w_hat, treated=treated, match_r=self._follows_r())
        self._fit(sample, client, data.columns, departures=data.treatment.departures)
        self.treated_ = data.treatment.treated
        return self

    def _check_average(self, target_sample: str, method: str, scoring: ScoreRequest) -> AverageRequest:
        w = self._columns["w"] if self.treated_ is not None else None
        request = check_average_request(target_sample, method, scoring, self._sample, w, self.w_hat_, self._matches_r)
        if target_sample != "overlap":
            self._require_votes(self._fitted.predict(None)[scoring.rows], "estimate", out_of_bag=True)
            self._check_mean_dose()
        return request


@dataclass(kw_only=True, eq=False, repr=False)
class BaseInstrumentalForest(_EffectSettings, WithErrors, ScoredForest):
    _score_options = ("debiasing_weights", "compliance_score")

    reduced_form_weight: float = 0.0

    def fit(
        self,
        X: Table,
        y: Vector,
        w: Vector,
        z: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        y_hat: Vector | None = None,
        w_hat: Vector | None = None,
        z_hat: Vector | None = None,
        treated: Any = None,
        client: Any = None,
    ) -> Self:
        """Estimate the effect of w on y among those whom the instrument z moves."""
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, z=z, y_hat=y_hat, w_hat=w_hat, z_hat=z_hat)
        match_r = self._follows_r()
        data = check_causal_data(sample, y, w, y_hat=y_hat, w_hat=w_hat, treated=treated, match_r=match_r)
        z, z_hat = check_numbers(sample.align(z, "z"), "z", sample.num_rows), sample.align(z_hat, "z_hat")
        instrument = check_treatment(z, sample.num_rows, sample.weights, match_r=match_r, name="z")
        z_hat = None if z_hat is None else check_propensities(z_hat, sample.num_rows, instrument, "z_hat")
        own = {"reduced_form_weight": settings.number_in("reduced_form_weight", self.reduced_form_weight, 0, 1, "[]")}
        self._fit(
            sample,
            client,
            {**data.columns, "z": instrument.values, "z_hat": z_hat},
            own,
            [*data.treatment.departures, *instrument.departures],
        )
        self.treated_ = data.treatment.treated
        return self

    def _check_scores(self, request: ScoreRequest, poor_overlap: float | None = None) -> None:
        self._require_votes(self._fitted.predict(None)[request.rows], "estimate", out_of_bag=True)
        if not np.isin(self._columns["z"], (0, 1)).all():
            raise ValueError("Scores and average effects need an instrument z with two values.")
        if request.debiasing_weights is not None:
            if request.compliance_score is not None:
                raise ValueError("compliance_score has no effect beside debiasing_weights. Leave one out.")
            return
        nearness = np.minimum(self._fitted.nuisances["z_hat"], 1 - self._fitted.nuisances["z_hat"])[request.rows]
        if (nearness <= 0).any():
            raise ValueError(f"z_hat is 0 or 1 in {counted((nearness <= 0).sum())}. Use a subset without those rows.")
        if (nearness <= _WEAK).any():
            warn(
                f"Poor overlap: z_hat is within {_WEAK} of 0 or 1 in {counted((nearness <= _WEAK).sum())}.",
                OverlapWarning,
            )


@dataclass(kw_only=True, eq=False, repr=False)
class BaseCausalSurvivalForest(Grouped, OutOfBag, ScoredForest):
    _score_options = ()

    horizon: float | None = None
    target: str = "RMST"
    failure_times: Any = None
    stabilize_splits: bool = True
    fast_logrank: bool = False
    tune_parameters: Any = "none"
    """As in grf, this tunes only the forest that estimates `w_hat`."""

    def fit(
        self,
        X: Table,
        y: Vector,
        w: Vector,
        d: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        w_hat: Vector | None = None,
        treated: Any = None,
        client: Any = None,
    ) -> Self:
        """Estimate the effect of w on mean survival up to `horizon`, or on the probability of surviving past it.

        y is the time, and d is 1 for an event and 0 for censoring.
        """
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, d=d, w_hat=w_hat)
        times, events = check_survival(y, d, sample)
        data = check_causal_data(sample, times, w, w_hat=w_hat, treated=treated, match_r=self._follows_r())
        target = settings.one_of("target", str(self.target).replace(".", "_"), ("RMST", "survival_probability"))
        horizon = settings.number_in("horizon", self.horizon, 0, math.inf)
        grid, departures = self._check_grid(times, horizon, target)
        if not events[times <= horizon].any():
            raise ValueError(f"No event comes before horizon={horizon:g}, so there is no effect to estimate. Raise it.")
        columns = {"y": times, "w": data.treatment.values, "d": events, "w_hat": data.w_hat}
        self._fit(
            sample,
            client,
            columns,
            {"horizon": horizon, "target": target, "failure_times": grid},
            [*data.treatment.departures, *departures],
        )
        self.treated_ = data.treatment.treated
        return self

    def _check_grid(self, times: Array, horizon: float, target: str) -> tuple[Array | None, list[Departure]]:
        given = None if self.failure_times is None else check_grid(self.failure_times, "failure_times")
        departures = []
        if given is not None and target == "RMST" and given[-1] > horizon and not self._follows_r():
            given, departures = np.append(given[given < horizon], horizon), [Departure.GRID_PAST_HORIZON]
        grid = np.unique(np.minimum(times, horizon) if target == "RMST" else times) if given is None else given
        if len(grid) <= 2 or grid[0] > min(times.min(), horizon):
            raise ValueError(
                "failure_times, or else the distinct times up to the horizon, must have more than two points "
                f"and start at or before both the first time, {times.min():g}, and horizon={horizon:g}."
            )
        return given, departures
