"""A quick, approximate look at all of a node's candidate covariates, four at a time.

Which split wins depends on the last bit of each gain, so the winner must be found with grf's own
arithmetic. That is slow, and most covariates are nowhere near winning. The survey gives each an upper bound
on its best gain, in integer arithmetic whose order is free, and the exact search skips those that fall short.

Nothing is sorted. A gauge packs what its score needs of a row into one integer, each row adds that to the
cell of its rank, and one pass over the cells meets every cut. Eight lanes hold two ranks of four covariates.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.node import SPARSEST, Node, renumber
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined, strategy
from twinforest.native.jit.lanes import (
    LANES,
    any_lane,
    get,
    larger,
    load,
    lower_half_moved_up,
    lower_half_twice,
    put,
    spread,
    store,
    upper_half_twice,
)

NO_SPLIT = -1.0
_GROUP = LANES // 2
# Ranks that span more than this many times the rows are renumbered from the pass's own counts.
_SPARSE = 1.7
# While the cells fit the cache, a longer pass still costs less than renumbering first.
_SPARSEST_IN_CACHE = 7
_CACHED_RANKS = 8192


class Survey(NamedTuple):
    """Working space. `cells` is all zeros between calls."""

    packed: Array
    cells: Array
    rows_up_to: Array
    scores: Array
    rank_sets: Array
    bounds: Array
    """The result: for each candidate, at least its best gain, or NO_SPLIT."""


def new_survey(most_rows: int, rank_sets: Array, num_columns: int) -> Survey:
    shape = (max(SPARSEST * most_rows, _CACHED_RANKS) + 2, _GROUP)
    return Survey(
        np.empty(most_rows, np.int64),
        aligned_zeros(shape, np.int64),
        aligned_zeros(shape, np.int32),
        np.empty(LANES, np.float32),
        rank_sets,
        np.empty(num_columns),
    )


@strategy
def bound_gains(rule: Any, survey: Survey, node: Node, columns: Array) -> float:
    """Fill `survey.bounds`, and return a gain that the best split probably exceeds."""
    return same_bounds(survey, columns, math.inf)


@strategy
def score_cuts(gauge: Any, sums: Any) -> tuple[Any, Any]:
    """From lanes of packed sums for the left child: its row counts, and scores that are NO_SPLIT beyond a limit."""
    raise NotImplementedError


@strategy
def gain_range(gauge: Any, score: float) -> tuple[float, float]:
    """Where the gain of a cut with this score lies."""
    raise NotImplementedError


@inlined
def same_bounds(survey: Survey, columns: Array, bound: float) -> float:
    for candidate in range(len(columns)):
        survey.bounds[candidate] = bound
    return 0.0


@inlined
def survey_with(gauge: Any, survey: Survey, node: Node, columns: Array) -> float:
    """`bound_gains`, once `survey.packed` is filled."""
    size, last, best_score = len(node.rows), len(columns) - 1, 0.0
    longest_pass = max(SPARSEST * size, min(_SPARSEST_IN_CACHE * size, _CACHED_RANKS))
    for candidate in range(len(columns)):
        column = get(columns, candidate)
        if get(node.spans, column) > longest_pass:
            node.spans[column] = renumber(survey.rank_sets, node.ranks, node.rows, column, get(node.spans, column))
    for first in range(0, len(columns), _GROUP):
        # Unused lanes repeat the last column.
        group = (
            get(columns, first),
            get(columns, min(first + 1, last)),
            get(columns, min(first + 2, last)),
            get(columns, min(first + 3, last)),
        )
        span = max(
            get(node.spans, group[0]), get(node.spans, group[1]), get(node.spans, group[2]), get(node.spans, group[3])
        )
        _tally(survey, node, group)
        _scan(gauge, survey, span)
        if span > _SPARSE * size:
            _renumber_by_counts(survey, node, group)
        for place in range(min(_GROUP, len(columns) - first)):
            score = float(max(get(survey.scores, place), get(survey.scores, _GROUP + place)))
            put(survey.bounds, first + place, NO_SPLIT if score < 0 else gain_range(gauge, score)[1])
            best_score = max(best_score, score)
    return gain_range(gauge, best_score)[0]


@inlined
def _tally(survey: Survey, node: Node, group: Any) -> None:
    for place in range(len(node.rows)):
        start, packed = get(node.rows, place) * node.ranks.shape[1], get(survey.packed, place)
        for lane in range(_GROUP):
            cell = _GROUP * get(node.ranks, start + group[lane]) + lane
            put(survey.cells, cell, get(survey.cells, cell) + packed)


@inlined
def _scan(gauge: Any, survey: Survey, span: int) -> None:
    """Score every cut and clear the cells."""
    missing = lower_half_twice(load(survey.cells, 0))
    any_missing = any_lane(missing != 0)
    left, best = spread(0), spread(np.float32(NO_SPLIT))
    for cell in range(0, _GROUP * span + 1, LANES):
        cells = load(survey.cells, cell)
        store(survey.cells, cell, 0)
        left = upper_half_twice(left) + (cells + lower_half_moved_up(cells))
        rows, scores = score_cuts(gauge, left)
        store(survey.rows_up_to, cell, rows)
        best = larger(best, scores)
        if any_missing:
            best = larger(best, score_cuts(gauge, left - missing)[1])
    store(survey.scores, 0, best)


@inlined
def _renumber_by_counts(survey: Survey, node: Node, group: Any) -> None:
    """The lesser of a rank and the count of rows up to it keeps order and ties, and never spreads them out."""
    ranks = node.ranks
    for place in range(len(node.rows)):
        start = get(node.rows, place) * ranks.shape[1]
        # All are read before any is written, since lanes may share a column.
        old = (
            get(ranks, start + group[0]),
            get(ranks, start + group[1]),
            get(ranks, start + group[2]),
            get(ranks, start + group[3]),
        )
        for lane in range(_GROUP):
            put(ranks, start + group[lane], min(old[lane], get(survey.rows_up_to, _GROUP * old[lane] + lane)))
    for lane in range(_GROUP):
        put(node.spans, group[lane], min(get(node.spans, group[lane]), len(node.rows)))
