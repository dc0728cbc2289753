"""The engine that samples BART here."""

from collections.abc import Callable

from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import Result
from twinforest.core.bart.options import BartOptions
from twinforest.native.bart.model import sample_posterior
from twinforest.native.bart.posterior import SampledPosterior
from twinforest.native.parallel import run_tasks


class NativeBart:
    """A `BartEngine`."""

    def sample(self, data: BartData, options: BartOptions, num_threads: int) -> SampledPosterior:
        return sample_posterior(data, options, num_threads)

    def for_each_fold(self, work: Callable[[int], Result], folds: range, num_threads: int) -> list[Result]:
        return run_tasks(work, folds, num_threads, "Cross-fitting")
