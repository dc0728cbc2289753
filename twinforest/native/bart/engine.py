"""The engine that samples BART here."""

from collections.abc import Callable
from typing import Any

from twinforest.core.bart.cross_validation import CrossValidation
from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import Result
from twinforest.core.bart.options import BartOptions
from twinforest.core.departures import Departure
from twinforest.core.typing import Array
from twinforest.native.bart.cross_validation import cross_validate
from twinforest.native.bart.fitting import MOST_SEED, sample_posterior
from twinforest.native.bart.live import LiveChains
from twinforest.native.bart.model import Model
from twinforest.native.bart.posterior import SampledPosterior
from twinforest.native.parallel import run_tasks


class NativeBart:
    """A `BartEngine`."""

    def sample(self, data: BartData, options: BartOptions, num_threads: int) -> SampledPosterior:
        return sample_posterior(data, options, num_threads)

    def start(self, data: BartData, options: BartOptions, keep_trees: bool) -> LiveChains:
        return LiveChains.start(Model.of(data, options), keep_trees)

    def cross_validate(
        self, data: BartData, options: BartOptions, plan: CrossValidation, num_threads: int
    ) -> tuple[Array, set[Departure]]:
        return cross_validate(Model.of(data, options), plan, num_threads)

    def for_each_fold(self, work: Callable[[int], Result], folds: range, num_threads: int) -> list[Result]:
        return run_tasks(work, folds, num_threads, "Cross-fitting")

    def draw_normals(self, stream: Any, count: int) -> Array:
        return stream.rnorm(count)

    def draw_events(self, stream: Any, chances: Array) -> Array:
        return stream.rbinom(len(chances), 1, chances)

    def draw_seed(self, stream: Any) -> int:
        return int(stream.sample(MOST_SEED, 1)[0]) + 1
