"""`CausalBart`'s average effects: ours, and those of bartCause with its rules of common support."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart import potential_outcomes, targeting
from twinforest.core.bart.potential_outcomes import PotentialOutcomes, interval_of
from twinforest.core.departures import Departure
from twinforest.core.fits import BartFit
from twinforest.core.forest.averages import require_both_arms
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.results import INTERVAL_COLUMNS, Average, AverageEffect
from twinforest.core.subsets import select_rows
from twinforest.core.treatment import rows_in_target
from twinforest.core.typing import Array, Vector
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.sampled_effects import cross_fitted_average, posterior_effect, sampling_weights

if TYPE_CHECKING:
    from twinforest.estimators.causal_bart import CausalBart

_METHODS = ("AIPW", "posterior", *potential_outcomes.METHODS, *targeting.METHODS)


@documented
def average_treatment_effect(
    self: "CausalBart",
    target_sample: str = "all",
    *,
    method: str | None = None,
    subset: Vector | None = None,
    level: float = 0.95,
    ci_style: str = "norm",
    pate_style: str = "ppd",
) -> AverageEffect:
    """Give the average effect, with the fit's sampling weights, over the rows that have common support.

    Parameters
    ----------
    target_sample : {"all", "treated", "control"}
        Whose effect to average. bartCause's `estimand`: "ate", "att" or "atc".
    method : {"AIPW", "posterior", "pate", "sate", "cate", "p.weight", "tmle"}
        "AIPW", the default, is doubly robust, and its interval is for the population's average. It rests on five
        short cross-fits, which are made when first needed. "posterior" takes the rows' mean within each draw of
        this fit, so its interval is for these rows' average, and trusts one normal noise for all of them. The next
        three are the targets of bartCause's `summary`, and the last two its `method.rsp`.
    ci_style : {"norm", "quant", "hpd"}
        For "pate", "sate" and "cate": a normal interval, or from simulated draws the central or the shortest one.
    pate_style : {"ppd", "var.exp"}
        Whether "pate" adds the noise of new outcomes, or the variance of the effects among the rows.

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
    rows = select_rows(self._sample, subset)
    return _average(self, rows[supported_rows(self)[rows]], target_sample, method, level, ci_style, pate_style)


@documented
def cluster_effects(
    self: "CausalBart", target_sample: str = "all", *, method: str = "pate", level: float = 0.95
) -> pd.DataFrame:
    """Give the average effect within each cluster, as bartCause's `group.effects` does.

    Parameters
    ----------
    target_sample : {"all", "treated", "control"}
        Whose effect to average.
    method : {"pate", "sate", "cate", "posterior"}
        As in `average_treatment_effect`, which gives the total. The effect varies with the covariates, and with the
        cluster itself only under `use_ranef=False`.

    Returns
    -------
    DataFrame
        `estimate`, `std_error`, `lower`, `upper` and `n`, the number of rows behind them. They are NaN if it is 0.

    Examples
    --------
    $data
    >>> fit = twinforest.CausalBart(n_trees=20, n_chains=2, seed=1).fit(X, y, w, clusters=list("abcdefghij") * 40)
    >>> fit.cluster_effects().loc["a", "n"].item()
    40
    """
    fit, method = self._fitted, settings.one_of("method", method, (*potential_outcomes.METHODS, "posterior"))
    if fit.sample.clusters is None or fit.cluster_labels is None:
        raise ValueError("The fit had no clusters. For any other group, pass subset= to average_treatment_effect.")
    target, found = rows_in_target(np.flatnonzero(supported_rows(self)), fit.w, target_sample), []
    for cluster in range(len(fit.cluster_labels)):
        rows = target[fit.sample.clusters[target] == cluster]
        average = _average(self, rows, target_sample, method, level, "norm", "ppd") if len(rows) else None
        found.append([*(getattr(average, name, np.nan) for name in INTERVAL_COLUMNS), len(rows)])
    return pd.DataFrame(found, fit.cluster_labels, [*INTERVAL_COLUMNS, "n"])


@documented
def common_support(self: "CausalBart", rule: str | None = None, cut: float | None = None) -> pd.DataFrame:
    """Judge for each training row whether the data tell what it would have had in the other arm (Hill & Su 2013).

    Parameters
    ----------
    rule : {"sd", "chisq"}
        By default the estimator's `common_sup_rule`, or "sd" if it has none.
    cut : float
        By default the estimator's `common_sup_cut` for its own rule, and else the rule's usual one.

    Returns
    -------
    DataFrame
        `sd_observed` and `sd_counterfactual`, the posterior standard deviations of the expected outcome in the row's
        own arm and in the other; the `limit` on the second; and whether the row is `supported`.

    Examples
    --------
    $causal_bart
    >>> fit.common_support()["supported"].mean().round(1).item()
    1.0
    """
    fit, own = self._fitted, "sd" if self.common_sup_rule == "none" else self.common_sup_rule
    rule = own if rule is None else rule
    cut = self.common_sup_cut if cut is None and rule == own else cut
    support = _outcomes(self, np.arange(fit.sample.num_rows)).support(rule, cut, fit.has_weight)
    return pd.DataFrame(support._asdict(), fit.sample.index).assign(
        supported=support.sd_counterfactual <= support.limit
    )


def supported_rows(model: "CausalBart") -> Array:
    """The mask of the rows that averages use."""
    if settings.one_of("common_sup_rule", model.common_sup_rule, ("none", "sd", "chisq")) == "none":
        return model._fitted.has_weight
    return model._fitted.has_weight & common_support(model)["supported"].to_numpy()


def _average(
    model: "CausalBart", rows: Array, target_sample: str, method: Any, level: float, ci_style: str, pate_style: str
) -> AverageEffect:
    fit, level = model._fitted, settings.confidence_level(level)
    target = rows_in_target(rows, fit.w, target_sample)
    method = settings.average_method(method, _METHODS[1:], has_outcome=fit.cross_fitting is not None)
    if (
        settings.one_of("ci_style", ci_style, ("norm", "quant", "hpd")) != "norm"
        and method not in potential_outcomes.METHODS
    ):
        raise ValueError(f'ci_style={ci_style!r} is for the methods "pate", "sate" and "cate", not for {method!r}.')
    if settings.one_of("pate_style", pate_style, ("ppd", "var.exp")) != "ppd" and (method, ci_style) != (
        "pate",
        "norm",
    ):
        raise ValueError('pate_style="var.exp" needs method="pate" and ci_style="norm".')
    details = {"target_sample": target_sample, "method": method, "treated": fit.treated, "event": fit.event}
    if method == "posterior":
        return posterior_effect(fit, target, target_sample, level, model._threads)
    if method in potential_outcomes.METHODS:
        average, draws = _of_outcomes(model, target, method, ci_style != "norm", pate_style == "var.exp")
        effect = AverageEffect.of(average, level, fit.departures, **details)
        limits = (effect.lower, effect.upper) if ci_style == "norm" else interval_of(draws, level, ci_style)
        return replace(effect, lower=limits[0], upper=limits[1])
    if method == "AIPW":
        average = cross_fitted_average(fit, model._learners(), rows, target_sample, model._threads)
    else:
        average = _targeted(model, rows, target_sample, method)
    return AverageEffect.of(average, level, fit.departures, **details)


def _outcomes(model: "CausalBart", rows: Array) -> PotentialOutcomes:
    fit = model._fitted
    y = np.full(len(rows), np.nan) if fit.cross_fitting is None else fit.cross_fitting.y[rows]
    return PotentialOutcomes(fit.posterior, fit.training_query("mean", rows, model._threads), y, fit.event is not None)


def _of_outcomes(
    model: "CausalBart", target: Array, method: str, simulates: bool, spread_of_effects: bool
) -> tuple[Average, Array]:
    """The average, and the draws for its interval."""
    fit, noise = model._fitted, model._fitted.posterior.sigma
    weights, departs = sampling_weights(fit.sample)[target], False
    if fit.sample.weights is not None and not fit.match_r:
        # bartCause hands the weights to the sampler as they are, so that sigma is that of a row of weight 1.
        scale = fit.sample.weights[fit.has_weight].mean() if fit.has_raw_weights and fit.event is None else 1.0
        noise, departs = noise / np.sqrt(scale), np.ptp(weights) > 0 if method == "cate" else not np.isclose(scale, 1)
    shares = np.full(len(target), 1 / len(target)) if method == "cate" and fit.match_r else weights / weights.sum()
    if noise.size < 2 or (spread_of_effects and len(target) < 2):
        raise ValueError(f"A standard error needs two draws, and a spread two rows, not {counted(len(target))}.")
    draws, added = _outcomes(model, target).average(method, shares, noise, spread_of_effects)
    average = Average(draws.mean(), np.sqrt(draws.var(ddof=1) + added), (Departure.POSTERIOR_WEIGHTS,) * bool(departs))
    if simulates and method != "cate":
        everyone, all_shares = np.arange(fit.sample.num_rows), np.bincount(target, shares, fit.sample.num_rows)
        draws = _outcomes(model, everyone).simulated_average(
            method, all_shares, noise, model._engine(), model._stream(None)
        )
    return average, draws


def _targeted(model: "CausalBart", rows: Array, target_sample: str, method: str) -> Average:
    fit, outcomes = model._fitted, _outcomes(model, rows)
    assert fit.cross_fitting is not None
    if fit.w_hat is None:
        raise ValueError(f"method={method!r} needs propensities. Fit with a treatment model, or with w_hat=.")
    if fit.sample.weights is not None or np.isnan(outcomes.y).any():
        raise ValueError(f'method={method!r} allows neither weights nor missing outcomes. Use method="AIPW".')
    require_both_arms(outcomes.w)
    shape = fit.posterior.sigma.size, len(rows)
    require_memory(32 * shape[0] * shape[1], f"method={method!r}", 'Lower n_samples, or use method="AIPW".')
    means, scores = np.empty((2, *shape)), np.broadcast_to(fit.w_hat[rows], shape)
    for arm in (0, 1):
        means[arm] = fit.posterior.draws(outcomes.query.in_arm(arm)).reshape(shape)
    if isinstance(of_arms := fit.propensity_model, BartFit):
        scores = of_arms.posterior.draws(of_arms.training_query("mean", rows, model._threads)).reshape(shape)
    limits = np.array([np.nanmin(fit.cross_fitting.y), np.nanmax(fit.cross_fitting.y)])
    return targeting.targeted_average(method, means, scores, outcomes.y, outcomes.w, target_sample, limits, fit.match_r)
