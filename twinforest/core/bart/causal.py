"""`CausalBart`'s public face."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.base import BaseBart
from twinforest.core.bart.cross_fitting import (
    NOT_INHERITED,
    NUM_FOLDS,
    CrossFitting,
    HeldOut,
    doubly_robust_average,
    join_folds,
    without_confounding,
)
from twinforest.core.bart.data import BartData, check_bart_outcome
from twinforest.core.bart.posterior import Query
from twinforest.core.data import Sample, check_sample, check_two_arms
from twinforest.core.forest.averages import require_both_arms
from twinforest.core.propensities import check_propensities, refuse_certain_arms, warn_of_poor_overlap
from twinforest.core.results import INTERVAL_COLUMNS, Average, AverageEffect
from twinforest.core.subsets import select_rows
from twinforest.core.treatment import rows_in_target
from twinforest.core.typing import Array, Table, Vector


@dataclass(kw_only=True, eq=False, repr=False)
class BaseCausalBart(BaseBart):
    propensity: bool = True
    """Estimate the propensity by probit BART, and use it as a covariate."""

    def fit(
        self,
        X: Table,
        y: Vector,
        w: Vector,
        *,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        w_hat: Vector | None = None,
        treated: Any = None,
        event: Any = None,
    ) -> Self:
        """Fit BART on the covariates, any propensity, and last the treatment. `w_hat` supplies the propensity.

        `sample_weight` holds sampling weights, whose scale does not matter.
        """
        sample = check_sample(X, sample_weight, y=y, w=w, w_hat=w_hat, offset=offset)
        self._check_complete(sample.X, sample)
        outcome = check_bart_outcome(y, sample, event, self._follows_r())
        treatment = check_two_arms(w, sample, treated, type(self).__name__)
        model, seed = None, settings.fresh_seed() if self.seed is None else self.seed
        if w_hat is not None:
            w_hat = check_propensities(sample.align(w_hat, "w_hat"), sample.num_rows, treatment)
        self._refuse_misleading(sample, {"y": outcome.values, "w": treatment.values, "w_hat": w_hat})
        if settings.flag("propensity", self.propensity) and w_hat is None:
            model = self._fit_propensity(sample, treatment.values, seed)
            w_hat = model.predict(sample.X)

        added = (
            {"(treatment)": treatment.values}
            if w_hat is None
            else {"(propensity)": w_hat, "(treatment)": treatment.values}
        )
        names = [*sample.schema.encoded_names, *added]
        self._fit(sample, np.column_stack([sample.X, *added.values()]), names, outcome, offset, seed)
        self._propensity_model, self.w_hat_, self.treated_ = model, w_hat, treatment.treated
        if model is not None:
            self.seed_ = model.seed_
            self.departures_ = tuple(sorted({*self.departures_, *model.departures_}))
        plan, rows = CrossFitting.plan(outcome.values, self.get_params(deep=False), self.seed_), self._counted_rows()
        self._cross_fitting: CrossFitting | None = plan
        warn_of_poor_overlap(
            plan.rough_propensities(self._sample_posterior, self._covariates[rows], treatment.values[rows])
            if w_hat is None
            else w_hat[rows]
        )
        return self

    def predict(self, X: Table | None = None, *, w_hat: Vector | None = None, offset: Vector | None = None) -> Array:
        """Posterior mean effects; for a binary outcome, differences in probability. Without X, in sample."""
        return self._fitted.means(self._effect_query(X, w_hat, offset)[0])

    def estimate(
        self, X: Table | None = None, level: float = 0.95, *, w_hat: Vector | None = None, offset: Vector | None = None
    ) -> pd.DataFrame:
        """Each row's effect, with its posterior standard deviation and credible interval."""
        query, index = self._effect_query(X, w_hat, offset)
        summaries = self._fitted.summaries(query, settings.confidence_level(level), False)
        return pd.DataFrame(summaries, index, INTERVAL_COLUMNS)

    def draws(self, X: Table | None = None, *, w_hat: Vector | None = None, offset: Vector | None = None) -> Array:
        """chains × draws × rows of the effects."""
        return self._draws(self._effect_query(X, w_hat, offset)[0])

    def average_treatment_effect(
        self,
        target_sample: str = "all",
        *,
        method: str | None = None,
        subset: Vector | None = None,
        level: float = 0.95,
    ) -> AverageEffect:
        """The average effect over "all" rows, the "treated" or the "control" rows, with the fit's sampling weights.

        Parameters
        ----------
        target_sample : str
        method : {"AIPW", "posterior"}, optional
            "AIPW", the default, is doubly robust, and its interval is for the population's average. It rests on five
            short cross-fits, which are made when first needed. "posterior" takes the rows' mean within each draw of
            this fit, so its interval is for these rows' average, and trusts one normal noise for all of them.
        subset : mask, positions or index of labels, optional
        level : float

        Returns
        -------
        AverageEffect
        """
        posterior, level = self._fitted, settings.confidence_level(level)
        rows = select_rows(self._sample, subset)
        rows = rows[self._counted_rows()[rows]]
        target = rows_in_target(rows, self._treatment, target_sample)
        method = settings.average_method(method, "posterior", has_outcome=self._cross_fitting is not None)
        details = {"target_sample": target_sample, "method": method, "treated": self.treated_, "event": self.event_}
        if method == "AIPW":
            return AverageEffect.of(self._cross_fitted_average(rows, target_sample), level, self.departures_, **details)
        summary = posterior.average(self._training_query("effect", target), level, self._weights[target])[1]
        estimate, spread, lower, upper = summary.tolist()
        return AverageEffect(estimate, spread, lower, upper, level, departures=self.departures_, **details)

    def _cross_fitted_average(self, rows: Array, target_sample: str) -> Average:
        plan, w = self._cross_fitting, self._treatment
        assert plan is not None
        require_both_arms(w[rows])
        supplied = self.w_hat_ if self._propensity_model is None else None
        if supplied is not None:
            refuse_certain_arms(supplied[rows], target_sample, 'Use method="posterior", or')
        if not plan.cache:
            weights = None if self._sample.weights is None else self._weights
            offset = np.broadcast_to(self._design.offset, len(w))
            data = BartData(self._covariates, plan.y, weights, offset, self.event_ is not None)
            folds = plan.folds(w, self._counted_rows())
            work = functools.partial(plan.predict_fold, self._sample_posterior, data, w, supplied, folds)
            found = join_folds(self._for_each_fold(work, range(NUM_FOLDS)), len(w))
            estimated = [] if self._matches_r else ["y", "w"] if supplied is None else ["y"]
            plan.cache["folds"] = without_confounding(found, data, w, estimated)
        found = plan.cache["folds"]
        return Average(*doubly_robust_average(found, plan.y, w, self._weights, rows, target_sample), found.departures)

    def _for_each_fold(self, work: Callable[[int], HeldOut], folds: range) -> list[HeldOut]:
        return [work(fold) for fold in folds]

    def _sampler_weights(self, sample: Sample) -> Array:
        """Sampling weights have no scale of their own, so they get the mean 1."""
        weights = super()._sampler_weights(sample)
        relative = weights / weights.max()
        return relative / relative[weights > 0].mean()

    @property
    def _weights(self) -> Array:
        return np.ones(self._sample.num_rows) if self._sample.weights is None else self._sampler_weights(self._sample)

    @property
    def _covariates(self) -> Array:
        """Those that the sampler sees. If all are constant, and so were dropped, the first stands for them."""
        kept = self._design.kept[: self._sample.X.shape[1]]
        return self._sample.X[:, kept if kept.any() else [0]]

    @property
    def _treatment(self) -> Array:
        return self._design.X[:, -1]

    def _new_bart(self) -> Any:
        raise NotImplementedError

    def _fit_propensity(self, sample: Sample, w: Array, seed: Any) -> Any:
        model = self._new_bart()
        shared = {name: getattr(self, name) for name in model.get_params(deep=False)}
        rows = slice(None) if sample.weights is None else sample.weights > 0
        return model.set_params(**{**shared, **NOT_INHERITED, "k": 2.0, "seed": seed}).fit(sample.X[rows], w[rows])

    def _effect_query(self, table: Table | None, w_hat: Vector | None, offset: Vector | None) -> tuple[Query, pd.Index]:
        X, index = self._encode(table)
        w_hat, offset = self._aligned(w_hat, "w_hat", table), self._aligned(offset, "offset", table)
        if w_hat is not None and (X is None or self.w_hat_ is None):
            raise ValueError("w_hat has a use only for new rows, after a fit with a propensity. Leave it out.")
        if X is None:
            return self._new_query("effect", None, offset), index
        columns = [X, np.zeros(len(X))]
        if self.w_hat_ is not None:
            if w_hat is None and self._propensity_model is None and np.ptp(self.w_hat_):
                raise ValueError("The fit was given w_hat, so new rows need their propensities. Pass w_hat=.")
            if w_hat is None:
                w_hat = self.w_hat_[0] if self._propensity_model is None else self._propensity_model.predict(X)
            columns.insert(1, check_propensities(w_hat, len(X), None))
        # An offset cancels in a difference, unless it is one of probabilities.
        cancels = offset is None and self.event_ is None
        return self._new_query("effect", np.column_stack(columns), 0.0 if cancels else offset), index

    def _average_trace(self) -> dict[str, Array]:
        return {"average_effect": self._effect_trace(np.flatnonzero(self._counted_rows()))}

    def _monitored(self, rows: Array) -> dict[str, Array]:
        return {**super()._monitored(rows), "the average effect": self._effect_trace(rows)}

    def _effect_trace(self, rows: Array) -> Array:
        return self._fitted.average(self._training_query("effect", rows), 0.95, self._weights[rows])[0]
