"""A quick, approximate look at all of a node's candidate covariates, eight at a time.

Which split wins depends on the last bit of each gain, so the winner must be found with grf's own
arithmetic. That is slow, and most covariates are nowhere near winning. The survey gives each an upper bound
on its best gain, in integer arithmetic whose order is free, and the exact search skips those that fall short.

Nothing is sorted. Each row adds its label to the cell of its rank, and one pass over the cells meets every
cut. So that this pass stays short as nodes shrink, the rows' ranks are renumbered once they become sparse.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import MISSING
from twinforest.native.forest.statistics import LABEL, MARKED, NodeLimits
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.jit.lanes import (
    LANES,
    any_lane,
    int_to_float32,
    load,
    low_int32,
    spread,
    store,
    where,
)

NO_SPLIT = -1.0
_LABEL_UNITS = 2.0**30
_ROUNDING = 2.0**-53
_MOST_COUNTED_BITS = 15
_LANE_NUMBERS = np.arange(LANES, dtype=np.int32)


class Survey(NamedTuple):
    """Working space. `cells` is all zeros between calls."""

    packed: Array
    """For each row of the node: its centred label in the high half, and its mark and a 1 in the low half."""
    cells: Array
    """ranks × lanes: sums of `packed`."""
    dense_ranks: Array
    scores: Array
    bounds: Array
    """The result: for each candidate, at least its best gain, or NO_SPLIT."""


class _Counts(NamedTuple):
    """Where the counts lie in a packed sum, and the range that each must be in for the left child."""

    bits: int
    rows: int
    fewest_rows: int
    fewest_marked: int
    most_marked: int
    fewest_unmarked: int
    most_unmarked: int


def new_survey(most_rows: int, highest_rank: int, num_columns: int) -> Survey:
    return Survey(
        np.empty(most_rows, np.int64),
        aligned_zeros((highest_rank + 1, LANES), np.int64),
        aligned_zeros((highest_rank + 1, LANES), np.int32),
        np.empty(LANES, np.float32),
        np.empty(num_columns),
    )


@helper
def survey_candidates(
    survey: Survey,
    ranks: Array,
    rows: Array,
    columns: Array,
    statistics: Array,
    totals: Array,
    limits: NodeLimits,
) -> None:
    """Fill `survey.bounds`. Afterwards the rows' ranks on these columns are at most twice their count."""
    size = len(rows)
    mean = totals[LABEL] / size
    unit, slack = _label_scale(statistics, mean)
    bounded = limits.plain_gain and slack < math.inf
    counts = _admissible_counts(size, int(totals[MARKED]), limits)
    _pack(statistics, mean, 1 / unit if bounded and unit > 0 else 0.0, counts, survey.packed)
    # Rounding each label to a whole unit moves the root of a score by no more than this.
    rounding = 0.51 * math.sqrt(size / limits.fewest_rows)
    for first in range(0, len(columns), LANES):
        chunk = columns[first : first + LANES]
        _tally(survey, ranks, rows, chunk)
        if _scan(survey, counts, len(chunk)):
            _renumber(survey, ranks, rows, chunk)
        for place in range(len(chunk)):
            # With C the left child's sum of centred labels, the gain is n·mean² + n·C²/(n_left·n_right).
            root = (math.sqrt(abs(survey.scores[place])) * (1 + 1e-6) + rounding) * unit
            bound = size * (mean * mean + root * root) + slack if bounded else math.inf
            survey.bounds[first + place] = NO_SPLIT if survey.scores[place] < 0 else bound


@inlined
def _label_scale(statistics: Array, mean: float) -> tuple[float, float]:
    """The unit in which sums of centred labels fit 32 bits, and a bound on the exact search's rounding."""
    size = len(statistics)
    total = largest = 0.0
    for place in range(size):
        distance = abs(statistics[place, LABEL] - mean)
        total += distance
        largest = max(largest, distance)
    magnitude = total + size * abs(mean)
    if not (magnitude == 0 or 1e-100 < magnitude < 1e100):
        return 0.0, math.inf  # Squares may leave the range of a double.
    return total / _LABEL_UNITS, 32 * size * _ROUNDING * magnitude * (largest + abs(mean))


@inlined
def _admissible_counts(size: int, marked: int, limits: NodeLimits) -> _Counts:
    if size >> _MOST_COUNTED_BITS:
        # There is no room for the marks. Ignoring a limit only loosens the bound.
        return _Counts(31, size, limits.fewest_rows, 0, 0, 0, size)
    return _Counts(
        _MOST_COUNTED_BITS,
        size,
        limits.fewest_rows,
        limits.fewest_marked,
        marked - limits.fewest_marked,
        limits.fewest_unmarked,
        size - marked - limits.fewest_unmarked,
    )


@inlined
def _pack(statistics: Array, mean: float, scale: float, counts: _Counts, packed: Array) -> None:
    mark = 1 << counts.bits if counts.bits == _MOST_COUNTED_BITS else 0
    for place in range(len(statistics)):
        label = int(np.rint((statistics[place, LABEL] - mean) * scale)) if scale else 0
        packed[place] = (label << 32) + mark * int(statistics[place, MARKED]) + 1


@inlined
def _lane_columns(chunk: Array) -> Any:
    """The chunk as a tuple, which stays in registers. Unused lanes repeat the last column."""
    last = len(chunk) - 1
    return (
        chunk[0], chunk[min(1, last)], chunk[min(2, last)], chunk[min(3, last)],
        chunk[min(4, last)], chunk[min(5, last)], chunk[min(6, last)], chunk[last],
    )  # fmt: skip


@inlined
def _tally(survey: Survey, ranks: Array, rows: Array, chunk: Array) -> None:
    columns = _lane_columns(chunk)
    for place in range(len(rows)):
        row_ranks, packed = ranks[rows[place]], survey.packed[place]
        # A constant trip count is unrolled, and its test is then predicted perfectly.
        for lane in range(LANES):
            if lane < len(chunk):
                survey.cells[row_ranks[columns[lane]], lane] += packed


@inlined
def _scan(survey: Survey, counts: _Counts, num_lanes: int) -> bool:
    """Score every cut and clear the cells. Return whether the ranks are sparse enough to renumber."""
    missing = load(survey.cells, MISSING)
    any_missing = any_lane(missing != 0)
    store(survey.cells, MISSING, 0)
    left = missing
    best = _score(left, counts)
    distinct = spread(np.int32(0))
    rank = 0
    row_bits = (1 << counts.bits) - 1
    in_use = load(_LANE_NUMBERS, 0) < num_lanes
    while any_lane(in_use & (low_int32(left) & row_bits < counts.rows)):
        rank += 1
        cell = load(survey.cells, rank * LANES)
        store(survey.cells, rank * LANES, 0)
        left += cell
        distinct = where(cell != 0, distinct + 1, distinct)
        store(survey.dense_ranks, rank * LANES, distinct)
        best = _larger(best, _score(left, counts))
        if any_missing:
            best = _larger(best, _score(left - missing, counts))
    store(survey.scores, 0, best)
    return not any_lane(distinct + distinct >= rank)


@inlined
def _score(left: Any, counts: _Counts) -> Any:
    """C²/(n_left·n_right) in each lane, or NO_SPLIT where the cut breaks a limit."""
    packed_counts = low_int32(left)
    rows = packed_counts & ((1 << counts.bits) - 1)
    marked = packed_counts >> counts.bits
    unmarked = rows - marked
    admissible = (rows >= counts.fewest_rows) & (rows <= counts.rows - counts.fewest_rows)
    admissible &= (marked >= counts.fewest_marked) & (marked <= counts.most_marked)
    admissible &= (unmarked >= counts.fewest_unmarked) & (unmarked <= counts.most_unmarked)
    label = int_to_float32(low_int32(left >> 32))
    right_rows = spread(np.int32(counts.rows)) - rows
    return where(admissible, label * label / (int_to_float32(rows) * int_to_float32(right_rows)), NO_SPLIT)


@inlined
def _larger(first: Any, second: Any) -> Any:
    return where(first > second, first, second)


@inlined
def _renumber(survey: Survey, ranks: Array, rows: Array, chunk: Array) -> None:
    """Order and ties among the node's rows are kept, and MISSING stays MISSING."""
    columns = _lane_columns(chunk)
    for place in range(len(rows)):
        row_ranks = ranks[rows[place]]
        for lane in range(LANES):
            if lane < len(chunk):
                row_ranks[columns[lane]] = survey.dense_ranks[row_ranks[columns[lane]], lane]
