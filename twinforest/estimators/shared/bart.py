"""What the BART estimators share: sampling the posterior, and the methods that describe it."""

import copy
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from twinforest.core.bart.data import check_response
from twinforest.core.bart.engine import BartEngine, Quantity, Query
from twinforest.core.bart.given import Given
from twinforest.core.bart.node_table import node_table
from twinforest.core.bart.options import BartOptions
from twinforest.core.bart.setup import Columns, Problem, check_offset, set_up
from twinforest.core.fits import BartFit
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.streams import RStream
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.sampled import Sampled
from twinforest.native.bart.engine import NativeBart
from twinforest.native.random.r_random import RRandom

SomeBartFit = TypeVar("SomeBartFit", bound=BartFit)

CLASSIC = {"n_trees": 200, "n_burn": 100, "n_samples": 1000, "n_chains": 1, "k": 2.0, "start": "leaves"}
BART2_RUN = {"n_burn": 500, "n_samples": 500, "n_thin": 1}
RBART_RUN = {"n_burn": 1500, "n_samples": 1500, "n_thin": 5}
_BYTES_PER_KEPT_TREE = 80


class SamplerFailed(ValueError):
    """The draws are not finite."""


def classic(cls: Any, **changes: Any) -> Any:
    """Make an estimator with the defaults and the start of `dbarts::bart`, and not those of `bart2`.

    Parameters
    ----------
    **changes
        Any settings of the class.

    Returns
    -------
    estimator
        Not yet fitted.

    Examples
    --------
    >>> import twinforest
    >>> twinforest.Bart.classic(seed=1).n_trees
    200
    """
    return cls(**{**CLASSIC, **changes})


class BaseBart(Sampled[SomeBartFit]):
    k_: Array
    sigest_: float

    @documented
    def split_counts(self) -> Array:
        """Count the trees' splits on each encoded column. This is dbarts' `varcount`.

        Returns
        -------
        array of int
            Chains × draws × columns.

        Examples
        --------
        $bart
        >>> fit.split_counts().shape
        (2, 500, 5)
        """
        return self._fitted.matrix.layout.by_source(self._fitted.posterior.split_counts())

    @documented
    def get_trees(self) -> pd.DataFrame:
        """List the nodes of every kept tree, in pre-order. This is dbarts' `extract(type = "trees")`.

        Returns
        -------
        DataFrame
            `chain`, `sample` and `tree`; `n`, the number of training rows; `var`, the position of a split's encoded
            column or -1 for a leaf, and `column`, its name; and `value`, the cut above which rows go right, or the
            leaf's value on the sampler's working scale. After a fit with missing covariates, `gaps` says whether a
            split sends them "left", "right", or "apart" to the right of all others.

        Examples
        --------
        $bart
        >>> fit.get_trees().loc[0, ["chain", "sample", "tree", "n"]].tolist()
        [0, 0, 0, 400]
        """
        fit = self._fitted
        return node_table(fit.posterior.nodes(fit.matrix.X[fit.used]), fit.matrix.layout)

    @documented
    def variable_importance(self) -> pd.Series:
        """Give each column's share of all splits.

        Returns
        -------
        Series
            The share of each encoded column.

        Examples
        --------
        $bart
        >>> fit.variable_importance().round(1).to_dict()
        {'x0': 0.2, 'x1': 0.2, 'x2': 0.2, 'x3': 0.2, 'x4': 0.2}
        """
        counts = self.split_counts().sum(axis=(0, 1))
        return pd.Series(counts / max(1, counts.sum()), index=self._fitted.matrix.layout.names, name="importance")

    def _engine(self) -> BartEngine:
        return NativeBart()

    def _keep(self, fit: SomeBartFit) -> Self:
        self.k_, self.sigest_ = fit.posterior.k.copy(), fit.posterior.sigest
        return super()._keep(fit)

    def _parameters(self) -> dict[str, Array | None]:
        posterior = self._fitted.posterior
        return {"sigma": posterior.sigma, "k": posterior.k, "tau": posterior.tau}

    def _summary_traces(self) -> dict[str, Array]:
        fit = self._fitted
        query = fit.training_query("mean", fit.has_weight, self._threads)
        return {"mean_prediction": fit.posterior.average(query, 0.95)[0]}

    def _fit_outcome(self, given: Given, event: Any) -> Self:
        """Fit the mean of y, with random intercepts if there are clusters."""
        sample = given.sample
        response = check_response(given.per_row["y"], sample, event, self._follows_r())
        self._refuse_misleading(sample, {"y": response.values})
        offset = check_offset(given.per_row["offset"], sample)
        problem = Problem(Columns.of(sample), response, sample.weights, offset, sample.clusters)
        fit: Any = self._sample_posterior(given, problem, self.seed)[0]
        self._keep(fit)._warn_if_not_mixed(fit)
        return self

    def _sample_posterior(
        self, given: Given, problem: Problem, seed: Any, **changes: Any
    ) -> tuple[BartFit, BartOptions]:
        """`changes` are settings that differ from the estimator's in this fit."""
        chosen = {**self._settings(), "seed": seed, "match_r": self._follows_r(), **changes}
        defaults = self._our_defaults() | (CLASSIC if chosen.get("start") == CLASSIC["start"] else {})
        # A setting that is None takes the default of the function in R that makes this fit.
        run = BART2_RUN if problem.clusters is None else RBART_RUN
        chosen |= {name: run[name] for name in run if chosen[name] is None}
        data, options, matrix, departures = set_up(
            problem, chosen, defaults | (run if problem.clusters is not None else {})
        )
        if data.clusters is not None and not data.clusters.any():
            raise ValueError("Only one cluster has rows to fit. Random intercepts need at least two.")
        num_draws = options.n_chains * options.draws_per_chain
        require_memory(
            _BYTES_PER_KEPT_TREE * num_draws * options.n_trees,
            f"Keeping {counted(num_draws, 'draw')} of {counted(options.n_trees, 'tree')}",
            "Lower n_samples or n_trees, or raise n_thin.",
        )
        posterior = self._engine().sample(data, options, self._threads)
        if not (np.isfinite(posterior.sigma).all() and np.isfinite(posterior.k).all()):
            raise SamplerFailed("The sampler gave NaN. Remove rows of weight 0, and check sigest and the prior on k.")
        if isinstance(seed, RStream) and posterior.stream_state is not None:
            seed.set_state(posterior.stream_state)
        fit = BartFit(
            sample=given.sample,
            seed=options.seed,
            departures=tuple(sorted({*given.departures, *departures, *posterior.departures})),
            match_r=options.match_r,
            matrix=matrix,
            posterior=posterior,
            event=problem.response.event,
            formula=given.formula,
            cluster_labels=given.cluster_labels,
        )
        return fit, options

    def _query(
        self, quantity: Quantity, X: Table | None, offset: Vector | None, clusters: Vector | None = None
    ) -> tuple[Query, pd.Index]:
        (matrix, index), offset = self._encode(X), self._offset_for(X, offset)
        numbers = None if clusters is None else self._cluster_numbers(self._cluster_labels(clusters, X, len(index)))
        return self._fitted.query(quantity, matrix, offset, numbers, self._threads), index

    def _stream(self, seed: Any) -> RStream:
        """A stream to draw from. By default it is a copy of R's as the fit left it, so that draws repeat."""
        fit = self._fitted
        if seed is not None:
            return seed if isinstance(seed, RStream) else RRandom(seed)
        stream = copy.deepcopy(fit.seed) if isinstance(fit.seed, RStream) else RRandom(fit.seed)
        if fit.posterior.stream_state is not None:
            stream.set_state(fit.posterior.stream_state)
        return stream
