"""What a fit asks of whoever grows the forest, and what it gets back."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from twinforest.core.data import Sample
from twinforest.core.departures import Departure
from twinforest.core.forest.options import ForestOptions
from twinforest.core.forest.tuning import Tuning, TuningOutput
from twinforest.core.typing import Array


@dataclass(frozen=True)
class ForestRequest:
    sample: Sample
    options: ForestOptions
    columns: dict[str, Any]
    """grf's data arguments besides X, in lower case. A nuisance that is None is to be estimated."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The checked settings that only this kind of forest has."""
    tuning: Tuning | None = None
    match_r: bool = False
    source: Any = None
    """Trees that R has already grown, to be used in place of new ones."""


class FittedForest(Protocol):
    """The numbers of one fit. X is an encoded matrix, or None for out of bag. NaN marks too few votes."""

    departures: tuple[Departure, ...]
    nuisances: dict[str, Array]
    tuning: TuningOutput | None

    def predict(self, X: Array | None, **options: Any) -> Array: ...
    def split_frequencies(self, max_depth: int) -> Array: ...
