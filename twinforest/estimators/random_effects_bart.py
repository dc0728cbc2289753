"""`RandomEffectsBart`."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from twinforest.core.bart.engine import ANY_CLUSTER, Quantity, Query
from twinforest.core.bart.given import read_given
from twinforest.core.bart.options import Chi
from twinforest.core.covariates import sorted_labels
from twinforest.core.fits import BartFit
from twinforest.core.streams import RStream
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared import bart_means
from twinforest.estimators.shared.bart import BaseBart
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator


@estimator
class RandomEffectsBart(RegressorMixin, BaseBart[BartFit]):
    """BART with a normal random intercept for each cluster, and the draws of `dbarts::rbart_vi`.

    An outcome with two values gets a probit model. Covariates may have missing values.

    Parameters
    ----------
    prior : {"cauchy", "gamma"}
        The prior on tau, the intercepts' standard deviation. Its scale is 2.5 times that of the outcome.

    Attributes
    ----------
    ranef_ : array of chains × draws × clusters
        The draws of the intercepts. rbart_vi's `ranef`.
    tau_ : array of chains × draws
        The draws of their standard deviation. rbart_vi's `tau`.
    clusters_ : Index
        The clusters' labels, in the order of `ranef_`.

    Examples
    --------
    $random_effects
    >>> fit.ranef_.shape, fit.tau_.mean().round().item()
    ((2, 300, 10), 3.0)
    """

    _stored_as = "random_effects_bart"

    prior: str = "cauchy"
    n_trees: int = 75
    n_burn: int = 1500
    n_samples: int = 1500
    n_chains: int = 4
    n_thin: int = 5
    n_cuts: Any = 100
    use_quantiles: bool | None = None
    k: float | Chi | None = None
    power: float = 2.0
    base: float = 0.95
    sigest: float | None = None
    sigdf: float = 3.0
    sigquant: float = 0.9
    n_threads: int | None = None
    seed: Any = None
    match_r: bool = False

    ranef_: Array = field(init=False)
    tau_: Array = field(init=False)
    clusters_: pd.Index = field(init=False)

    partial_dependence = bart_means.partial_dependence

    @documented
    def fit(
        self,
        X: Table | str,
        y: Vector,
        *,
        clusters: Vector,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        event: Any = None,
    ) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        $formula
        clusters : vector
            Each row's cluster. rbart_vi's `group.by`.
        sample_weight : vector
            As in `Bart.fit`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        $data
        >>> table = {"y": y, "x": X[:, 0], "site": list("abcdefghij") * 40}
        >>> twinforest.RandomEffectsBart(n_trees=20, seed=1).fit("y ~ x", table, clusters="site").clusters_[0]
        'a'
        """
        if clusters is None:
            raise ValueError("RandomEffectsBart needs clusters. Without any, use Bart.")
        given = read_given(X, y, self._follows_r(), clusters=clusters, sample_weight=sample_weight, offset=offset)
        return self._fit_outcome(given, event)

    @documented
    def predict(self, X: Table | None = None, *, clusters: Vector | None = None, offset: Vector | None = None) -> Array:
        """Give the posterior means for the rows of X, or for the training rows. Under probit they are probabilities.

        Parameters
        ----------
        clusters : vector, or the name of a column of X
            The rows' clusters, whose intercepts are added. By default training rows are in their own. A new row with
            none, or with one that the fit has not seen, gets the mean over all possible intercepts.

        Returns
        -------
        array
            One value for each row.

        Examples
        --------
        $random_effects
        >>> low, high = fit.predict(X[[0, 0], :4], clusters=[0, 9])
        >>> round(high - low)
        9
        """
        return self._fitted.posterior.means(self._query("mean", X, offset, clusters)[0])

    @documented
    def estimate(
        self,
        X: Table | None = None,
        level: float = 0.95,
        *,
        interval: str = "credible",
        clusters: Vector | None = None,
        offset: Vector | None = None,
        seed: Any = None,
    ) -> pd.DataFrame:
        """Give the posterior means with standard deviations and intervals, for X or for the training rows.

        Parameters
        ----------
        interval : {"credible", "predictive"}
            Whether the interval is for the mean of y, or for a new y of weight 1.
        clusters : vector, or the name of a column of X
            As in `predict`, but a cluster that the fit has not seen gets an intercept from the prior in each draw.
            Without clusters, a credible interval is for the mean over all, and a predictive one for a new cluster.
        seed : int or RRandom
            For those intercepts. By default they go on from where the fit left R's stream, and so repeat.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `lower` and `upper`, on the index of X.

        Examples
        --------
        $random_effects
        >>> fit.estimate(X[[0, 0], :4], clusters=[3, 77])["std_error"].round().tolist()
        [1.0, 3.0]
        """
        query, index = self._with_new_clusters(
            "mean", X, offset, clusters, self._stream(seed), interval == "predictive"
        )
        return bart_means.summarise(self, query, index, level, interval)

    @documented
    def draws(
        self, X: Table | None = None, *, clusters: Vector | None = None, offset: Vector | None = None, seed: Any = None
    ) -> Array:
        """Give every draw of the trees' fit, which is rbart_vi's `yhat.train` or `yhat.test`, and any intercepts.

        Parameters
        ----------
        clusters : vector, or the name of a column of X
            Add these clusters' intercepts, as in `estimate`. Without it none is added, even to the training rows.
        seed : int or RRandom
            As in `estimate`.

        Returns
        -------
        array
            Chains × draws × rows, on the latent scale under probit.

        Examples
        --------
        $random_effects
        >>> added = fit.draws(clusters=school) - fit.draws()
        >>> bool(abs(added[..., 0] - fit.ranef_[..., int(school[0])]).max() < 1e-12)
        True
        """
        query = self._with_new_clusters("latent", X, offset, clusters, self._stream(seed), False)[0]
        return self._draws(replace(query, clusters=None) if clusters is None else query)

    @documented
    def predictive_draws(
        self,
        X: Table | None = None,
        *,
        clusters: Vector | None = None,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        seed: Any = None,
    ) -> Array:
        """Draw a new outcome for each row in each draw of the posterior. This is dbarts' `type = "ppd"`.

        Parameters
        ----------
        clusters : vector, or the name of a column of X
            As in `estimate`. New rows without clusters are all in one new cluster.
        $predictive

        Returns
        -------
        array
            Chains × draws × rows. Under probit they are 1 for the event and 0 otherwise.

        Examples
        --------
        $random_effects
        >>> fit.predictive_draws().shape
        (2, 300, 400)
        """
        query = self._with_new_clusters("mean", X, offset, clusters, stream := self._stream(seed), True)[0]
        return bart_means.new_outcomes(self, query, X, sample_weight, stream)

    def _keep(self, fit: BartFit) -> Self:
        posterior, labels = fit.posterior, fit.cluster_labels
        if posterior.intercepts is None or posterior.tau is None or labels is None:
            raise ValueError("the fit has no random intercepts")
        self.ranef_, self.tau_ = posterior.intercepts.copy(), posterior.tau.copy()
        self.clusters_ = labels[fit.fitted_clusters]
        return super()._keep(fit)

    def _with_new_clusters(
        self,
        quantity: Quantity,
        X: Table | None,
        offset: Vector | None,
        clusters: Vector | None,
        stream: RStream,
        needs_cluster: bool,
    ) -> tuple[Query, pd.Index]:
        """The query, with intercepts drawn for unseen clusters. With `needs_cluster`, rows without any share one."""
        query, index = self._query(quantity, X, offset, clusters)
        assert query.clusters is not None
        is_new = query.clusters == ANY_CLUSTER
        if not is_new.any() or (clusters is None and not needs_cluster):
            return query, index
        labels = (pd.Series(0, index) if clusters is None else self._cluster_labels(clusters, X, len(index)))[is_new]
        levels, places = pd.Index(sorted_labels(labels), tupleize_cols=False), query.clusters.copy()
        places[is_new] = len(self.clusters_) + levels.get_indexer(labels.astype(object))
        shape = (*self.tau_.shape, len(levels))
        normals = self._engine().draw_normals(stream, int(np.prod(shape))).reshape(shape, order="F")
        intercepts = np.dstack([self.ranef_, self.tau_[..., None] * normals])
        return replace(query, clusters=places, intercepts=intercepts), index
