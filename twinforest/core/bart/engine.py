"""The seam between a BART estimator and its engine, and the questions that a posterior or a live sampler answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol, TypeVar

from twinforest.core.bart.cross_validation import CrossValidation
from twinforest.core.bart.data import BartData
from twinforest.core.bart.options import BartOptions
from twinforest.core.departures import Departure
from twinforest.core.streams import RStream
from twinforest.core.typing import Array

Quantity = Literal["latent", "mean", "effect"]
Result = TypeVar("Result")
ANY_CLUSTER = -1
"""In place of a row's cluster: its intercept is integrated out."""


@dataclass(frozen=True)
class Query:
    X: Array
    offset: Array
    quantity: Quantity
    """"mean" is a probability under probit. "effect" is its change as the column `treatment` goes from 0 to 1."""
    num_threads: int
    rows: Array | None = None
    """The points' positions, if they are training rows as they were."""
    treatment: int = -1
    clusters: Array | None = None
    """Each point's place among `intercepts`, or ANY_CLUSTER. With None, the trees answer alone."""
    intercepts: Array | None = None
    """chains × draws × clusters."""

    def part(self, points: slice) -> "Query":
        rows, clusters = (None if each is None else each[points] for each in (self.rows, self.clusters))
        return replace(self, X=self.X[points], offset=self.offset[points], rows=rows, clusters=clusters)

    def in_arm(self, arm: float | Array) -> "Query":
        """The mean outcome at the same points, with this treatment."""
        X = self.X.copy()
        X[:, self.treatment] = arm
        return replace(self, X=X, quantity="mean", rows=None)


class Nodes(NamedTuple):
    """The nodes of many trees, each tree in pre-order. All positions count from 0."""

    chain: Array
    draw: Array
    tree: Array
    rows: Array
    column: Array
    """The sampler's column, or -1 for a leaf."""
    value: Array
    """The cut, or a leaf's value in working units."""


class Draws(Protocol):
    """What any sampled model answers. A summary has the columns mean, standard deviation and two limits."""

    sigma: Array
    """chains × draws, as is `tau`."""

    @property
    def tau(self) -> Array | None:
        """The standard deviation of the random intercepts, if there are any."""

    @property
    def intercepts(self) -> Array | None:
        """chains × draws × clusters."""

    def draws(self, query: Query) -> Array:
        """chains × draws × rows."""

    def means(self, query: Query) -> Array: ...

    def summaries(self, query: Query, level: float, predictive: bool) -> Array: ...

    def average(self, query: Query, level: float, weights: Array | None = None) -> tuple[Array, Array]:
        """The weighted mean over the rows within each draw, as chains × draws, and its summary."""


class Posterior(Draws, Protocol):
    """BART's."""

    k: Array
    sigest: float
    stream_state: Array | None
    """Where the fit left R's global stream. A fit from an old file does not know."""
    departures: tuple[Departure, ...]

    def split_counts(self) -> Array:
        """chains × draws × columns."""

    def nodes(self, X: Array) -> Nodes:
        """X holds the rows that were fitted."""


class Sweeps(NamedTuple):
    """What a live sampler recorded. Each array begins with chains × draws."""

    sigma: Array
    k: Array
    train: Array
    split_counts: Array
    test: Array | None
    """Without any offset."""


class LiveSampler(Protocol):
    """Chains that go on from where they stopped. docs/bart.md says what each change does to the trees.

    It can be pickled and deep-copied. If its seed is a stream, it draws from that very object.
    """

    departures: set[Departure]

    def run(self, n_burn: int, n_samples: int, test: Array | None, num_threads: int) -> Sweeps: ...

    def set_response(self, y: Array) -> None: ...

    def set_offset(self, offset: Array, update_scale: bool) -> None: ...

    def set_weights(self, weights: Array) -> None: ...

    def set_sigma(self, sigma: Array) -> None: ...

    def set_model(self, options: BartOptions) -> None:
        """Take on these options' priors."""

    def set_predictor(self, X: Array, columns: Array, force_update: bool, update_cut_points: bool) -> bool:
        """X has all columns, of which `columns` have changed. Return whether the change was made."""

    def set_data(self, data: BartData) -> None: ...

    def sample_trees_from_prior(self) -> None: ...

    def sample_node_parameters_from_prior(self) -> None: ...

    def latents(self) -> Array:
        """chains × rows."""

    def sigmas(self) -> Array: ...

    def squared_residuals(self) -> Array: ...

    def predict(self, X: Array, num_threads: int) -> Array:
        """chains × draws × rows, without any offset. The draws are those kept, or else the current trees as one."""

    def nodes(self) -> Nodes:
        """Of the same draws."""


class BartEngine(Protocol):
    def sample(self, data: BartData, options: BartOptions, num_threads: int) -> Posterior: ...

    def start(self, data: BartData, options: BartOptions, keep_trees: bool) -> LiveSampler: ...

    def cross_validate(
        self, data: BartData, options: BartOptions, plan: CrossValidation, num_threads: int
    ) -> tuple[Array, set[Departure]]:
        """The losses, as cells × replications."""

    def for_each_fold(self, work: Callable[[int], Result], folds: range, num_threads: int) -> list[Result]:
        """Run several small fits, at once if the engine can."""

    def draw_normals(self, stream: RStream, count: int) -> Array: ...

    def draw_events(self, stream: RStream, chances: Array) -> Array:
        """R's `rbinom(length(chances), 1, chances)`."""

    def draw_seed(self, stream: RStream) -> int:
        """R's `sample.int(.Machine$integer.max, 1)`."""
