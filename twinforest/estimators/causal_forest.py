"""`CausalForest`."""

from dataclasses import field
from typing import Any, Self

from twinforest.core import settings
from twinforest.core.data import (
    check_causal_data,
    check_sample,
)
from twinforest.core.fits import ForestFit
from twinforest.core.forest import tasks
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared import (
    arm_scores,
    balance,
    explaining,
    forest,
    heterogeneity,
    local_linear,
    policies,
    reports,
    scores,
)
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.growing import grow


@estimator
class CausalForest(forest.Forest):
    """An honest forest for the effect of a treatment given X, equal to `grf::causal_forest` for the same seed.

    It centres the outcome and the treatment on their means given X, and grows trees that separate the rows by the
    effect of the one on the other (Athey, Tibshirani & Wager 2019). The treatment may have two values or be continuous.

    Examples
    --------
    $data
    >>> forest = twinforest.CausalForest(num_trees=200, seed=1).fit(X, y, w)
    >>> forest.estimate(X[:2]).round(2)
       estimate  std_error  lower  upper
    0      3.50       0.15   3.20   3.79
    1      3.04       0.25   2.55   3.52
    >>> round(forest.average_treatment_effect().estimate, 2)
    2.7
    """

    _stored_as = "causal_forest"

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
    tune_num_trees: int = 200
    tune_num_reps: int = 50
    tune_num_draws: int = 1000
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
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        y_hat: Vector | None = None,
        w_hat: Vector | None = None,
        treated: Any = None,
        client: Any = None,
    ) -> Self:
        """Estimate the nuisances that are not supplied, and grow the forest.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> forest = twinforest.CausalForest(num_trees=200, seed=1).fit(X, y, w, w_hat=0.5)
        >>> forest.w_hat_[:2].tolist()
        [0.5, 0.5]
        """
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, y_hat=y_hat, w_hat=w_hat)
        data = check_causal_data(sample, y, w, y_hat=y_hat, w_hat=w_hat, treated=treated, match_r=self._follows_r())
        treatment, stabilize = data.treatment, settings.flag("stabilize_splits", self.stabilize_splits)
        task = tasks.Causal(data.y, treatment.values, data.y_hat, data.w_hat, stabilize)
        return self._keep(grow(self, sample, task, client, treatment.departures, treated=treatment.treated))

    predict = local_linear.predict
    estimate = local_linear.estimate
    oob_errors = forest.oob_errors
    test_calibration = forest.test_calibration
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

    def _keep(self, fit: ForestFit) -> Self:
        self.treated_ = fit.treated
        return super()._keep(fit)
