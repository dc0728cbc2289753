"""Screening a large node, by adding each row to the bin of its rank.

A column with few values has a bin for each. Any other is coarse: its ranks share bins, few enough to stay in the
cache, and the cuts inside a bin are only bounded. Bin 0 is for missing values.
"""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import MISSING
from twinforest.native.forest.screening.gain_bound import (
    NO_SPLIT,
    BestCuts,
    Sums,
    added,
    at_step,
    bound_between,
    has_enough_rows,
    no_cuts,
    no_sums,
    score_cuts,
    unpack,
    with_cuts,
)
from twinforest.native.forest.screening.workspace import CHUNK, Screening, num_bins
from twinforest.native.jit.compiler import inlined, strategy
from twinforest.native.jit.lanes import (
    LANES,
    converted,
    lane_bits,
    larger,
    largest_lane,
    smaller,
    spread,
    where,
)
from twinforest.native.jit.memory import FIELDS, add_record, get, load, load_records, store, store_records

BIN = LANES * FIELDS
_SAMPLED_ROWS = 128


class _Binning(NamedTuple):
    """The bins of eight covariates, as lanes.

    A rank's bin is 1 + (rank - lowest) × bins_per_rank, but not beyond the first or the last.
    """

    lowest: Any
    bins_per_rank: Any
    last: Any
    coarse: Any
    end: int
    """How many bins the covariate with the most has."""
    num_columns: int


@strategy
def prepare_bins(bound: Any, screening: Screening, ranks: Array, binning: _Binning) -> None:
    """Let a bound use the cells before the cuts are scored. It must leave them cleared."""


@inlined
def unpack_terms(bound: Any, screening: Screening) -> None:
    for place in range(0, bound.size, LANES):
        store_records(screening.terms, FIELDS * place, unpack(bound, load(screening.payloads, place)))


@inlined
def screen_by_binning(bound: Any, screening: Screening, ranks: Array, spans: Array) -> BestCuts:
    """`ranks` is rows × lanes, for eight covariates, and `spans` starts with the highest ranks of those eight."""
    binning = _choose_bins(ranks, bound.size, converted(load(spans, 0), np.int32), min(len(spans), LANES))
    prepare_bins(bound, screening, ranks[: bound.size], binning)
    fill_cells(screening, screening.terms, ranks[: bound.size], binning)
    end, has_missing = binning.end, load_records(screening.cells, 0)[0] > 0
    best_cuts = no_cuts()
    # The second sweep leaves the missing rows on the right.
    for first in range(1 + (lane_bits(has_missing) != 0)):
        found = _sweep(bound, screening.cells, first, end, binning.coarse)
        if first:
            others = larger(best_cuts.others, where(has_missing, larger(found.best, found.others), NO_SPLIT))
            found = BestCuts(best_cuts.best, best_cuts.rank, others)
        best_cuts = found
    clear_cells(screening.cells, end)
    # A coarse bin's number is no rank, so there the best cut must not pass as unrivalled.
    others = where(binning.coarse, larger(best_cuts.best, best_cuts.others), best_cuts.others)
    return BestCuts(best_cuts.best, best_cuts.rank, others)


@inlined
def _choose_bins(group: Array, size: int, spans: Any, num_columns: int) -> _Binning:
    """Splits further up may have narrowed a coarse column, so its bins cover only the range of a sample."""
    coarse = spans > num_bins(size)
    lowest, highest = where(coarse, spans, 1), spread(np.int32(0))
    for sampled in range(_SAMPLED_ROWS if lane_bits(coarse) else 0):
        ranks = converted(load(group, LANES * (sampled * size // _SAMPLED_ROWS)), np.int32)
        lowest, highest = where(ranks == MISSING, lowest, smaller(lowest, ranks)), larger(highest, ranks)
    last = smaller(spans, num_bins(size))
    bins_per_rank = converted(last, np.float32) / converted(larger(highest - lowest, 1), np.float32)
    return _Binning(lowest, where(coarse, bins_per_rank, 1), last, coarse, largest_lane(last) + 1, num_columns)


@inlined
def _bins_of(ranks: Any, binning: _Binning) -> Any:
    position = converted(converted(ranks, np.int32) - binning.lowest, np.float32) * binning.bins_per_rank
    bins = converted(smaller(larger(position + 1, 1), converted(binning.last, np.float32)), np.int32)
    return where(ranks != MISSING, bins, MISSING)


@inlined
def fill_cells(screening: Screening, terms: Array, ranks: Array, binning: _Binning) -> None:
    for start in range(0, len(ranks), CHUNK):
        bins = ranks[start : start + CHUNK]
        if lane_bits(binning.coarse):
            for place in range(len(bins)):
                store(screening.keys, LANES * place, _bins_of(load(bins, LANES * place), binning))
            bins = screening.keys[: len(bins)]
        _tally(screening.cells, bins, terms[start:], binning.num_columns)


@inlined
def clear_cells(cells: Array, end: int) -> None:
    for offset in range(0, BIN * end, LANES):
        store(cells, offset, 0)


@inlined
def _tally(cells: Array, bins: Array, terms: Array, num_columns: int) -> None:
    for place in range(len(bins)):
        record = load(terms, FIELDS * place)
        for lane in range(LANES):  # A fixed count lets the compiler unroll it.
            if lane < num_columns:
                add_record(cells, BIN * get(bins, LANES * place + lane) + FIELDS * lane, record)


@inlined
def _sweep(bound: Any, cells: Array, first: int, end: int, coarse: Any) -> BestCuts:
    left, best_cuts = no_sums(), no_cuts()
    for number in range(first, end):
        before, cell = left, Sums(*load_records(cells, BIN * number))
        left, here = added(left, cell), at_step(bound, number, first)
        is_cut = (cell.rows > 0) & has_enough_rows(bound, left)
        best_cuts = with_cuts(best_cuts, where(is_cut, score_cuts(here, left), NO_SPLIT), spread(np.uint32(number)))
        if number != MISSING and lane_bits(coarse):
            inside = where(coarse & (cell.rows > 1), bound_between(here, before, left), NO_SPLIT)
            best_cuts = BestCuts(best_cuts.best, best_cuts.rank, larger(best_cuts.others, inside))
    return best_cuts
