"""The rank-weighted average treatment effect (Yadlowsky et al. 2025): its request and its result."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.alignment import align_rows, shared_index
from twinforest.core.data import Sample, check_sample
from twinforest.core.departures import Departure
from twinforest.core.forest.averages import require_two_units
from twinforest.core.messages import quoted
from twinforest.core.results import FewEstimates, normal_intervals
from twinforest.core.streams import RStream
from twinforest.core.tables import as_frame
from twinforest.core.typing import Array, Table, Vector
from twinforest.core.vectors import check_grid, check_numbers, holds_numbers

# Predictions with fewer values than this can be put in their order by a sound rule too.
_MANY_VALUES = 20
_NARROW_GAP = 0.05

# As R's seq(0.1, 1, by = 0.1) rounds them.
DECILES = np.minimum(0.1 + 0.1 * np.arange(10), 1)


@dataclass(frozen=True, repr=False, eq=False)
class RankAverage(FewEstimates):
    """How well one or two rules pick out the rows with large effects, from `rank_average_treatment_effect`.

    The columns of `table` are also attributes. With one rule, `estimate` and the like are plain numbers.

    Attributes
    ----------
    title : str
        It names the target, AUTOC or QINI.
    table : DataFrame
        A row for each rule, with `estimate`, `std_error` (grf's `std.err`), `lower` and `upper`. With two rules, the
        third row is their difference.
    departures : tuple of Departure
        The differences from R that applied.
    toc : DataFrame
        The targeting operator characteristic, which is grf's `TOC`. For each rule `priority` and share `q`, it has the
        top rows' effect above the average, in the same four columns.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> ranked = forest.rank_average_treatment_effect(data.X[:, 0])
    >>> round(ranked.estimate, 1), len(ranked.toc)
    (0.7, 10)
    """

    toc: pd.DataFrame | None = None


class RankedEffects(NamedTuple):
    """What an engine computes. Both arrays are rules × (the effect, then the TOC at each q)."""

    estimates: Array
    std_errors: Array
    degrees_of_freedom: int | None = None
    """Only few clusters give these."""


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

    def result(self, found: RankedEffects) -> RankAverage:
        estimates, std_errors, degrees_of_freedom = found
        names = [*self.names, " - ".join(self.names)] if len(self.names) == 2 else self.names
        index = pd.MultiIndex.from_product([names, self.q], names=["priority", "q"])
        toc = normal_intervals(
            estimates[:, 1:].ravel(), std_errors[:, 1:].ravel() ** 2, self.level, index, None, degrees_of_freedom
        ).reset_index()
        index = pd.Index(names, name="priority")
        table = normal_intervals(estimates[:, 0], std_errors[:, 0] ** 2, self.level, index, None, degrees_of_freedom)
        if not self.num_samples:
            # R's standard errors are then 0, which would make every interval look exact.
            toc, table = (each.assign(lower=np.nan, upper=np.nan) for each in (toc, table))
        departures = () if degrees_of_freedom is None else (Departure.FEW_CLUSTERS,)
        return RankAverage(f"Rank-weighted average treatment effect ({self.target})", table, departures, toc)


def check_ranking(
    priorities: pd.DataFrame, target: str, q: Any, num_samples: int, seed: Any, level: float, match_r: bool
) -> RankingRequest:
    if priorities.shape[1] not in (1, 2):
        raise ValueError(f"priorities must have one or two columns, not {priorities.shape[1]}.")
    rules = [_as_numbers(rule.infer_objects(), match_r) for _, rule in priorities.items()]
    shares = DECILES if q is None else check_grid(q, "q")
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
        check_num_samples(num_samples),
        seed if isinstance(seed, RStream) else settings.r_seed(seed),
        settings.confidence_level(level),
    )


def check_num_samples(count: Any) -> int:
    if settings.whole_number("R", count, least=0) == 1:
        raise ValueError("R=1 gives no standard error. Use 2 or more half-samples, or R=0 for the estimates alone.")
    return int(count)


def _as_numbers(rule: pd.Series, match_r: bool) -> Array:
    """R ranks any factor by its levels, which unless someone ordered them follow the alphabet."""
    if isinstance(rule.dtype, pd.CategoricalDtype):
        has_order = rule.cat.ordered or match_r
        rule = rule.cat.codes.where(rule.notna()) if has_order else rule.astype(object).infer_objects()
    if not holds_numbers(rule):
        raise ValueError(
            f"priorities has the values {quoted(rule.dropna().unique())}, which have no order. Pass numbers, or "
            "pd.Categorical(values, categories, ordered=True) with the categories from lowest to highest."
        )
    return check_numbers(rule, "priorities", len(rule))


def refuse_own_predictions(request: RankingRequest, X: Array, predictions: list[Array]) -> None:
    """Priorities that were learnt from the rows that judge them find heterogeneity where there is none.

    `predictions` are the fit's own for the rows of X, out of bag and in sample.
    """
    for name, rule in zip(request.names, request.priorities.T, strict=True):
        if any(is_made_from(rule, own, X) for own in predictions):
            raise ValueError(
                f"The priorities {name!r} rank the rows as this fit's own predictions do, so they would look good "
                "even if the effect were constant. Make them with a forest that was fitted on other rows."
            )


def is_made_from(rule: Array, own: Array, X: Array) -> bool:
    """Whether the rule follows the order of `own` too closely to have come from the covariates X in another way."""
    if np.ptp(own) and np.array_equal(rule, own):
        return True
    gaps = _gaps_if_monotone(rule, own)
    # A sound rule can agree with the predictions where they fall into a few groups that lie well apart, or where
    # both just follow one covariate.
    if gaps is None or len(np.unique(own)) < _MANY_VALUES or gaps.min() > _NARROW_GAP * own.std():
        return False
    return all(_gaps_if_monotone(rule, column) is None for column in X.T)


def _gaps_if_monotone(rule: Array, values: Array) -> Array | None:
    """How far `values` move at each step of `rule`, or None unless the rule only rises or only falls with them."""
    order = np.argsort(values, kind="stable")
    steps, gaps = np.diff(rule[order]), np.diff(values[order])
    is_monotone = (steps > 0).any() != (steps < 0).any() and not steps[gaps == 0].any()
    return gaps[steps != 0] if is_monotone else None


def check_given_scores(
    scores: Vector, priorities: Table, sample_weight: Vector | None, clusters: Vector | None
) -> tuple[Sample, pd.DataFrame]:
    """The sample's one column is the scores."""
    index = shared_index(scores=scores, priorities=priorities, sample_weight=sample_weight, clusters=clusters)
    frame = as_frame(align_rows(priorities, index, "priorities"), "priorities")
    if len(frame) != len(scores):
        raise ValueError(f"There are {len(scores):,} scores, but priorities has {len(frame):,} rows.")
    column = check_numbers(scores, "scores", len(frame))
    sample = check_sample(column if index is None else pd.Series(column, index), sample_weight, clusters)
    if sample.weights is not None and not sample.weights.all():
        raise ValueError("sample_weight must be above 0 here. Leave out the rows of weight 0.")
    require_two_units(sample, np.arange(len(frame)))
    return sample, frame
