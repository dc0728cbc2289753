"""`BayesianCausalForest`."""

from dataclasses import field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart import mixing
from twinforest.core.bart.clustering import independent_rows
from twinforest.core.bart.cross_fitting import CrossFitting, own_seed
from twinforest.core.bart.data import Response
from twinforest.core.bart.given import Given, read_given
from twinforest.core.bart.setup import Columns, Problem, lay_out
from twinforest.core.bcf.options import BcfOptions, check_options, roles_of
from twinforest.core.bcf.weights import are_informative, likelihood_powers
from twinforest.core.fits import PROPENSITY, TREATMENT, BcfFit, SampledFit
from twinforest.core.propensities import warn_of_poor_overlap
from twinforest.core.results import AverageEffect
from twinforest.core.streams import RStream
from twinforest.core.subsets import select_rows
from twinforest.core.treatment import rows_in_target
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared import (
    balance,
    explaining,
    heterogeneity,
    policies,
    reports,
    sampled_effects,
    seed_spread,
)
from twinforest.estimators.shared.bart_treatment import propensities
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.sampled import Sampled, spaced_rows
from twinforest.estimators.shared.sampled_effects import (
    check_arms,
    cross_fitted_average,
    effect_query,
    posterior_average,
    posterior_effect,
    sampling_weights,
)
from twinforest.native.bcf.fitting import sample_posterior
from twinforest.native.bcf.folds import SoftLearners
from twinforest.native.bcf.posterior import SoftPosterior

_PROPENSITY_SWEEPS = 600
_ROWS_FOR_MIXING, _ROWS_FOR_IMPORTANCE = 25, 512


@estimator
class BayesianCausalForest(Sampled[BcfFit]):
    """The Bayesian causal forest (Hahn, Murray & Carvalho 2020), with soft trees, sparse splits and unequal noise.

    One forest models the outcome, and another the effect. For a binary outcome the model is
    probit, and the effect is a difference in probability. It has no twin in R.

    Parameters
    ----------
    n_prognostic_trees : int
        The most trees for the outcome. The sampler decides how many of them to use.
    n_effect_trees : int
        The most trees for the effect.
    heteroskedastic : bool
        Let the noise's variance depend on the covariates and the arm.
    likelihood_power : float
        A continuous outcome's likelihood is raised to this power. Below 1, the trees follow noise less readily, and
        intervals are wider, which allows for the model's being only an approximation.
    n_burn : int
        The number of sweeps that each chain discards.
    n_samples : int
        The number of sweeps after those.
    n_thin : int
        One in so many of them is kept.
    n_chains : int
        The number of chains.
    n_threads : int
        By default all cores. It never changes a result.
    seed : int or RRandom
        By default a fresh one is drawn.

    Attributes
    ----------
    sigma_ : array of chains × draws
        The root of the noise's mean variance. It is 1 for a binary outcome.
    w_hat_ : array
        Each training row's propensity.
    weighs_rows_ : bool
        Whether the sampling weights went with the outcome, so that the trees were fitted with them too.

    Examples
    --------
    $bcf
    >>> effects = fit.estimate(X)
    >>> list(effects), round(effects["estimate"].mean().item())
    (['estimate', 'std_error', 'lower', 'upper'], 3)
    """

    _stored_as = "bayesian_causal_forest"

    n_prognostic_trees: int = 30
    n_effect_trees: int = 20
    heteroskedastic: bool = True
    likelihood_power: float = 0.75
    n_burn: int = 200
    n_samples: int = 300
    n_thin: int = 2
    n_chains: int = 4
    n_threads: int | None = None
    seed: Any = None

    w_hat_: Array = field(init=False)
    treated_: Any = field(init=False)
    weighs_rows_: bool = field(init=False)

    predict = sampled_effects.predict
    estimate = sampled_effects.estimate
    draws = sampled_effects.draws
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
        """Estimate the propensity unless it is given, and sample the posterior.

        Parameters
        ----------
        $formula
        clusters : vector
            Each row's cluster, which gets an intercept and an effect of its own.
        sample_weight : vector
            Sampling weights, whose scale does not matter.
        w_hat : number or vector
            The known propensity, such as 0.5 in an experiment.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        $data
        >>> twinforest.BayesianCausalForest(n_chains=2, seed=1).fit(X, y, w, w_hat=0.5).sigma_.shape
        (2, 150)
        """
        others = {"w": w, "w_hat": w_hat, "clusters": clusters, "sample_weight": sample_weight, "offset": offset}
        return self._fit_given(read_given(X, y, False, **others), treated, event)

    def _fit_given(self, given: Given, treated: Any, event: Any) -> Self:
        options, threads = check_options(self._settings()), self._threads
        response, treatment, w_hat, offset = check_arms(self, given, treated, event)
        sample, w, weights = given.sample, treatment.values, sampling_weights(given.sample)
        seed = settings.forest_seed(self.seed) if isinstance(self.seed, RStream) else settings.r_seed(self.seed)
        propensity_model = None
        if w_hat is None:
            propensity_model = _fit_treatment(given, w, weights > 0, options, own_seed(seed) - 1)
            w_hat = propensities(propensity_model, sample.X, None, threads)

        names = [*sample.schema.encoded_names, PROPENSITY, TREATMENT]
        columns = Columns(np.column_stack([sample.X, w_hat, w]), names, False)
        data, matrix = lay_out(Problem(columns, response, None, offset, sample.clusters, weights > 0))
        roles = roles_of(matrix.layout, sample.schema)
        # Known propensities leave nothing for the clusters to confound.
        sampled = partial(
            sample_posterior,
            roles=roles,
            options=options,
            seed=seed,
            num_threads=threads,
            adjusts_for_shares=propensity_model is not None,
        )
        fit = BcfFit(
            **_described(given, seed),
            matrix=matrix,
            posterior=sampled(data),
            event=response.event,
            treated=treatment.treated,
            w_hat=w_hat,
            propensity_model=propensity_model,
            cross_fitting=CrossFitting(response.values, own_seed(seed)),
            options=options,
            weighs_rows=False,
        )
        if np.ptp(weights := weights[fit.used]):
            residuals = data.y - fit.posterior.means(fit.training_query("mean", fit.used, threads))
            if are_informative(weights, residuals / np.abs(residuals).max(), w[fit.used]):
                posterior = sampled(replace(data, weights=likelihood_powers(weights)))
                fit = replace(fit, posterior=posterior, weighs_rows=True)
        self._keep(fit)._warn_if_not_mixed(fit)
        warn_of_poor_overlap(w_hat[fit.has_weight])
        return self

    @documented
    def average_treatment_effect(
        self, target_sample: str = "all", *, method: str = "AIPW", subset: Vector | None = None, level: float = 0.95
    ) -> AverageEffect:
        """Give the average effect, with the fit's sampling weights.

        Parameters
        ----------
        target_sample : {"all", "treated", "control"}
            Whose effect to average.
        method : {"AIPW", "posterior"}
            "AIPW" is doubly robust, and its interval is for the population's average. It rests on five short
            cross-fits, which are made when first needed. "posterior" takes the rows' mean within each draw of this
            fit, so its interval is for these rows' average, and trusts the model.

        Returns
        -------
        AverageEffect
            The estimate, its standard error and its interval.

        Examples
        --------
        $bcf
        >>> round(fit.average_treatment_effect().estimate, 1)
        2.7
        """
        fit, level = self._fitted, settings.confidence_level(level)
        rows = select_rows(fit.sample, subset)
        rows = rows[fit.has_weight[rows]]
        target = rows_in_target(rows, fit.w, target_sample)
        if settings.one_of("method", method, ("AIPW", "posterior")) == "posterior":
            return posterior_effect(fit, target, target_sample, level, self._threads)
        average = cross_fitted_average(fit, self._learners(), rows, target_sample, self._threads)
        details = {"target_sample": target_sample, "method": method, "treated": fit.treated, "event": fit.event}
        return AverageEffect.of(average, level, (), **details)

    @documented
    def variable_importance(self) -> pd.Series:
        """Give each covariate's share in the variation of the estimated effects.

        It is how much the estimates for some training rows change, in mean square, when the covariate is shuffled.

        Returns
        -------
        Series
            The share of each encoded column. A category's columns divide its share evenly.

        Examples
        --------
        $bcf
        >>> sorted(fit.variable_importance().nlargest(2).index)
        ['x0', 'x1']
        """
        fit, schema, rng = self._fitted, self._sample.schema, np.random.default_rng(0)
        rows = rng.permutation(np.flatnonzero(fit.has_weight))[:_ROWS_FOR_IMPORTANCE]
        query = fit.training_query("effect", rows, self._threads)
        effects, order = fit.posterior.means(query), rng.permutation(len(query.X))
        covariates, changes = roles_of(fit.matrix.layout, schema).covariates, []
        for number, column in enumerate(schema.columns):
            shuffled = replace(query, X=np.where(covariates == number, query.X[order], query.X))
            change = np.mean((fit.posterior.means(shuffled) - effects) ** 2)
            changes += [change / len(column.encoded_names) for _ in column.encoded_names]
        return pd.Series(np.divide(changes, sum(changes) or 1), index=schema.encoded_names, name="importance")

    @documented
    def effect_diagnostics(
        self,
        X: Table | None = None,
        *,
        w_hat: Vector | None = None,
        clusters: Vector | None = None,
        offset: Vector | None = None,
    ) -> pd.DataFrame:
        """Judge how well the chains have mixed for each row's effect. It takes about a millisecond a row.

        Parameters
        ----------
        w_hat : number or vector
            As in `predict`.
        clusters : vector, or the name of a column of X
            As in `predict`.

        Returns
        -------
        DataFrame
            Rank-normalised `rhat`, `ess_bulk` and `ess_tail`, on the index of X.

        Examples
        --------
        $bcf
        >>> fit.effect_diagnostics(X[:2])["rhat"].round(0).tolist()
        [1.0, 1.0]
        """
        query, index = effect_query(self, X, w_hat, clusters, offset)
        return self._diagnosed(list(np.moveaxis(self._draws(query), 2, 0)), index)

    def _keep(self, fit: BcfFit) -> Self:
        self.w_hat_, self.treated_, self.weighs_rows_ = np.array(fit.w_hat), fit.treated, fit.weighs_rows
        return super()._keep(fit)

    def _learners(self) -> SoftLearners:
        fit = self._fitted
        roles = roles_of(fit.matrix.layout, fit.sample.schema, covariates_alone=True)
        return SoftLearners(fit.options, roles, fit.weighs_rows)

    def _averaged_rows(self) -> Array:
        return self._fitted.has_weight

    def _parameters(self) -> dict[str, Array | None]:
        posterior = self._fitted.posterior
        assert isinstance(posterior, SoftPosterior)
        of_effects = None if posterior.clusters is None else posterior.spread * posterior.clusters.spreads[..., 1]
        return {"sigma": posterior.sigma, "cluster_intercept_sd": posterior.tau, "cluster_effect_sd": of_effects}

    def _summary_traces(self) -> dict[str, Array]:
        fit = self._fitted
        average = posterior_average(fit, np.flatnonzero(fit.has_weight), self._threads)[0]
        return {"average_effect": average, "effect_sd": self._some_effects(spaced_rows(fit)).std(axis=2)}

    def _monitored(self, fit: SampledFit, rows: Array) -> dict[str, Array]:
        effects = self._some_effects(rows)
        by_row = sorted(np.moveaxis(effects[..., :: -(-len(rows) // _ROWS_FOR_MIXING)], 2, 0), key=mixing.rhat)
        return {"the average effect": effects.mean(axis=2), "the median row's effect": by_row[len(by_row) // 2]}

    def _some_effects(self, rows: Array) -> Array:
        return self._fitted.posterior.draws(self._fitted.training_query("effect", rows, self._threads))


def _described(given: Given, seed: int) -> dict[str, Any]:
    """The fields of a fit that come from its arguments. There is no R to depart from."""
    own = {"sample": given.sample, "formula": given.formula, "cluster_labels": given.cluster_labels}
    return own | {"seed": seed, "departures": (), "match_r": False}


def _fit_treatment(given: Given, w: Array, counted: Array, options: BcfOptions, seed: int) -> SampledFit:
    sample = given.sample
    used = counted if sample.clusters is None else independent_rows(w, sample.clusters, counted, abs(seed))
    data, matrix = lay_out(Problem(Columns.of(sample), Response(w, 1), used=used))
    learners = SoftLearners(options, roles_of(matrix.layout, sample.schema), False)
    posterior = learners.fit_chances(data, seed, _PROPENSITY_SWEEPS)
    return SampledFit(**_described(given, seed), matrix=matrix, posterior=posterior, event=1)
