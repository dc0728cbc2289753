"""The rank-weighted average treatment effect (Yadlowsky et al. 2025): its request and its result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.data import Sample, check_sample
from twinforest.core.forest.averages import require_two_units
from twinforest.core.results import Estimates, normal_intervals
from twinforest.core.streams import RStream
from twinforest.core.tables import as_frame, shared_index
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_grid, check_numbers


@dataclass(frozen=True, repr=False, eq=False)
class RankAverage(Estimates):
    """With two rules, the third row is their difference. With one, `estimate` and the like are plain numbers."""

    toc: pd.DataFrame | None = None
    """The targeting operator characteristic: for each rule and share q, the top rows' effect above the average."""

    def _column(self, name: str) -> Any:
        return float(self.table[name].iloc[0]) if len(self.table) == 1 else self.table[name]


@dataclass(frozen=True)
class RankingRequest:
    priorities: Array
    """rows × rules."""
    names: list[str]
    target: str
    q: Array
    num_samples: int
    seed: int | RStream
    level: float

    def result(self, estimates: Array, std_errors: Array) -> RankAverage:
        """Both are rules × (the effect, then the TOC at each q)."""
        names = [*self.names, " - ".join(self.names)] if len(self.names) == 2 else self.names
        index = pd.MultiIndex.from_product([names, self.q], names=["priority", "q"])
        toc = normal_intervals(
            estimates[:, 1:].ravel(), std_errors[:, 1:].ravel() ** 2, self.level, index
        ).reset_index()
        table = normal_intervals(estimates[:, 0], std_errors[:, 0] ** 2, self.level, pd.Index(names, name="priority"))
        return RankAverage(f"Rank-weighted average treatment effect ({self.target})", table, toc=toc)


def check_ranking(
    priorities: pd.DataFrame, target: str, q: Any, num_samples: int, seed: Any, level: float
) -> RankingRequest:
    if priorities.shape[1] not in (1, 2):
        raise ValueError(f"priorities must have one or two columns, not {priorities.shape[1]}.")
    rules = []
    for _, rule in priorities.items():
        if isinstance(rule.dtype, pd.CategoricalDtype):
            rule = rule.cat.codes.where(rule.notna())
        rules.append(check_numbers(rule, "priorities", len(rule)))
    # As R's seq(0.1, 1, by = 0.1) rounds them.
    shares = np.minimum(0.1 + 0.1 * np.arange(10), 1) if q is None else check_grid(q, "q")
    if shares[0] <= 0 or abs(shares[-1] - 1) > 1e-12:
        raise ValueError(f"q must rise from above 0 to 1, but runs from {shares[0]:g} to {shares[-1]:g}.")
    return RankingRequest(
        np.column_stack(rules),
        [
            f"priority{place + 1}" if isinstance(name, int) else str(name)
            for place, name in enumerate(priorities.columns)
        ],
        settings.one_of("target", str(target).upper(), ("AUTOC", "QINI")),
        np.append(shares[:-1], 1.0),
        settings.whole_number("R", num_samples, least=2),
        seed if isinstance(seed, RStream) else settings.r_seed(seed),
        settings.confidence_level(level),
    )


def check_given_scores(
    scores: Vector, priorities: Table, sample_weight: Vector | None, clusters: Vector | None
) -> tuple[Sample, pd.DataFrame]:
    """The sample's one column is the scores."""
    shared_index(scores=scores, priorities=priorities, sample_weight=sample_weight, clusters=clusters)
    frame = as_frame(priorities, "priorities")
    if len(frame) != len(scores):
        raise ValueError(f"There are {len(scores):,} scores, but priorities has {len(frame):,} rows.")
    sample = check_sample(check_numbers(scores, "scores", len(frame)), sample_weight, clusters)
    if sample.weights is not None and not sample.weights.all():
        raise ValueError("sample_weight must be above 0 here. Leave out the rows of weight 0.")
    require_two_units(sample, np.arange(len(frame)))
    return sample, frame
