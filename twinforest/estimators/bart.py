"""`Bart`."""

from typing import Any, Self

import pandas as pd
from sklearn.base import RegressorMixin

from twinforest.core.bart.given import read_given
from twinforest.core.bart.options import Chi
from twinforest.core.fits import BartFit
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared import bart_means
from twinforest.estimators.shared.bart import BaseBart, classic
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator


@estimator
class Bart(RegressorMixin, BaseBart[BartFit]):
    """Bayesian additive regression trees for the mean of y given X, with the draws of `dbarts::bart2`.

    An outcome with two values gets a probit model. Covariates may have missing values.

    Examples
    --------
    $bart
    >>> fit.estimate(X[:2]).round(2)
       estimate  std_error  lower  upper
    0      0.32       0.47  -0.63   1.22
    1      0.15       0.47  -0.88   1.07
    """

    _stored_as = "bart"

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

    classic = classmethod(classic)
    partial_dependence = bart_means.partial_dependence

    @documented
    def fit(
        self,
        X: Table | str,
        y: Vector,
        *,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        event: Any = None,
    ) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        $formula
        sample_weight : vector
            Precisions: a row's noise has variance sigma² / weight. Under probit they are sampling weights. bart2's
            `weights`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        $data
        >>> twinforest.Bart(n_trees=20, n_chains=2, seed=1).fit(X, y > 0).event_
        True
        """
        return self._fit_outcome(read_given(X, y, self._follows_r(), sample_weight=sample_weight, offset=offset), event)

    @documented
    def predict(self, X: Table | None = None, *, offset: Vector | None = None) -> Array:
        """Give the posterior means for the rows of X, or for the training rows. Under probit they are probabilities.

        Returns
        -------
        array
            One value for each row.

        Examples
        --------
        $bart
        >>> fit.predict(X[:3]).round(2).tolist()
        [0.32, 0.15, -0.13]
        """
        return self._fitted.posterior.means(self._query("mean", X, offset)[0])

    @documented
    def estimate(
        self, X: Table | None = None, level: float = 0.95, *, interval: str = "credible", offset: Vector | None = None
    ) -> pd.DataFrame:
        """Give the posterior means with standard deviations and intervals, for X or for the training rows.

        Parameters
        ----------
        interval : {"credible", "predictive"}
            Whether the interval is for the mean of y, or for a new y of weight 1.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `lower` and `upper`, on the index of X.

        Examples
        --------
        $bart
        >>> fit.estimate(X[:1], interval="predictive").round(1)
           estimate  std_error  lower  upper
        0       0.3        1.7   -3.1    3.7
        """
        return bart_means.summarise(self, *self._query("mean", X, offset), level, interval)

    @documented
    def draws(self, X: Table | None = None, *, offset: Vector | None = None) -> Array:
        """Give every draw for the rows of X, or for the training rows. They are dbarts' `yhat.test` or `yhat.train`.

        Returns
        -------
        array
            Chains × draws × rows, on the latent scale under probit.

        Examples
        --------
        $bart
        >>> fit.draws(X[:3]).shape
        (2, 500, 3)
        """
        return self._draws(self._query("latent", X, offset)[0])

    @documented
    def predictive_draws(
        self,
        X: Table | None = None,
        *,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        seed: Any = None,
    ) -> Array:
        """Draw a new outcome for each row in each draw of the posterior. This is dbarts' `type = "ppd"`.

        Parameters
        ----------
        $predictive

        Returns
        -------
        array
            Chains × draws × rows. Under probit they are 1 for the event and 0 otherwise.

        Examples
        --------
        $bart
        >>> fit.predictive_draws(X[:3]).std().round(1).item()
        1.8
        """
        return bart_means.new_outcomes(self, self._query("mean", X, offset)[0], X, sample_weight, self._stream(seed))
