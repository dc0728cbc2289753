"""`CausalBart`."""

import copy
from dataclasses import field
from typing import Any, Self

import numpy as np

from twinforest.core import settings
from twinforest.core.bart.clustering import independent_rows
from twinforest.core.bart.given import Given, read_given
from twinforest.core.bart.options import Chi
from twinforest.core.bart.setup import Problem
from twinforest.core.bart.short_fits import BartCrossFitting, BartLearners
from twinforest.core.fits import CausalBartFit, SampledFit
from twinforest.core.propensities import warn_of_poor_overlap
from twinforest.core.streams import RStream
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared import (
    balance,
    bart_averages,
    explaining,
    heterogeneity,
    policies,
    reports,
    sampled_effects,
    seed_spread,
)
from twinforest.estimators.shared.bart import BaseBart, classic
from twinforest.estimators.shared.bart_treatment import Fitter, propensities
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.sampled_effects import check_arms, posterior_average, sampling_weights

_TREATMENT_MODELS = {"bart": True, "glm": "glm", "none": False}


@estimator
class CausalBart(BaseBart[CausalBartFit]):
    """BART for the effect of a treatment with two arms (Hill 2011).

    It is `Bart` on the covariates, any propensity, and last the treatment. In each draw a row's effect is
    f(x, 1) - f(x, 0), which for a binary outcome is a difference in probability.

    Parameters
    ----------
    propensity : bool or "glm"
        Estimate the propensity by probit BART, or by logistic regression.
    p_score_as_covariate : bool
        Give the propensity to the outcome's trees. bartCause's `p.scoreAsCovariate`.
    use_ranef : bool
        Whether clusters get random intercepts, as in `RandomEffectsBart`, or are a covariate. bartCause's `use.ranef`.
    common_sup_rule : {"none", "sd", "chisq"}
        Leave out of averages the rows that `common_support` finds unsupported. bartCause's `commonSup.rule`.
    common_sup_cut : float
        For "sd", how many standard deviations above its arm's largest a row's uncertainty may lie, by default 1. For
        "chisq", the level of the test, by default 0.05. bartCause's `commonSup.cut`.
    convention : {"plain", "bartc", "bartc on one thread"}
        Whose order of columns, seeds and treatment model to follow. `bartc` sets it.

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

    propensity: bool | str = True
    p_score_as_covariate: bool = True
    use_ranef: bool = True
    common_sup_rule: str = "none"
    common_sup_cut: float | None = None
    convention: str = "plain"
    n_trees: int = 75
    n_burn: int | None = 500
    n_samples: int | None = 500
    n_chains: int = 4
    n_thin: int | None = 1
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

    classic = classmethod(classic)
    predict = sampled_effects.predict
    estimate = sampled_effects.estimate
    draws = sampled_effects.draws
    average_treatment_effect = bart_averages.average_treatment_effect
    cluster_effects = bart_averages.cluster_effects
    common_support = bart_averages.common_support
    double_robust_scores = sampled_effects.double_robust_scores
    test_heterogeneity = heterogeneity.test_heterogeneity
    group_effects = heterogeneity.group_effects
    shap_values = explaining.shap_values
    covariate_balance = balance.covariate_balance
    learn_policy = policies.learn_policy
    report = reports.report
    seed_spread = seed_spread.of_a_fit
    _needs_w_hat = property(sampled_effects.needs_w_hat)
    _inputs, _effects_at, _refit = sampled_effects.inputs, sampled_effects.effects_at, sampled_effects.refit
    _scored, _assignment = sampled_effects.scored, sampled_effects.assignment
    _averaged_rows = bart_averages.supported_rows

    @classmethod
    def bartc(cls, *, method_trt: str = "bart", **changes: Any) -> Self:
        """Make an estimator with the defaults, the order of columns and the seeds of `bartCause::bartc`.

        It has ten chains, gives the weights and any random intercepts to both models, and allows missing outcomes.
        bartCause's own averages are those of `average_treatment_effect` with a `method`.

        Parameters
        ----------
        method_trt : {"bart", "glm", "none"}, default="bart"
            The model of the treatment. Known scores go to `fit` as `w_hat`.
        **changes
            Any settings of the class. A whole-number seed follows R on several threads. For R's draws with
            `n.threads = 1`, pass `n_threads=1` and `match_r=True`.

        Returns
        -------
        estimator
            Not yet fitted.

        Examples
        --------
        >>> import twinforest
        >>> data = twinforest.validation.design("smooth", n=400).generate(1)
        >>> fit = twinforest.CausalBart.bartc(n_trees=20, n_chains=2, seed=1).fit(data.X, data.y, data.w)
        >>> round(fit.average_treatment_effect("treated", method="pate").estimate, 1)
        2.7
        """
        is_serial = changes.get("match_r") and changes.get("n_threads") == 1
        own = {"n_chains": 10, "n_burn": None, "n_samples": None, "n_thin": None}
        propensity = _TREATMENT_MODELS[settings.one_of("method_trt", method_trt, _TREATMENT_MODELS)]
        convention = "bartc on one thread" if is_serial else "bartc"
        return cls(**{**own, "propensity": propensity, "convention": convention, **changes})

    @documented
    def fit(
        self,
        X: Table | str,
        y: Vector,
        w: Vector,
        *,
        clusters: Vector | None = None,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        w_hat: Vector | None = None,
        treated: Any = None,
        event: Any = None,
    ) -> Self:
        """Estimate the propensity if need be, and sample the posterior.

        Parameters
        ----------
        $formula
        clusters : vector
            Each row's cluster, which gets a random intercept. The default average then allows for them too.
            bartCause's `group.by`.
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
        others = {"w": w, "w_hat": w_hat, "clusters": clusters, "sample_weight": sample_weight, "offset": offset}
        return self._fit_given(
            read_given(X, y, self._follows_r(), self.convention != "plain", **others), treated, event
        )

    def _fit_given(self, given: Given, treated: Any, event: Any) -> Self:
        is_bartc = self.convention != "plain"
        response, treatment, w_hat, offset = check_arms(self, given, treated, event, allows_missing_y=is_bartc)
        sample, model, w, observed = given.sample, None, treatment.values, ~np.isnan(response.values)
        seed = self.seed if isinstance(self.seed, RStream) else settings.r_seed(self.seed)
        fitter, first_seed = Fitter(self, given, self.convention, self.use_ranef, seed), copy.deepcopy(seed)
        if w_hat is None and (self.propensity == "glm" or settings.flag("propensity", self.propensity)):
            model = fitter.fit_treatment(w, self.propensity)
            w_hat = propensities(model, fitter.covariates, sample.clusters, self._threads)
        columns = fitter.outcome_columns(
            w, w_hat if settings.flag("p_score_as_covariate", self.p_score_as_covariate) else None
        )
        weights = sample.weights if is_bartc or sample.weights is None else sampling_weights(sample)
        main, options = fitter.sample(Problem(columns, response, weights, offset, fitter.intercepts, observed))
        plan = BartCrossFitting.plan(response.values, options, first_seed)
        departures = tuple(sorted({*main.departures, *getattr(model, "departures", ())}))
        fields: dict[str, Any] = vars(main) | {
            "seed": first_seed,
            "departures": departures,
            "treated": treatment.treated,
        }
        fit = CausalBartFit(**fields, w_hat=w_hat, propensity_model=model, cross_fitting=plan, has_raw_weights=is_bartc)
        self._keep(fit)._warn_if_not_mixed(fit)
        rows = fit.has_weight
        if w_hat is None and sample.clusters is not None:
            rows = independent_rows(w, sample.clusters, rows, plan.seed)
        warn_of_poor_overlap(
            plan.rough_propensities(self._engine(), fit.covariates[rows], w[rows]) if w_hat is None else w_hat[rows]
        )
        return self

    def _keep(self, fit: CausalBartFit) -> Self:
        self.w_hat_, self.treated_ = None if fit.w_hat is None else fit.w_hat.copy(), fit.treated
        return super()._keep(fit)

    def _learners(self) -> BartLearners:
        return BartLearners(self._engine(), settings.require_outcome(self._fitted.cross_fitting).options)

    def _summary_traces(self) -> dict[str, Array]:
        fit = self._fitted
        return {"average_effect": posterior_average(fit, np.flatnonzero(fit.has_weight), self._threads)[0]}

    def _monitored(self, fit: SampledFit, rows: Array) -> dict[str, Array]:
        effect = (
            {"the average effect": posterior_average(fit, rows, self._threads)[0]}
            if isinstance(fit, CausalBartFit)
            else {}
        )
        return super()._monitored(fit, rows) | effect
