"""`MultiArmCausalForest`."""

from dataclasses import field
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import (
    check_classes,
    check_fitted_matrix,
    check_outcomes,
    check_sample,
)
from twinforest.core.fits import ForestFit
from twinforest.core.forest import tasks
from twinforest.core.forest.averages import AverageRequest, ScoreRequest, require_two_units
from twinforest.core.messages import counted
from twinforest.core.propensities import refuse_certain_arms, warn_of_poor_overlap
from twinforest.core.results import Estimates
from twinforest.core.subsets import select_rows
from twinforest.core.tables import as_frame, has_names
from twinforest.core.typing import Array, Table, Vector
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
from twinforest.estimators.shared.coefficients import by_row, coefficient_labels, is_named
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.growing import grow, out_of_bag_estimates, required, shaped

# Rounding to two decimals moves a probability by up to 0.005, and adding them up by a last bit more.
_ROUNDING = 0.005 + 1e-12


@estimator
class MultiArmCausalForest(forest.Forest):
    """A forest for the effects of several arms against a reference, as `grf::multi_arm_causal_forest`.

    Attributes
    ----------
    arms_ : list
        The arms, with the reference first, in the order of the columns of `w_hat_`.

    Examples
    --------
    $data
    >>> arms = [("none", "low", "high")[row % 3] for row in range(400)]
    >>> forest = twinforest.MultiArmCausalForest(num_trees=200, seed=1).fit(X, y, arms, reference="none")
    >>> forest.columns_
    ['high - none', 'low - none']
    """

    _stored_as = "multi_arm_causal_forest"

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
    compute_oob_predictions: bool = True
    num_threads: int | None = None
    seed: Any = None
    legacy_seed_threads: int | None = None
    match_r: bool = False

    y_hat_: Array = field(init=False)
    w_hat_: Array = field(init=False)
    arms_: list[Any] = field(init=False)
    columns_: list[str] = field(init=False)

    @documented
    def fit(
        self,
        X: Table,
        y: Table,
        w: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        y_hat: Table | None = None,
        w_hat: Table | None = None,
        reference: Any = None,
        client: Any = None,
    ) -> Self:
        """Estimate the nuisances that are not supplied, and grow the forest.

        Parameters
        ----------
        y : vector, or table of rows × outcomes
            The outcomes. grf's `Y`.
        w : vector
            Each row's arm, as a number, text or a category. grf's `W`.
        y_hat : number, vector or table
            The outcomes' means given X: one number, one for each outcome, or a row of them for each row. By default a
            forest estimates them. grf's `Y.hat`.
        w_hat : vector or table
            The arms' probabilities: one for each arm, or a row of them for each row. By default a probability forest
            estimates them. grf's `W.hat`.
        reference : value of w
            The arm against which the others are compared, by default the first in order.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> arms = [("none", "low", "high")[row % 3] for row in range(400)]
        >>> forest = twinforest.MultiArmCausalForest(num_trees=200, seed=1).fit(X, y, arms)
        >>> forest.arms_
        ['high', 'low', 'none']
        """
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, **by_row(y_hat=y_hat, w_hat=w_hat))
        outcomes, names = check_outcomes(y, sample)
        codes, arms = check_classes(w, "w", sample, first=reference, fewest=2)
        names_arms = has_names(w_hat) and (is_named(w_hat) or set(as_frame(w_hat, "w_hat").columns) == set(arms))
        if reference is not None and w_hat is not None and not names_arms:
            raise ValueError(
                "With reference=, give w_hat as a data frame whose columns are the arms, so that none is mistaken."
            )
        w_hat = check_fitted_matrix(w_hat, "w_hat", sample, arms, named=True)
        if w_hat is not None:
            _check_probabilities(w_hat, self._follows_r())
        y_hat = check_fitted_matrix(y_hat, "y_hat", sample, names, is_named(y))
        task = tasks.MultiArm(outcomes, codes, y_hat, w_hat, settings.flag("stabilize_splits", self.stabilize_splits))
        labels = coefficient_labels([f"{arm} - {arms[0]}" for arm in arms[1:]], names)
        return self._keep(grow(self, sample, task, client, labels=labels, levels=arms))

    @documented
    def get_scores(self, *, subset: Vector | None = None) -> Array:
        """Give the doubly robust scores, whose means estimate the average effects, as `grf::get_scores` does.

        Returns
        -------
        array
            Rows × `columns_`.

        Examples
        --------
        $data
        >>> arms = [("none", "low", "high")[row % 3] for row in range(400)]
        >>> forest = twinforest.MultiArmCausalForest(num_trees=200, seed=1).fit(X, y, arms)
        >>> forest.get_scores().shape
        (400, 2)
        """
        fit = self._fitted
        return shaped(fit, required(fit, fit.forest.scores(self._score_request(subset)), "estimate", out_of_bag=True))

    @documented
    def average_treatment_effect(self, *, subset: Vector | None = None, level: float = 0.95) -> Estimates:
        """Give the doubly robust average effects, as `grf::average_treatment_effect` does.

        Returns
        -------
        Estimates
            The estimate, standard error and interval for each of `columns_`.

        Examples
        --------
        $data
        >>> arms = [("none", "low", "high")[row % 3] for row in range(400)]
        >>> forest = twinforest.MultiArmCausalForest(num_trees=200, seed=1).fit(X, y, arms)
        >>> forest.average_treatment_effect().std_error.round(1).to_dict()
        {'low - high': 0.2, 'none - high': 0.2}
        """
        fit, scoring, level = self._fitted, self._score_request(subset), settings.confidence_level(level)
        out_of_bag_estimates(self, scoring.rows)
        require_two_units(fit.sample, scoring.rows)
        averages = fit.forest.average_effects(AverageRequest("all", "AIPW", scoring))
        return Estimates.of_averages("Average effects (AIPW)", averages, fit.labels, level, fit.departures)

    predict = forest.predict
    estimate = forest.estimate
    double_robust_scores = arm_scores.double_robust_scores
    conditional_means = arm_scores.conditional_means
    test_heterogeneity = heterogeneity.test_heterogeneity
    group_effects = heterogeneity.group_effects
    shap_values = explaining.shap_values
    covariate_balance = balance.covariate_balance
    learn_policy = policies.learn_policy
    report = reports.report
    _scored = scores.scored

    def _score_request(self, subset: Vector | None) -> ScoreRequest:
        rows = select_rows(self._sample, subset)
        rarest = self._fitted.forest.nuisances["w_hat"][rows].min(axis=1)
        refuse_certain_arms(rarest)
        warn_of_poor_overlap(rarest)
        return ScoreRequest(rows, self._threads)

    def _keep(self, fit: ForestFit) -> Self:
        self.arms_, self.columns_ = list(fit.levels), pd.Index(fit.labels).tolist()
        return super()._keep(fit)


def _check_probabilities(w_hat: Array, match_r: bool) -> None:
    """R does not ask that they sum to 1."""
    allowed = np.inf if match_r else _ROUNDING * w_hat.shape[1]
    is_wrong = (w_hat < 0).any(axis=1) | (np.abs(w_hat.sum(axis=1) - 1) > allowed)
    if is_wrong.any():
        raise ValueError(f"w_hat must hold probabilities that sum to 1, but does not in {counted(is_wrong.sum())}.")
