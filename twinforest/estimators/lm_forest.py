"""`LMForest`."""

import math
from dataclasses import field
from typing import Any, Self

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.alignment import align_columns
from twinforest.core.data import (
    check_fitted_matrix,
    check_outcomes,
    check_sample,
)
from twinforest.core.fits import ForestFit
from twinforest.core.forest import tasks
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared import (
    explaining,
    forest,
)
from twinforest.estimators.shared.coefficients import by_row, coefficient_labels, is_named
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.growing import grow


@estimator
class LMForest(forest.Forest):
    """A forest for the coefficients h(x) in y = c(x) + h₁(x)·w₁ + h₂(x)·w₂ + … + noise, as `grf::lm_forest`.

    Parameters
    ----------
    gradient_weights : list of float
        How much each regressor's coefficient counts in the splits, by default equally. grf's `gradient.weights`.

    Examples
    --------
    $data
    >>> regressors = [[arm, arm * x] for arm, x in zip(w, X[:, 0])]
    >>> forest = twinforest.LMForest(num_trees=200, seed=1).fit(X, y, regressors)
    >>> forest.predict(X[:3]).shape
    (3, 2)
    """

    _stored_as = "lm_forest"

    gradient_weights: Any = None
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
    stabilize_splits: bool = False
    ci_group_size: int = 2
    compute_oob_predictions: bool = True
    num_threads: int | None = None
    seed: Any = None
    legacy_seed_threads: int | None = None
    match_r: bool = False

    y_hat_: Array = field(init=False)
    w_hat_: Array = field(init=False)
    columns_: list[str] = field(init=False)

    @documented
    def fit(
        self,
        X: Table,
        y: Table,
        w: Table,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        y_hat: Table | None = None,
        w_hat: Table | None = None,
        client: Any = None,
    ) -> Self:
        """Estimate the nuisances that are not supplied, and grow the forest.

        Parameters
        ----------
        y : vector, or table of rows × outcomes
            The outcomes. grf's `Y`.
        w : vector, or table of rows × regressors
            The regressors. grf's `W`.
        y_hat : number, vector or table
            The outcomes' means given X: one number, one for each outcome, or a row of them for each row. By default a
            forest estimates them. grf's `Y.hat`.
        w_hat : number, vector or table
            The same for the regressors. grf's `W.hat`.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> regressors = [[arm, arm * x] for arm, x in zip(w, X[:, 0])]
        >>> forest = twinforest.LMForest(num_trees=200, seed=1).fit(X, y, regressors)
        >>> forest.columns_
        ['w0', 'w1']
        """
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, **by_row(y_hat=y_hat, w_hat=w_hat))
        outcomes, names = check_outcomes(y, sample)
        regressors, coefficients = check_outcomes(w, sample, "w", all_vary=True)
        centred = regressors - regressors.mean(axis=0)
        if np.linalg.matrix_rank(centred / np.abs(centred).max(axis=0)) < len(coefficients):
            raise ValueError("The columns of w are collinear, so their coefficients cannot be told apart. Drop one.")
        task = tasks.LinearModel(
            y=outcomes,
            w=regressors,
            gradient_weights=_check_gradient_weights(self.gradient_weights, coefficients, is_named(w)),
            y_hat=check_fitted_matrix(y_hat, "y_hat", sample, names, is_named(y)),
            w_hat=check_fitted_matrix(w_hat, "w_hat", sample, coefficients, is_named(w)),
            stabilize_splits=settings.flag("stabilize_splits", self.stabilize_splits),
        )
        return self._keep(grow(self, sample, task, client, labels=coefficient_labels(coefficients, names)))

    predict = forest.predict
    estimate = forest.estimate
    shap_values = explaining.shap_values

    def _keep(self, fit: ForestFit) -> Self:
        self.columns_ = pd.Index(fit.labels).tolist()
        return super()._keep(fit)


def _check_gradient_weights(given: Any, coefficients: list[str], by_name: bool) -> Array | None:
    if given is None:
        return None
    listed = np.ravel(align_columns(given, coefficients, "gradient_weights") if by_name else given).tolist()
    weights = np.array([settings.number_in("gradient_weights", value, 0, math.inf, "[)") for value in listed])
    if len(weights) != len(coefficients) or not weights.any():
        raise ValueError(f"gradient_weights must have a weight for each of w's {len(coefficients)} columns, not all 0.")
    return weights
