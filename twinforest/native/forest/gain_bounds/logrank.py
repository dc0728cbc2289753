"""The gain bound of the survival forest: U²/Σ left·right, with a sum over each child for each block of times.

The blocks' terms are rounded down, and U is raised by all that rounding can have taken, so a score is never too low.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.mean import ChildConstraint, constraint_on_marks, meets
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.bounds import BestCandidate, same_bounds, screen_cuts
from twinforest.native.forest.screening.further import further_part, has_further_records, parts_at
from twinforest.native.forest.screening.gain_bound import NO_SPLIT, Scale, Sums, added, at_step, no_sums, score_cuts
from twinforest.native.forest.screening.workspace import Screening, payload_bits
from twinforest.native.forest.statistics import LABEL, MARKED
from twinforest.native.jit.compiler import helper, implements, inlined
from twinforest.native.jit.lanes import LANES, absolute, converted, lane_numbers, spread, sum_lanes, where
from twinforest.native.jit.memory import FIELDS, get, load, load_every, put, store, store_records

_STEPS_IN_ALL = 2.0**30


@has_further_records
class LogRankGainBound(NamedTuple):
    """The sums are those of the labels and of the events. The blocks are in the further records."""

    size: int
    fewest_rows: int
    scale: Scale
    constraint: ChildConstraint
    num_records: int
    records: Array
    further_parts: Array
    block_totals: Array
    variance: Any


@inlined
def bound_by_log_rank(
    screening: Screening, node: Node, slots: Array, blocks: tuple[int, int], divisor: float
) -> BestCandidate:
    """`blocks` is a range of columns. Their products, over `divisor`, add up to at most the variance."""
    size, bits, largest = node.size, payload_bits(screening, node.size, False), 0.0
    if node.totals[MARKED] < 2 * node.limits.fewest_marked:
        return same_bounds(screening, slots, NO_SPLIT)
    for column in range(blocks[0], blocks[1]):
        largest = max(largest, node.totals[column])
    if size > 1 << (bits - 1) or not largest > 0:
        return same_bounds(screening, slots, math.inf)
    # The hazards add up to the events, so the absolute labels add up to at most twice those.
    step, block_step = 2 * node.totals[MARKED] / _STEPS_IN_ALL, largest / _STEPS_IN_ALL
    constraint, num_records = constraint_on_marks(screening, node), 1 + (blocks[1] - blocks[0] + FIELDS - 1) // FIELDS
    _write_records(screening, node, blocks, num_records, 1 / step, 1 / block_step)
    scale, tables = (
        Scale(0.0, step * math.sqrt(divisor) / block_step, 0.0, 0.0, 0.0),
        (screening.records, screening.further_parts),
    )
    bound = LogRankGainBound(
        size,
        node.limits.fewest_rows,
        scale,
        constraint,
        num_records,
        *tables,
        screening.record_totals,
        spread(np.float32(0)),
    )
    return screen_cuts(bound, screening, node, slots, bits)


@inlined
def _in_steps(node: Node, column: int, end: int, per_step: float, place: int) -> Any:
    """Rounded toward 0. A column from `end` on is all zeros."""
    if column >= end:
        return spread(np.int32(0))
    width = node.statistics.shape[1]
    values = load_every(node.statistics, place * width + column, width) * per_step
    return converted(where(lane_numbers() < node.size - place, values, 0), np.int32)


@helper
def _write_records(
    screening: Screening, node: Node, blocks: tuple[int, int], num_records: int, per_step: float, per_block_step: float
) -> None:
    """The payloads hold the events, and become the rows' places."""
    ones, end = spread(np.int32(1)), blocks[1]
    for place in range(0, node.size, LANES):
        labels = _in_steps(node, LABEL, LABEL + 1, per_step, place)
        store_records(screening.records, FIELDS * place, Sums(ones, labels, load(screening.payloads, place), ones))
        store(screening.payloads, place, lane_numbers() + place)
    for record in range(1, num_records):
        first, totals = blocks[0] + FIELDS * (record - 1), no_sums()
        for place in range(0, node.size, LANES):
            four = Sums(
                _in_steps(node, first, end, per_block_step, place),
                _in_steps(node, first + 1, end, per_block_step, place),
                _in_steps(node, first + 2, end, per_block_step, place),
                _in_steps(node, first + 3, end, per_block_step, place),
            )
            store_records(screening.records[record], FIELDS * place, four)
            totals = added(totals, four)
        for field in range(FIELDS):
            put(screening.record_totals, FIELDS * record + field, sum_lanes(totals[field]))


@inlined
def _product(left: Any, total: int) -> Any:
    return converted(left, np.float32) * converted(spread(np.int32(total)) - left, np.float32)


@implements(further_part, LogRankGainBound)
def _further_part(bound: LogRankGainBound, record: int, left: Sums) -> Any:
    totals, at = bound.block_totals, FIELDS * record
    first_two = _product(left.rows, get(totals, at)) + _product(left.first, get(totals, at + 1))
    return first_two + (_product(left.second, get(totals, at + 2)) + _product(left.third, get(totals, at + 3)))


@implements(at_step, LogRankGainBound)
def _at_step(bound: LogRankGainBound, step: int, missing_right: int) -> LogRankGainBound:
    return LogRankGainBound(*bound[:-1], parts_at(bound, step, missing_right))


@implements(score_cuts, LogRankGainBound)
def _score_cuts(bound: LogRankGainBound, left: Sums) -> Any:
    excess = converted(absolute(left.first) + left.rows + 1, np.float32)
    return where(meets(bound.constraint, left), excess * excess / bound.variance, NO_SPLIT)
