"""The kernels of a Qini curve: each row's worthwhile arms, and the gain along the path that buys them in turn."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.jit.memory import get, put
from twinforest.native.random.mt64 import seed_generator, shuffle

CONTROL = -1
OLD_COST, NEW_COST, OLD_SCORE, NEW_SCORE = range(4)


class Steps(NamedTuple):
    """Each step moves one row to a dearer arm."""

    units: Array
    """The row's cluster, or else the row."""
    amounts: Array
    """steps × (OLD_COST, NEW_COST, OLD_SCORE, NEW_SCORE), with the row's weight in them."""
    ends_tie: Array
    """False if the next step is as good. A run of such steps is one straight stretch of the curve."""


class Points(NamedTuple):
    """Workspace, for the corners of a curve. The first is the origin."""

    spends: Array
    gains: Array


@kernel
def find_hulls(rewards: Array, costs: Array, order: Array, hulls: Array, slopes: Array) -> None:
    """List each row's arms on the upper hull of reward against cost, with the slope into each.

    `hulls` starts full of CONTROL. `order` starts as 0, 1, …, and as in maq each row's sort goes on from the last.
    """
    for row in range(len(rewards)):
        reward, cost, hull, size = rewards[row], costs[row], hulls[row], 0
        _sort_by(cost, order)
        for arm in order:
            while size and _slope(reward, cost, hull[size - 1], arm) > slopes[row, size - 1]:
                size -= 1
            top = hull[size - 1] if size else CONTROL
            if reward[arm] > (reward[top] if size else 0.0):
                hull[size], slopes[row, size] = arm, _slope(reward, cost, top, arm)
                size += 1
        hull[size:] = CONTROL


@inlined
def _sort_by(keys: Array, order: Array) -> None:
    for end in range(1, len(order)):
        item, place = order[end], end
        while place and keys[order[place - 1]] > keys[item]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = item


@inlined
def _slope(reward: Array, cost: Array, old: int, new: int) -> float:
    if old == CONTROL:
        return reward[new] / cost[new]
    return (reward[new] - reward[old]) / (cost[new] - cost[old])


@kernel
def draw_half(generator: Array, seed: int, units: Array, is_drawn: Array) -> None:
    """Set `is_drawn` to 1 for half the units, and to 0 for the others. `units` is workspace."""
    seed_generator(generator, seed)
    for unit in range(len(units)):
        units[unit], is_drawn[unit] = unit, 0
    shuffle(generator, units)
    for place in range(len(units) // 2):
        put(is_drawn, get(units, place), 1)


@kernel
def follow_path(steps: Steps, is_drawn: Array, factor: float, budget: float, points: Points) -> int:
    """Take the steps of the drawn units, with their amounts times `factor`. Return the number of points."""
    spend = gain = 0.0
    points.spends[0], points.gains[0], count, is_pending = 0.0, 0.0, 1, 0
    for step in range(len(steps.units)):
        # The other units' steps add zeros, which is quicker than a branch that cannot be predicted.
        drawn, ends_tie, first = get(is_drawn, get(steps.units, step)), get(steps.ends_tie, step), 4 * step
        scale = factor * drawn
        spend = spend - scale * get(steps.amounts, first + OLD_COST) + scale * get(steps.amounts, first + NEW_COST)
        gain = gain - scale * get(steps.amounts, first + OLD_SCORE) + scale * get(steps.amounts, first + NEW_SCORE)
        put(points.spends, count, spend)
        put(points.gains, count, gain)
        is_pending |= drawn
        count, is_pending = count + (is_pending & ends_tie), is_pending & ~ends_tie
        if spend >= budget and ends_tie:
            break
    return count


@kernel
def read_gains(points: Points, count: int, spends: Array, starts_at_origin: bool, gains: Array) -> None:
    """Interpolate the curve at rising `spends`. It is level after its last point.

    Without `starts_at_origin`, it is NaN before its first step.
    """
    place = 0
    for number in range(len(spends)):
        spend = get(spends, number)
        while place + 1 < count and get(points.spends, place + 1) <= spend:
            place += 1
        put(gains, number, _between(points, place, count, spend) if place or starts_at_origin else math.nan)


@helper
def _between(points: Points, place: int, count: int, spend: float) -> float:
    gain, start = get(points.gains, place), get(points.spends, place)
    if place + 1 == count:
        return gain
    return gain + (get(points.gains, place + 1) - gain) * (spend - start) / (get(points.spends, place + 1) - start)


@kernel
def add_deviations(gains: Array, centres: Array, moments: Array) -> None:
    """`moments` is 3 × points: the count of the gains that are not NaN, their deviations, and the squares of those."""
    counts, sums, squares = moments[0], moments[1], moments[2]
    for point in range(len(gains)):
        deviation = get(gains, point) - get(centres, point)
        is_known = not np.isnan(deviation)
        deviation = deviation if is_known else 0.0
        put(counts, point, get(counts, point) + is_known)
        put(sums, point, get(sums, point) + deviation)
        put(squares, point, get(squares, point) + deviation * deviation)


@kernel
def sum_drawn(table: Array, units: Array, is_drawn: Array, totals: Array) -> None:
    """Add up the rows of the drawn units, in their order."""
    totals[:] = 0.0
    for row in range(len(table)):
        drawn = get(is_drawn, get(units, row))
        for column in range(len(totals)):
            put(totals, column, get(totals, column) + drawn * get(table, row * len(totals) + column))
