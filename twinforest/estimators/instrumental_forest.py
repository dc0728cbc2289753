"""`InstrumentalForest`."""

from dataclasses import field
from typing import Any, Self

from twinforest.core import settings
from twinforest.core.data import (
    check_causal_data,
    check_sample,
)
from twinforest.core.fits import ForestFit
from twinforest.core.forest import tasks
from twinforest.core.propensities import check_propensities
from twinforest.core.treatment import check_treatment
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers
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
class InstrumentalForest(forest.Forest):
    """A forest for the effect among those whom an instrument moves, equal to `grf::instrumental_forest`.

    Parameters
    ----------
    reduced_form_weight : float
        How far the splits use the treatment in place of the instrument, from 0 to 1. grf's `reduced.form.weight`.

    Attributes
    ----------
    z_hat_ : array
        The mean of z given X in each training row, as supplied or estimated. grf's `Z.hat`.

    Examples
    --------
    $data
    >>> took_it = w * (X[:, 1] > 0.2)
    >>> forest = twinforest.InstrumentalForest(num_trees=200, seed=1).fit(X, y, took_it, z=w)
    >>> forest.predict(X[:3]).shape
    (3,)
    """

    _stored_as = "instrumental_forest"

    reduced_form_weight: float = 0.0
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
    z_hat_: Array = field(init=False)
    treated_: Any = field(init=False)

    @documented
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
        """Estimate the nuisances that are not supplied, and grow the forest.

        Parameters
        ----------
        z : vector
            The instrument. Scores and averages need one with two values. grf's `Z`.
        z_hat : number or vector
            The mean of z given X. By default a regression forest estimates it. grf's `Z.hat`.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> took_it = w * (X[:, 1] > 0.2)
        >>> forest = twinforest.InstrumentalForest(num_trees=200, seed=1).fit(X, y, took_it, z=w, z_hat=0.5)
        >>> forest.z_hat_[:2].tolist()
        [0.5, 0.5]
        """
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, z=z, y_hat=y_hat, w_hat=w_hat, z_hat=z_hat)
        match_r = self._follows_r()
        data = check_causal_data(sample, y, w, y_hat=y_hat, w_hat=w_hat, treated=treated, match_r=match_r)
        z, z_hat = check_numbers(sample.align(z, "z"), "z", sample.num_rows), sample.align(z_hat, "z_hat")
        instrument = check_treatment(z, sample.num_rows, sample.weights, match_r=match_r, name="z")
        task = tasks.Instrumental(
            y=data.y,
            w=data.treatment.values,
            z=instrument.values,
            y_hat=data.y_hat,
            w_hat=data.w_hat,
            z_hat=None if z_hat is None else check_propensities(z_hat, sample.num_rows, instrument, "z_hat"),
            stabilize_splits=settings.flag("stabilize_splits", self.stabilize_splits),
            reduced_form_weight=settings.number_in("reduced_form_weight", self.reduced_form_weight, 0, 1, "[]"),
        )
        departures = [*data.treatment.departures, *instrument.departures]
        return self._keep(grow(self, sample, task, client, departures, treated=data.treatment.treated))

    predict = forest.predict
    estimate = forest.estimate
    oob_errors = forest.oob_errors
    get_scores = scores.get_scores
    average_treatment_effect = scores.average_treatment_effect
    best_linear_projection = scores.best_linear_projection
    rank_average_treatment_effect = scores.rank_average_treatment_effect
    double_robust_scores = arm_scores.instrumental_scores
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
