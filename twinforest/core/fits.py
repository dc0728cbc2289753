"""The one record that each estimator keeps of its fit. It holds no threads, clients or settings that can change."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.bart.cross_fitting import CrossFitting
from twinforest.core.bart.data import ModelMatrix
from twinforest.core.bart.engine import Posterior, Quantity, Query
from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.engines import FittedNeighbours
from twinforest.core.forest.engine import FittedForest
from twinforest.core.forest.seeding import Seeding
from twinforest.core.results import Average
from twinforest.core.streams import RStream
from twinforest.core.typing import Array, Vector
from twinforest.core.vectors import check_numbers_or_scalar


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
class BartFit(Fit):
    seed: int | RStream
    matrix: ModelMatrix
    posterior: Posterior
    event: Any
    """The user's value of a binary outcome that is coded 1, or None for a continuous one."""

    @property
    def has_weight(self) -> Array:
        return np.ones(self.sample.num_rows, bool) if self.sample.weights is None else self.sample.weights > 0

    def training_query(self, quantity: Quantity, rows: Array | slice, num_threads: int) -> Query:
        X = self.matrix.X
        offset = np.broadcast_to(self.matrix.offset, len(X))[rows]
        return Query(X[rows], offset, quantity, num_threads, np.arange(len(X))[rows])

    def query(self, quantity: Quantity, X: Array | None, offset: Vector | None, num_threads: int) -> Query:
        """X has every encoded column, or is None for the training rows."""
        if X is None and offset is None:
            return self.training_query(quantity, slice(None), num_threads)
        if offset is None and len(self.matrix.offset) > 1:
            raise ValueError("The fit had an offset for each row, so new rows need theirs. Pass offset=.")
        X = self.matrix.X if X is None else X[:, self.matrix.kept]
        given = self.matrix.offset[0] if offset is None else offset
        return Query(X, check_numbers_or_scalar(given, "offset", len(X)), quantity, num_threads)


@dataclass(frozen=True, kw_only=True, eq=False)
class CausalBartFit(BartFit):
    w_hat: Array | None
    propensity_model: BartFit | None
    """What estimated `w_hat`, unless the user supplied it."""
    cross_fitting: CrossFitting | None
    """None in a fit from a format 1 file, which lacks the outcome."""

    @property
    def w(self) -> Array:
        return self.matrix.X[:, -1]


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
