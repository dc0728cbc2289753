"""The one record that each estimator keeps of its fit. It holds no threads, clients or settings that can change."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.bart.cross_fitting import CrossFitting
from twinforest.core.bart.data import ModelMatrix
from twinforest.core.bart.engine import Draws, LiveSampler, Posterior, Quantity, Query
from twinforest.core.bart.layout import Layout
from twinforest.core.bart.logistic import LogisticModel
from twinforest.core.bart.options import BartOptions
from twinforest.core.bart.short_fits import BartCrossFitting
from twinforest.core.bcf.options import BcfOptions
from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.engines import FittedNeighbours
from twinforest.core.forest.engine import FittedForest
from twinforest.core.forest.seeding import Seeding
from twinforest.core.formulas import Formula
from twinforest.core.results import Average
from twinforest.core.streams import RStream
from twinforest.core.typing import Array, Vector
from twinforest.core.vectors import check_numbers_or_scalar

TREATMENT, PROPENSITY = "(treatment)", "(propensity)"


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    sample: Sample
    seed: int | RStream | None
    departures: tuple[Departure, ...]
    match_r: bool
    treated: Any = None
    """The user's value of a two-valued treatment that is coded 1."""
    labels: pd.Index | None = None
    """The names of the columns of a prediction, if it has columns."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ForestFit(Fit):
    seed: int
    forest: FittedForest
    seedings: list[Seeding]
    """That of each forest that was merged into this one, or of this one alone."""
    levels: list[Any] = field(default_factory=list)
    """The user's names for the classes, the arms or the outcomes."""

    @property
    def num_trees(self) -> int:
        return sum(each.num_groups for each in self.seedings) * self.forest.spec.options.ci_group_size

    @property
    def w(self) -> Array:
        """The treatment, which only some forests have."""
        w = self.forest.spec.task.columns["w"]
        assert w is not None
        return w


@dataclass(frozen=True, kw_only=True, eq=False)
class SampledFit(Fit):
    seed: int | RStream
    matrix: ModelMatrix
    posterior: Draws
    event: Any
    """The user's value of a binary outcome that is coded 1, or None for a continuous one."""
    formula: Formula | None = None
    cluster_labels: pd.Index | None = None
    """What the sample's cluster numbers stand for."""

    @property
    def has_weight(self) -> Array:
        return np.ones(self.sample.num_rows, bool) if self.sample.weights is None else self.sample.weights > 0

    @property
    def used(self) -> Array | slice:
        """The rows that the sampler fitted."""
        return slice(None) if self.matrix.used is None else self.matrix.used

    @property
    def fitted_clusters(self) -> Array:
        """The numbers of the clusters that have intercepts, in the order of those."""
        assert self.sample.clusters is not None
        return np.unique(self.sample.clusters[self.used])

    def training_query(self, quantity: Quantity, rows: Array | slice, num_threads: int) -> Query:
        X, clusters = self.matrix.X, self.sample.clusters
        positions = np.arange(len(X))[rows] if self.matrix.used is None else None
        query = Query(X[rows], np.broadcast_to(self.matrix.offset, len(X))[rows], quantity, num_threads, positions)
        return self._completed(query, None if clusters is None else clusters[rows])

    def query(
        self, quantity: Quantity, X: Array | None, offset: Vector | None, clusters: Array | None, num_threads: int
    ) -> Query:
        """X has every encoded column, or is None for the training rows. `clusters` are numbers, with -1 for a new one.

        Without them, training rows are in their own clusters, and new rows in any.
        """
        if X is None and offset is None and clusters is None:
            return self.training_query(quantity, slice(None), num_threads)
        if X is not None and offset is None and len(self.matrix.offset) > 1:
            raise ValueError("The fit had an offset for each row, so new rows need theirs. Pass offset=.")
        clusters = self.sample.clusters if X is None and clusters is None else clusters
        X = self.matrix.X if X is None else self.matrix.layout.expand(X)
        offset = np.broadcast_to(self.matrix.offset, len(X)) if offset is None else offset
        return self._completed(
            Query(X, check_numbers_or_scalar(offset, "offset", len(X)), quantity, num_threads), clusters
        )

    def _completed(self, query: Query, clusters: Array | None) -> Query:
        if self.posterior.intercepts is None:
            return query
        # pandas gives -1, which is ANY_CLUSTER, for a cluster that it does not find.
        places = pd.Index(self.fitted_clusters).get_indexer(np.full(len(query.X), -1) if clusters is None else clusters)
        return replace(query, clusters=places, intercepts=self.posterior.intercepts)


@dataclass(frozen=True, kw_only=True, eq=False)
class CausalFit(SampledFit):
    w_hat: Array | None
    propensity_model: SampledFit | LogisticModel | None
    """What estimated `w_hat`, unless the user supplied it."""
    cross_fitting: CrossFitting | None
    """None in a fit from a format 1 file, which lacks the outcome."""

    @property
    def covariates(self) -> Array:
        """Those that the sampler sees. If all are constant, and so were dropped, a constant stands for them."""
        is_covariate = self.matrix.layout.sources < self.sample.X.shape[1]
        return self.matrix.X[:, is_covariate] if is_covariate.any() else np.nan_to_num(self.sample.X[:, :1])

    @property
    def w(self) -> Array:
        return self.matrix.X[:, self.matrix.layout.position(TREATMENT)]

    @property
    def effects_use_propensity(self) -> bool:
        return self.w_hat is not None and PROPENSITY in self.matrix.layout.names

    def _completed(self, query: Query, clusters: Array | None) -> Query:
        return replace(super()._completed(query, clusters), treatment=self.matrix.layout.position(TREATMENT))


@dataclass(frozen=True, kw_only=True, eq=False)
class BartFit(SampledFit):
    posterior: Posterior


@dataclass(frozen=True, kw_only=True, eq=False)
class CausalBartFit(CausalFit, BartFit):
    cross_fitting: BartCrossFitting | None
    has_raw_weights: bool = False
    """Whether the sampler got the weights on the user's own scale, as it does from bartCause."""


@dataclass(frozen=True, kw_only=True, eq=False)
class BcfFit(CausalFit):
    options: BcfOptions
    weighs_rows: bool
    """Whether the sampling weights entered the likelihood."""

    @property
    def effects_use_propensity(self) -> bool:
        """Only the prognostic forest sees it, and that cancels unless the effect is one on a probability."""
        return self.event is not None and super().effects_use_propensity


@dataclass(kw_only=True, eq=False)
class SamplerFit:
    """A sampler's present state. Unlike other records it changes, with every step."""

    sample: Sample
    """Its X, weights and index follow the changes that are made to the data."""
    seed: int | RStream
    departures: tuple[Departure, ...]
    """Those of the start. The chains have the later ones."""
    event: Any
    formula: Formula | None
    layout: Layout
    options: BartOptions
    chains: LiveSampler
    test: Array | None = None
    """The encoded test rows."""
    offset_test: Array | None = None
    inherits_offset: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class NeighboursFit(Fit):
    neighbours: FittedNeighbours


@dataclass(frozen=True, kw_only=True, eq=False)
class SlopeFit(Fit):
    w: Array
    y_hat: Array
    w_hat: Array
    slope: Average


@dataclass(frozen=True, kw_only=True, eq=False)
class FunctionFit(Fit):
    """The data for a user's function, which runs only once there are points to estimate."""

    y: Array
    w: Array
    last_call: dict[str, Any] = field(default_factory=dict)
