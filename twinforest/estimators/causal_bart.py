"""`CausalBart`."""

import functools
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.cross_fitting import (
    NUM_FOLDS,
    CrossFitting,
    doubly_robust_average,
    join_folds,
    without_confounding,
)
from twinforest.core.bart.data import BartData, check_response
from twinforest.core.bart.engine import Query
from twinforest.core.bart.options import Chi
from twinforest.core.data import Sample, check_sample, check_two_arms
from twinforest.core.fits import BartFit, CausalBartFit
from twinforest.core.forest.averages import require_both_arms
from twinforest.core.propensities import check_propensities, refuse_certain_arms, warn_of_poor_overlap
from twinforest.core.results import INTERVAL_COLUMNS, Average, AverageEffect
from twinforest.core.subsets import select_rows
from twinforest.core.treatment import rows_in_target
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.bart import Bart
from twinforest.estimators.shared.bart import BaseBart
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator

# The first three describe the main fit's columns, or the sigma of its rows.
_FOR_THE_PROPENSITY = {"sigest": None, "split_probs": None, "n_cuts": 100, "k": 2.0}


@estimator
class CausalBart(BaseBart[CausalBartFit]):
    """BART for the effect of a treatment with two arms (Hill 2011).

    It is `Bart` on the covariates, any propensity, and last the treatment. In each draw a row's effect is
    f(x, 1) - f(x, 0), which for a binary outcome is a difference in probability.

    Parameters
    ----------
    propensity : bool
        Estimate the propensity by probit BART, and use it as a covariate.

    Attributes
    ----------
    w_hat_ : array or None
        Each training row's propensity, if it was supplied or estimated.

    Examples
    --------
    $causal_bart
    >>> fit.estimate(X[:2]).round(2)
       estimate  std_error  lower  upper
    0      3.49       0.31   2.90   4.11
    1      3.27       0.31   2.63   3.82
    """

    _stored_as = "causal_bart"
    _propensity_class: ClassVar[type[Bart]] = Bart

    propensity: bool = True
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

    w_hat_: Array | None = field(init=False)
    treated_: Any = field(init=False)

    @documented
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
        """Estimate the propensity if need be, and sample the posterior.

        Parameters
        ----------
        sample_weight : vector
            Sampling weights, whose scale does not matter.
        w_hat : number or vector
            The known propensity, to use as a covariate in place of an estimate.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        $data
        >>> twinforest.CausalBart(n_trees=20, n_chains=2, seed=1).fit(X, y, w, w_hat=0.5).sigma_.shape
        (2, 500)
        """
        sample = check_sample(X, sample_weight, y=y, w=w, w_hat=w_hat, offset=offset)
        self._check_complete(sample.X, sample)
        response = check_response(y, sample, event, self._follows_r())
        treatment = check_two_arms(w, sample, treated, type(self).__name__)
        model, w, seed = None, treatment.values, settings.fresh_seed() if self.seed is None else self.seed
        if w_hat is not None:
            w_hat = check_propensities(sample.align(w_hat, "w_hat"), sample.num_rows, treatment)
        self._refuse_misleading(sample, {"y": response.values, "w": w, "w_hat": w_hat})
        if settings.flag("propensity", self.propensity) and w_hat is None:
            model = self._fit_propensity(sample, w, seed)
            w_hat = self._propensities(model, sample.X)

        added = {"(treatment)": w} if w_hat is None else {"(propensity)": w_hat, "(treatment)": w}
        columns = np.column_stack([sample.X, *added.values()]), [*sample.schema.encoded_names, *added]
        weights = None if sample.weights is None else _sampling_weights(sample)
        main, options = self._sample_posterior(sample, columns, response, weights, offset, seed)
        first = model or main  # A stream repeats the fit from where its first part began.
        plan = CrossFitting.plan(response.values, options, first.seed)
        whole = {"seed": first.seed, "departures": tuple(sorted({*main.departures, *first.departures}))}
        fields = {**vars(main), **whole, "treated": treatment.treated}
        self._keep(CausalBartFit(**fields, w_hat=w_hat, propensity_model=model, cross_fitting=plan))

        self._warn_if_not_mixed()
        rows = main.has_weight
        warn_of_poor_overlap(
            plan.rough_propensities(self._engine(), self._covariates()[rows], w[rows]) if w_hat is None else w_hat[rows]
        )
        return self

    @documented
    def predict(self, X: Table | None = None, *, w_hat: Vector | None = None, offset: Vector | None = None) -> Array:
        """Give the posterior mean effects for the rows of X, or for the training rows.

        Parameters
        ----------
        w_hat : number or vector
            The new rows' propensities, which are needed if the fit was given one for each row.

        Returns
        -------
        array
            One effect for each row.

        Examples
        --------
        $causal_bart
        >>> fit.predict(X[:3]).round(2).tolist()
        [3.49, 3.27, 3.68]
        """
        return self._fitted.posterior.means(self._effect_query(X, w_hat, offset)[0])

    @documented
    def estimate(
        self, X: Table | None = None, level: float = 0.95, *, w_hat: Vector | None = None, offset: Vector | None = None
    ) -> pd.DataFrame:
        """Give each row's effect, with its posterior standard deviation and credible interval.

        Parameters
        ----------
        w_hat : number or vector
            As in `predict`.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `lower` and `upper`, on the index of X.

        Examples
        --------
        $causal_bart
        >>> fit.estimate(X[:1], level=0.8).round(1)
           estimate  std_error  lower  upper
        0       3.5        0.3    3.1    3.9
        """
        query, index = self._effect_query(X, w_hat, offset)
        summaries = self._fitted.posterior.summaries(query, settings.confidence_level(level), False)
        return pd.DataFrame(summaries, index, INTERVAL_COLUMNS)

    @documented
    def draws(self, X: Table | None = None, *, w_hat: Vector | None = None, offset: Vector | None = None) -> Array:
        """Give every draw of the effects for the rows of X, or for the training rows.

        Parameters
        ----------
        w_hat : number or vector
            As in `predict`.

        Returns
        -------
        array
            Chains × draws × rows.

        Examples
        --------
        $causal_bart
        >>> fit.draws(X[:3]).shape
        (2, 500, 3)
        """
        return self._draws(self._effect_query(X, w_hat, offset)[0])

    @documented
    def average_treatment_effect(
        self,
        target_sample: str = "all",
        *,
        method: str | None = None,
        subset: Vector | None = None,
        level: float = 0.95,
    ) -> AverageEffect:
        """Give the average effect, with the fit's sampling weights.

        Parameters
        ----------
        target_sample : {"all", "treated", "control"}
            Whose effect to average.
        method : {"AIPW", "posterior"}
            "AIPW", the default, is doubly robust, and its interval is for the population's average. It rests on five
            short cross-fits, which are made when first needed. "posterior" takes the rows' mean within each draw of
            this fit, so its interval is for these rows' average, and trusts one normal noise for all of them.

        Returns
        -------
        AverageEffect
            The estimate, its standard error and its interval.

        Examples
        --------
        $causal_bart
        >>> round(fit.average_treatment_effect("treated", method="posterior").estimate, 2)
        2.64
        """
        fit, level = self._fitted, settings.confidence_level(level)
        rows = select_rows(fit.sample, subset)
        rows = rows[fit.has_weight[rows]]
        target = rows_in_target(rows, fit.w, target_sample)
        method = settings.average_method(method, "posterior", has_outcome=fit.cross_fitting is not None)
        details = {"target_sample": target_sample, "method": method, "treated": fit.treated, "event": fit.event}
        if method == "AIPW":
            return AverageEffect.of(self._cross_fitted_average(rows, target_sample), level, fit.departures, **details)
        estimate, spread, lower, upper = self._posterior_average(target, level)[1].tolist()
        return AverageEffect(estimate, spread, lower, upper, level, departures=fit.departures, **details)

    def _keep(self, fit: CausalBartFit) -> Self:
        self.w_hat_, self.treated_ = None if fit.w_hat is None else fit.w_hat.copy(), fit.treated
        return super()._keep(fit)

    def _fit_propensity(self, sample: Sample, w: Array, seed: Any) -> BartFit:
        model = self._propensity_class()
        shared = {name: getattr(self, name) for name in model.get_params(deep=False)}
        rows = slice(None) if sample.weights is None else sample.weights > 0
        return model.set_params(**{**shared, **_FOR_THE_PROPENSITY, "seed": seed}).fit(sample.X[rows], w[rows])._fitted

    def _propensities(self, model: BartFit, X: Array) -> Array:
        return model.posterior.means(model.query("mean", X, None, self._threads))

    def _covariates(self) -> Array:
        """Those that the sampler sees. If all are constant, and so were dropped, the first stands for them."""
        kept = self._fitted.matrix.kept[: self._sample.X.shape[1]]
        return self._sample.X[:, kept if kept.any() else [0]]

    def _cross_fitted_average(self, rows: Array, target_sample: str) -> Average:
        fit, weights = self._fitted, _sampling_weights(self._sample)
        plan, w, supplied = fit.cross_fitting, fit.w, fit.w_hat if fit.propensity_model is None else None
        assert plan is not None
        require_both_arms(w[rows])
        if supplied is not None:
            refuse_certain_arms(supplied[rows], target_sample, 'Use method="posterior", or')
        if plan.held_out is None:
            offset, engine = np.broadcast_to(fit.matrix.offset, len(w)), self._engine()
            given_weights = None if fit.sample.weights is None else weights
            data = BartData(self._covariates(), plan.y, given_weights, offset, fit.event is not None)
            work = functools.partial(plan.predict_fold, engine, data, w, supplied, plan.folds(w, fit.has_weight))
            found = join_folds(engine.for_each_fold(work, range(NUM_FOLDS), self._threads), len(w))
            estimated = [] if fit.match_r else ["y", "w"] if supplied is None else ["y"]
            plan.held_out = without_confounding(found, data, w, estimated)
        estimate, std_error = doubly_robust_average(plan.held_out, plan.y, w, weights, rows, target_sample)
        return Average(estimate, std_error, plan.held_out.departures)

    def _effect_query(self, table: Table | None, w_hat: Vector | None, offset: Vector | None) -> tuple[Query, pd.Index]:
        fit, (X, index) = self._fitted, self._encode(table)
        w_hat, offset = self._aligned(w_hat, "w_hat", table), self._aligned(offset, "offset", table)
        if w_hat is not None and (X is None or fit.w_hat is None):
            raise ValueError("w_hat has a use only for new rows, after a fit with a propensity. Leave it out.")
        if X is None:
            return fit.query("effect", None, offset, self._threads), index
        columns = [X, np.zeros(len(X))]
        if fit.w_hat is not None:
            if w_hat is None and fit.propensity_model is None and np.ptp(fit.w_hat):
                raise ValueError("The fit was given w_hat, so new rows need their propensities. Pass w_hat=.")
            if w_hat is None:
                w_hat = fit.w_hat[0] if fit.propensity_model is None else self._propensities(fit.propensity_model, X)
            columns.insert(1, check_propensities(w_hat, len(X), None))
        # An offset cancels in a difference, unless it is one of probabilities.
        cancels = offset is None and fit.event is None
        return fit.query("effect", np.column_stack(columns), 0.0 if cancels else offset, self._threads), index

    def _posterior_average(self, rows: Array, level: float = 0.95) -> tuple[Array, Array]:
        query = self._fitted.training_query("effect", rows, self._threads)
        return self._fitted.posterior.average(query, level, _sampling_weights(self._sample)[rows])

    def _average_trace(self) -> dict[str, Array]:
        return {"average_effect": self._posterior_average(np.flatnonzero(self._fitted.has_weight))[0]}

    def _monitored(self, rows: Array) -> dict[str, Array]:
        return {**super()._monitored(rows), "the average effect": self._posterior_average(rows)[0]}


def _sampling_weights(sample: Sample) -> Array:
    """They have no scale of their own, so they get the mean 1."""
    if sample.weights is None:
        return np.ones(sample.num_rows)
    relative = sample.weights / sample.weights.max()
    return relative / relative[sample.weights > 0].mean()
