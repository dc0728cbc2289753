"""BART, and BART for treatment effects."""

from collections.abc import Callable
from dataclasses import dataclass

from twinforest.core.bart.causal import BaseCausalBart
from twinforest.core.bart.cross_fitting import HeldOut
from twinforest.core.bart.data import BartData
from twinforest.core.bart.options import BartOptions
from twinforest.core.bart.regression import BaseRegressionBart
from twinforest.core.machine import thread_count
from twinforest.native.bart.model import sample_posterior
from twinforest.native.bart.posterior import SampledPosterior
from twinforest.native.parallel import run_tasks


@dataclass(kw_only=True, eq=False, repr=False)
class Bart(BaseRegressionBart):
    """Bayesian additive regression trees, with the draws of `dbarts::bart2` for the same seed."""

    def _sample_posterior(self, data: BartData, options: BartOptions) -> SampledPosterior:
        return sample_posterior(data, options, self._follows_r())


@dataclass(kw_only=True, eq=False, repr=False)
class CausalBart(BaseCausalBart):
    """BART on (X, w). In each draw a row's effect is f(x, 1) - f(x, 0)."""

    def _sample_posterior(self, data: BartData, options: BartOptions) -> SampledPosterior:
        return sample_posterior(data, options, self._follows_r())

    def _new_bart(self) -> Bart:
        return Bart()

    def _for_each_fold(self, work: Callable[[int], HeldOut], folds: range) -> list[HeldOut]:
        return run_tasks(work, folds, thread_count(self.n_threads, "n_threads"), "Cross-fitting")
