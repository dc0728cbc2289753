"""dbarts' hand-stepped sampler, held in R."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twinforest.bridge.dbarts_terms import as_nodes, k_in_r, settings_in_r
from twinforest.bridge.model import RModel
from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import Nodes, Sweeps
from twinforest.core.bart.options import BartOptions, Chi
from twinforest.core.departures import Departure
from twinforest.core.streams import RStream
from twinforest.core.typing import Array


@dataclass(eq=False)
class DbartsSampler:
    """A `LiveSampler`.

    Its model lists every step, so a copy, which dbarts cannot make, is one more run of that list.
    """

    model: RModel
    options: BartOptions
    shape: tuple[int, ...]
    """That of the training matrix."""
    departures: set[Departure] = field(default_factory=set)

    def run(self, n_burn: int, n_samples: int, test: Array | None, num_threads: int) -> Sweeps:
        found = self._step("run", n_burn=n_burn, n_samples=n_samples, test=test)

        def part(name: str, *width: int) -> Array:
            return np.reshape(found[name] if n_samples else [], (self.options.n_chains, n_samples, *width))

        k = part("k") if isinstance(self.options.k, Chi) else np.full(part("sigma").shape, self.options.k)
        train, counts = part("train", self.shape[0]), part("varcount", self.shape[1]).astype(np.int64)
        return Sweeps(part("sigma"), k, train, counts, None if test is None else part("test", len(test)))

    def set_response(self, y: Array) -> None:
        self._step("set_response", y=y)

    def set_offset(self, offset: Array, update_scale: bool) -> None:
        self._step("set_offset", offset=offset, update_scale=update_scale)

    def set_weights(self, weights: Array) -> None:
        self._step("set_weights", weights=weights)

    def set_sigma(self, sigma: Array) -> None:
        self._step("set_sigma", sigma=sigma)

    def set_model(self, options: BartOptions) -> None:
        self._step("set_model", **k_in_r(options.k), s=settings_in_r(options, 1))
        self.options = options

    def set_predictor(self, X: Array, columns: Array, force_update: bool, update_cut_points: bool) -> bool:
        if not len(columns):
            return True
        flags = {"force_update": force_update, "update_cut_points": update_cut_points}
        return bool(self._step("set_predictor", X=X, columns=columns + 1, **flags).item())

    def set_data(self, data: BartData) -> None:
        self._step("set_data", X=data.X, y=data.y, weights=data.weights, offset=data.offset)
        self.shape = data.X.shape

    def sample_trees_from_prior(self) -> None:
        self._step("sample_trees_from_prior")

    def sample_node_parameters_from_prior(self) -> None:
        self._step("sample_node_parameters_from_prior")

    def latents(self) -> Array:
        return self.model.call("sampler_latents")

    def sigmas(self) -> Array:
        return self.model.call("sampler_sigmas")

    def squared_residuals(self) -> Array:
        return self.model.call("sampler_squared_residuals")

    def predict(self, X: Array, num_threads: int) -> Array:
        return self.model.call("sampler_predict", X=X)

    def nodes(self) -> Nodes:
        return as_nodes(self.model.call("sampler_nodes"))

    def _step(self, action: str, **arguments: Any) -> Any:
        stream, steps = (
            self.options.seed if isinstance(self.options.seed, RStream) else None,
            self.model.arguments["steps"],
        )
        step = {"action": action, "stream": stream and stream.state, **arguments}
        reply = self.model.call("sampler_step", step=step)
        steps[str(len(steps))] = step
        if stream:
            stream.set_state(reply["stream"])
        return reply["value"]
