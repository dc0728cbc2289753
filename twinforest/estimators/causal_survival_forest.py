"""`CausalSurvivalForest`."""

import math
from dataclasses import field
from typing import Any, Self

import numpy as np

from twinforest.core import settings
from twinforest.core.data import (
    check_causal_data,
    check_sample,
    check_survival,
)
from twinforest.core.departures import Departure
from twinforest.core.fits import ForestFit
from twinforest.core.forest import tasks
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_grid
from twinforest.estimators.shared import (
    arm_scores,
    balance,
    explaining,
    forest,
    heterogeneity,
    policies,
    reports,
    scores,
)
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.growing import grow


@estimator
class CausalSurvivalForest(forest.Forest):
    """A forest for treatment effects on censored times, as `grf::causal_survival_forest` (Cui et al. 2023).

    Parameters
    ----------
    horizon : float
        The time up to which survival counts. It must be given. grf's `horizon`.
    target : {"RMST", "survival_probability"}
        Whether the effect is on mean survival up to the horizon, or on the probability of passing it. grf's `target`.
    failure_times : list of float
        The rising grid of the survival curves behind the fit. By default it has the observed times. grf's
        `failure.times`.
    tune_parameters : "none", "all" or list of names
        As in grf, this tunes only the forest that estimates `w_hat`. grf's `tune.parameters`.

    Examples
    --------
    $data
    >>> times, events = (y - y.min()).round(1), X[:, 1] < 0.9
    >>> forest = twinforest.CausalSurvivalForest(num_trees=200, seed=1, horizon=4).fit(X, times, w, events)
    >>> forest.predict(X[:3]).shape
    (3,)
    """

    _stored_as = "causal_survival_forest"

    horizon: float | None = None
    target: str = "RMST"
    failure_times: Any = None
    fast_logrank: bool = False
    num_trees: int = 2000
    equalize_cluster_weights: bool = False
    sample_fraction: float = 0.5
    mtry: int | None = None
    min_node_size: int = 5
    honesty: bool = True
    honesty_fraction: float = 0.5
    honesty_prune_leaves: bool = True
    alpha: float = 0.05
    imbalance_penalty: float = 0.0
    stabilize_splits: bool = True
    ci_group_size: int = 2
    tune_parameters: Any = "none"
    compute_oob_predictions: bool = True
    num_threads: int | None = None
    seed: Any = None
    legacy_seed_threads: int | None = None
    match_r: bool = False

    y_hat_: Array = field(init=False)
    w_hat_: Array = field(init=False)
    treated_: Any = field(init=False)

    @documented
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
        """Correct the times for censoring, and grow the forest.

        Parameters
        ----------
        y : vector
            The time of the event, or of censoring. grf's `Y`.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> times, events = (y - y.min()).round(1), X[:, 1] < 0.9
        >>> forest = twinforest.CausalSurvivalForest(num_trees=200, seed=1, horizon=4)
        >>> forest.fit(X, times, w, events, w_hat=0.5).y_hat_.shape
        (400,)
        """
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, d=d, w_hat=w_hat)
        times, events = check_survival(y, d, sample)
        data = check_causal_data(sample, times, w, w_hat=w_hat, treated=treated, match_r=self._follows_r())
        target = settings.one_of("target", str(self.target).replace(".", "_"), ("RMST", "survival_probability"))
        horizon = settings.number_in("horizon", self.horizon, 0, math.inf)
        grid, departures = self._check_grid(times, horizon, target)
        if not events[times <= horizon].any():
            raise ValueError(f"No event comes before horizon={horizon:g}, so there is no effect to estimate. Raise it.")
        treatment, stabilize = data.treatment, settings.flag("stabilize_splits", self.stabilize_splits)
        fast = settings.flag("fast_logrank", self.fast_logrank)
        task = tasks.CausalSurvival(times, treatment.values, events, data.w_hat, horizon, target, grid, stabilize, fast)
        departures += treatment.departures
        return self._keep(grow(self, sample, task, client, departures, treated=treatment.treated))

    predict = forest.predict
    estimate = forest.estimate
    get_scores = scores.get_scores
    average_treatment_effect = scores.average_treatment_effect
    best_linear_projection = scores.best_linear_projection
    rank_average_treatment_effect = scores.rank_average_treatment_effect
    double_robust_scores = arm_scores.double_robust_scores
    conditional_means = arm_scores.conditional_means
    test_heterogeneity = heterogeneity.test_heterogeneity
    group_effects = heterogeneity.group_effects
    shap_values = explaining.shap_values
    covariate_balance = balance.covariate_balance
    learn_policy = policies.learn_policy
    report = reports.report
    _scored = scores.scored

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

    def _keep(self, fit: ForestFit) -> Self:
        self.treated_ = fit.treated
        return super()._keep(fit)
