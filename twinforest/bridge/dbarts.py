"""BART, sampled by dbarts and summarised by R."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from twinforest.bridge.dbarts_terms import PLAIN_SETTINGS, as_nodes, model_in_r
from twinforest.bridge.model import RModel
from twinforest.bridge.runtime import R
from twinforest.bridge.sampler import DbartsSampler
from twinforest.bridge.session import session_for
from twinforest.core.bart.cross_validation import Cell, CrossValidation
from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import Nodes, Query, Result
from twinforest.core.bart.options import BartOptions, Chi, MoveChances
from twinforest.core.departures import Departure
from twinforest.core.machine import require_memory
from twinforest.core.messages import counted
from twinforest.core.streams import RStream
from twinforest.core.typing import Array

_MAY_BE_LEFT_TO_R = (*PLAIN_SETTINGS, "k", "use_quantiles", "proposal_probs")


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

    def start(self, data: BartData, options: BartOptions, keep_trees: bool) -> DbartsSampler:
        own = {"keep_trees": keep_trees, "fixed_sigma": options.fixed_sigma, "steps": {}}
        arguments = model_in_r(data, options, 2) | own
        return DbartsSampler(RModel.fit(self.r, "sampler_start", arguments), options, data.X.shape)

    def cross_validate(
        self, data: BartData, options: BartOptions, plan: CrossValidation, num_threads: int
    ) -> tuple[Array, set[Departure]]:
        if data.offset.any() or callable(plan.loss):
            raise ValueError("xbart does not divide an offset with the rows, and cannot call a loss in Python.")
        given, stream = model_in_r(data, options, 1), options.seed if isinstance(options.seed, RStream) else None
        grid = {
            name: list(dict.fromkeys(values))
            for name, values in zip(Cell._fields, zip(*plan.cells, strict=True), strict=True)
        }
        found = self._call(
            "cross_validate",
            **{name: given[name] for name in ("X", "y", "weights", "chi", "s")},
            grid={name: np.array(values) for name, values in grid.items() if not isinstance(values[0], Chi)},
            plan={"method": plan.method, "loss": plan.loss, "n.test": plan.n_test, "n.reps": plan.n_reps}
            | {"n.burn": np.array(plan.n_burn), "n.threads": plan.num_blocks},
            stream=stream and stream.state,
        )
        if stream:
            stream.set_state(found["stream"])
        return found["losses"].reshape(len(plan.cells), plan.n_reps), set()

    def for_each_fold(self, work: Callable[[int], Result], folds: range, num_threads: int) -> list[Result]:
        return [work(fold) for fold in folds]

    def draw_normals(self, stream: RStream, count: int) -> Array:
        return self._draw(stream, "stats::rnorm", n=count)

    def draw_events(self, stream: RStream, chances: Array) -> Array:
        return self._draw(stream, "stats::rbinom", n=len(chances), size=1, prob=chances)

    def draw_seed(self, stream: RStream) -> int:
        return int(self._draw(stream, "sample.int", n=2**31 - 1, size=1).item())

    def _draw(self, stream: RStream, function: str, **arguments: Any) -> Array:
        drawn = self._call("draw_from_stream", state=stream.state, name=function, arguments=arguments)
        stream.set_state(drawn["stream"])
        return drawn["values"]

    def _call(self, function: str, /, **arguments: Any) -> Any:
        return session_for(self.r or R.from_environment()).call(function, **arguments)


@dataclass(eq=False)
class DbartsPosterior:
    """A `Posterior`."""

    model: RModel
    sigma: Array
    k: Array
    sigest: float
    tau: Array | None
    intercepts: Array | None
    stream_state: Array | None
    departures: tuple[Departure, ...] = ()

    @classmethod
    def of(cls, model: RModel) -> Self:
        scalars = model.call("bart_scalars")
        state = None if scalars["stream"] is None else scalars["stream"].astype(np.uint32)
        return cls(
            model, scalars["sigma"], scalars["k"], scalars["sigest"].item(), scalars["tau"], scalars["ranef"], state
        )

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

    def nodes(self, X: Array) -> Nodes:
        return as_nodes(self.model.call("bart_nodes"))

    def _ask(self, function: str, query: Query, **arguments: Any) -> Any:
        points = {"X": query.X, "offset": query.offset, "quantity": query.quantity, "intercepts": query.intercepts}
        points |= {name: None if (each := getattr(query, name)) is None else each + 1 for name in ("rows", "clusters")}
        return self.model.call(
            function, query=points | {"treatment": query.treatment % query.X.shape[1] + 1}, **arguments
        )


def _fit_arguments(data: BartData, options: BartOptions, num_threads: int) -> dict[str, Any]:
    require_memory(
        8 * len(data.y) * options.n_chains * (4 * options.draws_per_chain + 2 * options.n_trees),
        f"dbarts' fit of {counted(len(data.y))}",
        "Lower n_samples or n_chains.",
    )
    arguments = model_in_r(data, options, num_threads) | {
        "start": options.start,
        "stream": options.seed.state if isinstance(options.seed, RStream) else None,
        "left_to_r": [name for name in _MAY_BE_LEFT_TO_R if name in options.at_defaults],
    }
    if data.clusters is None:
        return arguments
    if options.split_probs is not None or options.proposal_probs != MoveChances() or options.start != "prior":
        raise ValueError(
            "rbart_vi has no split_probs, proposal_probs or start. Leave them out, or use the native estimator."
        )
    return arguments | {"clusters": data.clusters, "prior": options.tau_prior}
