"""BART, sampled by dbarts and summarised by R."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from twinforest.bridge.model import RModel
from twinforest.bridge.runtime import R
from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import Query, Result
from twinforest.core.bart.options import BartOptions, Chi
from twinforest.core.departures import Departure
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.streams import RStream
from twinforest.core.typing import Array

_PLAIN_SETTINGS = "n_trees n_burn n_samples n_chains n_thin n_cuts power base sigest sigdf sigquant split_probs".split()  # noqa: SIM905
_MAY_BE_LEFT_TO_R = (*_PLAIN_SETTINGS, "k", "use_quantiles", "proposal_probs")


@dataclass(frozen=True)
class Dbarts:
    """A `BartEngine`."""

    r: R | None
    saved: RModel | None = None
    """A fit that R has already made, to be used in place of a new one."""

    def sample(self, data: BartData, options: BartOptions, num_threads: int) -> "DbartsPosterior":
        return DbartsPosterior.of(
            self.saved or RModel.fit(self.r, "bart_fit", _fit_arguments(data, options, num_threads))
        )

    def for_each_fold(self, work: Callable[[int], Result], folds: range, num_threads: int) -> list[Result]:
        return [work(fold) for fold in folds]


@dataclass(eq=False)
class DbartsPosterior:
    """A `Posterior`."""

    model: RModel
    sigma: Array
    k: Array
    sigest: float
    stream_state: Array | None
    departures: tuple[Departure, ...] = ()

    @classmethod
    def of(cls, model: RModel) -> Self:
        scalars = model.call("bart_scalars")
        return cls(model, scalars["sigma"], scalars["k"], scalars["sigest"].item(), scalars["stream"])

    def split_counts(self) -> Array:
        return self.model.call("bart_splits").astype(np.int64)

    def draws(self, query: Query) -> Array:
        return self._ask("bart_draws", query) if len(query.X) else np.empty((*self.sigma.shape, 0))

    def means(self, query: Query) -> Array:
        return self._ask("bart_means", query) if len(query.X) else np.empty(0)

    def summaries(self, query: Query, level: float, predictive: bool) -> Array:
        return (
            self._ask("bart_summaries", query, level=level, predictive=predictive) if len(query.X) else np.empty((0, 4))
        )

    def average(self, query: Query, level: float, weights: Array | None = None) -> tuple[Array, Array]:
        weights = np.ones(len(query.X)) if weights is None else weights
        average = self._ask("bart_average", query, level=level, weights=weights)
        return average["draws"], average["summary"]

    def _ask(self, function: str, query: Query, **arguments: Any) -> Any:
        return self.model.call(
            function,
            X=query.X,
            offset=query.offset,
            quantity=query.quantity,
            rows=None if query.rows is None else query.rows + 1,
            **arguments,
        )


def _fit_arguments(data: BartData, options: BartOptions, num_threads: int) -> dict[str, Any]:
    stream = options.seed if isinstance(options.seed, RStream) else None
    # dbarts gives chains their own generators only on several threads.
    threads = 1 if stream or options.n_chains == 1 else max(2, min(num_threads, options.n_chains))
    _refuse_what_dbarts_cannot_do(data, options, threads)
    k = options.k
    return {
        "X": data.X,
        "y": data.y,
        "weights": data.weights,
        "offset": data.offset,
        "k": None if isinstance(k, Chi) else k,
        "chi": np.array([k.df, k.scale]) if isinstance(k, Chi) else None,
        "proposal.probs": options.proposal_probs._asdict(),
        "start": options.start,
        "stream": stream and stream.state,
        "left_to_r": [name for name in _MAY_BE_LEFT_TO_R if name in options.at_defaults],
        "s": {
            **{name: getattr(options, name) for name in _PLAIN_SETTINGS},
            "use_quantiles": bool(options.use_quantiles),
            "n_threads": threads,
            "seed": None if stream else options.seed,
        },
    }


def _refuse_what_dbarts_cannot_do(data: BartData, options: BartOptions, threads: int) -> None:
    if options.exact_change:
        raise ValueError("dbarts has no exact_change. Leave it out, or use the native estimator.")
    if options.use_quantiles and threads > 1 and not np.ptp(data.X, axis=0).all():
        raise ValueError(
            "dbarts hangs or crashes on a constant column with use_quantiles=True and several threads. "
            "Remove the column, or use n_chains=1."
        )
    require_memory(
        8 * len(data.y) * options.n_chains * (4 * options.draws_per_chain + 2 * options.n_trees),
        f"dbarts' fit of {counted(len(data.y))}",
        "Lower n_samples or n_chains.",
    )
