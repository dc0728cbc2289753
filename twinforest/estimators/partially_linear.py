"""`PartiallyLinear`."""

import copy
from dataclasses import field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from twinforest.core import settings
from twinforest.core.confounding import find_correction
from twinforest.core.data import Sample, check_causal_data, check_sample
from twinforest.core.departures import Departure
from twinforest.core.engines import SlopeEngine, SlopeSpec
from twinforest.core.fits import SlopeFit
from twinforest.core.messages import counted
from twinforest.core.results import Average, AverageEffect, normal_intervals
from twinforest.core.streams import RStream
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_numbers
from twinforest.estimators.regression_forest import RegressionForest
from twinforest.estimators.shared import (
    balance,
    reports,
)
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import Estimator, estimator
from twinforest.estimators.shared.growing import out_of_bag_estimates
from twinforest.native.partially_linear import fit_slope


@estimator
class PartiallyLinear(Estimator[SlopeFit]):
    """One effect θ in y = θ·w + g(X) + noise, by regressing y - ŷ on w - ŵ with an intercept (Robinson 1988).

    Parameters
    ----------
    y_model : RegressionForest or scikit-learn estimator
        What estimates ŷ. A forest is read out of bag, and any other model is cross-fitted. By default a forest.
    w_model : RegressionForest or scikit-learn estimator
        The same for ŵ.
    n_folds : int
        The number of folds in which a scikit-learn model is cross-fitted.
    std_error : {"robust", "classical"}
        "robust" is sandwich's HC3, or HC1 over clusters if there are any. "classical" assumes a constant variance.
    num_trees : int
        The size of the default forests, by default 2000. grf's `num.trees`.

    Examples
    --------
    $data
    >>> fit = twinforest.PartiallyLinear(num_trees=200, seed=1).fit(X, y, w)
    >>> round(fit.average_treatment_effect().estimate, 2)
    2.7
    """

    _stored_as = "partially_linear"
    _accepts_missing = True

    y_model: Any = None
    w_model: Any = None
    n_folds: int = 5
    std_error: str = "robust"
    num_trees: int | None = None
    num_threads: int | None = None
    seed: Any = None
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
    ) -> Self:
        """Estimate the nuisances that are not supplied, and regress the residuals.

        Parameters
        ----------
        y_hat : number or vector
            The mean of y given X. By default `y_model` estimates it.
        w_hat : number or vector
            The mean of w given X. By default `w_model` estimates it.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        $data
        >>> twinforest.PartiallyLinear(num_trees=200, seed=1).fit(X, y, w, w_hat=0.5).y_hat_.shape
        (400,)
        """
        match_r = self._follows_r()
        sample = check_sample(X, sample_weight, clusters, y=y, w=w, y_hat=y_hat, w_hat=w_hat)
        data = check_causal_data(sample, y, w, y_hat=y_hat, w_hat=w_hat, treated=treated, match_r=match_r)
        self._refuse_misleading(sample, data.columns)
        classical = settings.one_of("std_error", self.std_error, ("robust", "classical")) == "classical"
        if classical and clusters is not None:
            raise ValueError('std_error="classical" would ignore the clusters. Use "robust".')
        seed = self.seed if isinstance(self.seed, RStream) else settings.forest_seed(self.seed)
        first_seed, departures, w = copy.deepcopy(seed), set(data.treatment.departures), data.treatment.values
        y_hat, w_hat = data.y_hat, data.w_hat
        estimated = [] if match_r else [name for name, given in (("y", y_hat), ("w", w_hat)) if given is None]
        y_hat = self._nuisance(self.y_model, "y_hat", sample, data.y, seed, departures) if y_hat is None else y_hat
        w_hat = self._nuisance(self.w_model, "w_hat", sample, w, seed, departures) if w_hat is None else w_hat
        values, means = {"y": data.y, "w": w}, {"y": y_hat, "w": w_hat}
        correction = find_correction(sample.X, sample.weighted, values, means, estimated, exposure="w")
        if correction is not None and correction.is_large:
            y_hat, w_hat = (means | correction.means).values()
            departures.add(Departure.RESIDUAL_CONFOUNDING)

        rows = np.ones(sample.num_rows, bool) if sample.weights is None or match_r else sample.weights > 0
        if not rows.all():
            departures.add(Departure.ZERO_WEIGHTS)
        weights, groups = (None if values is None else values[rows] for values in (sample.weights, sample.clusters))
        slope = self._engine()(
            SlopeSpec((data.y - y_hat)[rows], (w - w_hat)[rows], weights, groups, classical, match_r)
        )
        if not np.isfinite([slope.estimate, slope.std_error]).all():
            raise ValueError("The effect cannot be estimated: w does not vary around w_hat in enough rows or clusters.")
        fit = SlopeFit(
            sample=sample,
            seed=first_seed,
            departures=tuple(sorted({*departures, *slope.departures})),
            match_r=match_r,
            treated=data.treatment.treated,
            w=w,
            y_hat=y_hat,
            w_hat=w_hat,
            slope=Average(float(slope.estimate), float(slope.std_error), (), slope.degrees_of_freedom),
        )
        return self._keep(fit)

    @documented
    def predict(self, X: Table | None = None) -> Array:
        """Give the model's one effect, for each row of X or each training row.

        Returns
        -------
        array
            The same value for each row.

        Examples
        --------
        $data
        >>> twinforest.PartiallyLinear(num_trees=200, seed=1).fit(X, y, w).predict(X[:2]).round(2).tolist()
        [2.7, 2.7]
        """
        return self.estimate(X)["estimate"].to_numpy(copy=True)

    @documented
    def estimate(self, X: Table | None = None, level: float = 0.95) -> pd.DataFrame:
        """Give the model's one effect with its standard error and interval, for each row.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `lower` and `upper`, on the index of X.

        Examples
        --------
        $data
        >>> twinforest.PartiallyLinear(num_trees=200, seed=1).fit(X, y, w).estimate(X[:1]).round(2)
           estimate  std_error  lower  upper
        0       2.7       0.11   2.49   2.91
        """
        index, slope = self._encode(X)[1], self._fitted.slope
        estimates, variances = (np.full(len(index), value) for value in (slope.estimate, slope.std_error**2))
        level = settings.confidence_level(level)
        return normal_intervals(estimates, variances, level, index, None, slope.degrees_of_freedom)

    @documented
    def average_treatment_effect(self, target_sample: str = "overlap", *, level: float = 0.95) -> AverageEffect:
        """Give the overlap-weighted effect: the average in which each row counts by the variance of w given its X.

        It is the plain average too if the effect, or that variance, is the same for all rows.

        Parameters
        ----------
        target_sample : {"overlap"}
            The model estimates no other average.

        Returns
        -------
        AverageEffect
            The estimate, its standard error and its interval.

        Examples
        --------
        $data
        >>> fit = twinforest.PartiallyLinear(num_trees=200, seed=1).fit(X, y, w)
        >>> round(fit.average_treatment_effect().std_error, 2)
        0.11
        """
        fit, level = self._fitted, settings.confidence_level(level)
        if target_sample != "overlap":
            raise ValueError(
                f"target_sample={target_sample!r} is not available: PartiallyLinear gives only the overlap-weighted "
                "effect, which differs from other averages if effects vary. Leave it out, or use CausalForest."
            )
        details = {"target_sample": target_sample, "method": "Robinson", "treated": fit.treated}
        return AverageEffect.of(fit.slope, level, fit.departures, **details)

    covariate_balance = balance.covariate_balance
    report = reports.report

    def _assignment(self) -> tuple[Array, Array, Array]:
        return self._fitted.w, self._fitted.w_hat, self._sample.weighted.weights

    def _engine(self) -> SlopeEngine:
        return fit_slope

    def _new_forest(self) -> RegressionForest:
        return RegressionForest()

    def _keep(self, fit: SlopeFit) -> Self:
        self.y_hat_, self.w_hat_, self.treated_ = fit.y_hat.copy(), fit.w_hat.copy(), fit.treated
        return super()._keep(fit)

    def _nuisance(
        self, model: Any, name: str, sample: Sample, target: Array, seed: Any, departures: set[Departure]
    ) -> Array:
        if model is not None and not isinstance(model, RegressionForest):
            return check_numbers(self._cross_fit(model, sample, target, settings.forest_seed(seed)), name, len(target))
        forest = self._new_forest()
        given = (
            {"num_trees": self.num_trees, "num_threads": self.num_threads}
            if model is None
            else model.get_params(deep=False)
        )
        shared = {
            key: value for key, value in given.items() if value is not None and hasattr(forest, key) and key != "r"
        }
        forest.set_params(**{"seed": seed, **shared, "match_r": self.match_r})
        forest.fit(sample.X, target, sample_weight=sample.weights, clusters=sample.clusters)
        departures.update(forest.departures_)
        return out_of_bag_estimates(forest, slice(None)).copy()

    def _cross_fit(self, template: Any, sample: Sample, target: Array, seed: int) -> Array:
        """Each fold is predicted by a model that never saw it. A cluster stays in one fold."""
        n_folds = settings.whole_number("n_folds", self.n_folds, least=2)
        if not (hasattr(template, "fit") and hasattr(template, "get_params")):
            raise ValueError(f"y_model and w_model must be scikit-learn estimators, not {template!r}.")
        if n_folds > sample.num_units:
            raise ValueError(f"n_folds={n_folds} is more than the {counted(sample.num_units, 'independent unit')}.")
        folds = np.random.default_rng(seed).permutation(sample.num_units) % n_folds
        folds = folds if sample.clusters is None else folds[sample.clusters]
        predictions = np.empty(len(target))
        for fold in range(n_folds):
            model, held_out = clone(template), folds == fold
            unseeded = [
                key
                for key, value in model.get_params().items()
                if key.endswith(("random_state", "seed")) and value is None
            ]
            model.set_params(**dict.fromkeys(unseeded, seed % (2**31 - 1)))
            weights = {} if sample.weights is None else {"sample_weight": sample.weights[~held_out]}
            model.fit(sample.X[~held_out], target[~held_out], **weights)
            X = sample.X[held_out]
            predictions[held_out] = (
                model.predict_proba(X) @ model.classes_ if is_classifier(model) else model.predict(X)
            )
        return predictions
