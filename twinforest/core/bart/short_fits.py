"""BART's short fits, for the cross-fitted average and for a rough look at overlap."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from twinforest.core.bart.cross_fitting import CrossFitting, own_seed
from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import BartEngine, Posterior, Query, Result
from twinforest.core.bart.options import BartOptions, Chi
from twinforest.core.streams import RStream
from twinforest.core.typing import Array

_SHORT_RUN = 150
_ROUGH_TREES, _ROUGH_RUN = 20, 60
_NUM_CUTS = 100


@dataclass(kw_only=True)
class BartCrossFitting(CrossFitting):
    options: BartOptions
    """Those of a short fit, apart from `n_cuts`, which depends on its columns."""

    @classmethod
    def plan(cls, y: Array, main: BartOptions, seed: int | RStream) -> "BartCrossFitting":
        # A hyperprior on k needs longer runs than these. The settings for sigma and the columns suit only the main fit.
        short = replace(main, n_chains=1, n_burn=_SHORT_RUN, n_samples=_SHORT_RUN, n_thin=1, seed=0)
        k = 2.0 if isinstance(main.k, Chi) else main.k
        short = replace(short, k=k, sigest=None, split_probs=None, n_cuts=main.n_cuts[:0], at_defaults=frozenset())
        return cls(y, own_seed(seed), options=short)

    def rough_propensities(self, engine: BartEngine, X: Array, w: Array) -> Array:
        """In sample, and only good enough to judge overlap."""
        rough = replace(self.options, n_trees=_ROUGH_TREES, n_burn=_ROUGH_RUN, n_samples=_ROUGH_RUN)
        zeros = np.zeros(len(X))
        posterior = BartLearners(engine, rough).fit_chances(BartData(X, w, None, zeros, True), self.seed)
        return posterior.means(Query(X, zeros, "mean", 1))


@dataclass(frozen=True)
class BartLearners:
    """A `Learners`."""

    engine: BartEngine
    options: BartOptions

    def fit_chances(self, data: BartData, seed: int) -> Posterior:
        return replace(self, options=replace(self.options, k=2.0)).fit_outcome(data, seed)

    def fit_outcome(self, data: BartData, seed: int) -> Posterior:
        return self.engine.sample(data, replace(self.options, n_cuts=np.full(data.X.shape[1], _NUM_CUTS), seed=seed), 1)

    def for_each_fold(self, work: Callable[[int], Result], folds: range, num_threads: int) -> list[Result]:
        return self.engine.for_each_fold(work, folds, num_threads)
