"""The survival forest's labels: each row's event, less the hazard that it has lived through in the node."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.splitting.numbering import new_rank_sets
from twinforest.native.forest.statistics import FIRST_FREE, LABEL, MARKED, new_statistics, relabel, sum_statistics
from twinforest.native.jit.compiler import implements, inlined
from twinforest.native.jit.lanes import LANES, count_bits

# Columns of the statistics. Events are the marked rows. Relabeling turns TIME into how many of the node's own event
# times the row has reached.
TIME, HAZARD, FIRST_BLOCK = range(FIRST_FREE, FIRST_FREE + 3)
# Columns of the table of the node's event times, which count from 1. STEP is the rise of the Nelson–Aalen hazard, and
# NOISE the factor that the log-rank variance puts on the product of the two children's numbers at risk.
AT_RISK, EVENTS, STEP, NOISE, HAZARD_SO_FAR, NOISE_SO_FAR = range(6)
# A block of times ends when the number at risk has fallen by this factor.
_BLOCK_FALL = 0.67


class HazardRelabeling(NamedTuple):
    """The arrays are workspace, which the log-rank rule reads too."""

    fast: bool
    event_sets: Array
    times: Array
    num_times: Array


def hazard_relabeling(fast: bool, num_times: int) -> HazardRelabeling:
    return HazardRelabeling(fast, new_rank_sets(num_times + 1), np.empty((num_times + 2, 6)), np.zeros(1, np.int64))


def hazard_statistics(times: Array, events: Array, fast: bool) -> Array:
    statistics = new_statistics(len(times), None, LANES if fast else 2 * LANES)
    statistics[:, TIME], statistics[:, MARKED] = times, events
    return statistics


@implements(relabel, HazardRelabeling)
def _relabel(relabeling: HazardRelabeling, statistics: Array, totals: Array) -> bool:
    num_times = relabeling.num_times[0] = _number_event_times(relabeling.event_sets, statistics)
    if num_times < 2:
        return False
    times = relabeling.times[: num_times + 1]
    _tabulate(statistics, times)
    for place in range(len(statistics)):
        statistics[place, HAZARD] = times[np.uint64(statistics[place, TIME]), HAZARD_SO_FAR]
        statistics[place, LABEL] = statistics[place, MARKED] - statistics[place, HAZARD]
    if not relabeling.fast:
        _write_blocks(statistics, times)
    sum_statistics(statistics, totals)
    return True


@inlined
def _number_event_times(sets: Array, statistics: Array) -> int:
    for word in range(len(sets)):
        sets[word, 0] = 0
    for place in range(len(statistics)):
        time = int(statistics[place, TIME])
        sets[np.uint64(time >> 6), 0] |= int(statistics[place, MARKED]) << (time & 63)
    total = 0
    for word in range(len(sets)):
        sets[word, 1] = total
        total += count_bits(sets[word, 0])
    for place in range(len(statistics)):
        after = int(statistics[place, TIME]) + 1
        entry = sets[np.uint64(after >> 6)]
        statistics[place, TIME] = entry[1] + count_bits(entry[0] & ((1 << (after & 63)) - 1))
    return total


@inlined
def _tabulate(statistics: Array, times: Array) -> None:
    for time in range(len(times)):
        times[time, AT_RISK] = times[time, EVENTS] = 0
    for place in range(len(statistics)):
        times[np.uint64(statistics[place, TIME]), AT_RISK] += 1
        times[np.uint64(statistics[place, TIME]), EVENTS] += statistics[place, MARKED]
    at_risk, hazard, noise = len(statistics) - times[0, AT_RISK], 0.0, 0.0
    times[0, HAZARD_SO_FAR] = times[0, NOISE_SO_FAR] = 0
    for time in range(1, len(times)):
        row, leaving, events = times[time], times[time, AT_RISK], times[time, EVENTS]
        row[AT_RISK], row[STEP] = at_risk, events / at_risk
        row[NOISE] = (at_risk - events) / (at_risk - 1) * events / (at_risk * at_risk) if at_risk >= 2 else 0.0
        hazard, noise, at_risk = hazard + row[STEP], noise + row[NOISE], at_risk - leaving
        row[HAZARD_SO_FAR], row[NOISE_SO_FAR] = hazard, noise


@inlined
def _write_blocks(statistics: Array, times: Array) -> None:
    """For each block of times, write the NOISE that the row lives through, divided by the root of the block's total."""
    last, floor = 0, times[1, AT_RISK]
    for block in range(FIRST_BLOCK, statistics.shape[1]):
        start, floor = times[last, NOISE_SO_FAR], floor * _BLOCK_FALL
        while last + 1 < len(times) and times[last + 1, AT_RISK] > floor:
            last += 1
        length = times[last, NOISE_SO_FAR] - start
        scale = 1 / math.sqrt(length) if length > 0 else 0.0
        for place in range(len(statistics)):
            lived = times[np.uint64(min(int(statistics[place, TIME]), last)), NOISE_SO_FAR] - start
            statistics[place, block] = (lived + abs(lived)) / 2 * scale
