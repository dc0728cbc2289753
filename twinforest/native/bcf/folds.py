"""The short fits of soft trees that estimate a propensity, or serve one fold of the cross-fitted average."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import Result
from twinforest.core.bcf.options import BcfOptions, Roles
from twinforest.core.bcf.weights import likelihood_powers
from twinforest.native.bcf.fitting import sample_posterior
from twinforest.native.bcf.posterior import SoftPosterior
from twinforest.native.parallel import run_tasks


@dataclass(frozen=True)
class SoftLearners:
    """A `Learners`."""

    options: BcfOptions
    roles: Roles
    """Those of the first columns. Each further column is a covariate of its own."""
    weighs_rows: bool

    def fit_chances(self, data: BartData, seed: int, num_sweeps: int = 200) -> SoftPosterior:
        return sample_posterior(data, self._roles(data), self._short(num_sweeps), seed, 1)

    def fit_outcome(self, data: BartData, seed: int) -> SoftPosterior:
        last = data.X.shape[1] - 1
        roles = self._roles(data)._replace(propensity=last - 1, treatment=last)
        weights = likelihood_powers(data.weights) if self.weighs_rows and data.weights is not None else None
        return sample_posterior(replace(data, weights=weights), roles, self._short(300), seed, 1, is_short=True)

    def for_each_fold(self, work: Callable[[int], Result], folds: range, num_threads: int) -> list[Result]:
        return run_tasks(work, folds, num_threads, "Cross-fitting")

    def _short(self, num_sweeps: int) -> BcfOptions:
        return replace(self.options, n_chains=1, n_burn=num_sweeps // 2, n_samples=num_sweeps // 2, n_thin=3)

    def _roles(self, data: BartData) -> Roles:
        known = self.roles.covariates
        further = np.arange(data.X.shape[1] - len(known)) + known.max(initial=0) + 1
        return self.roles._replace(covariates=np.r_[known, further])
