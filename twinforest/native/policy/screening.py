"""Finding the few cuts that can begin a node's best policy tree.

The loss of a set of rows is the least total regret of any tree on it, whatever `min_node_size` and `split_step` say.
Adding a row never lowers it. So a cut that lies between two measured cuts loses at least the left loss of the lower one
plus the right loss of the higher one, and most cuts are ruled out without being measured.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.jit.lanes import LANES, larger, smaller, spread, where
from twinforest.native.jit.memory import get, load, put, store
from twinforest.native.policy.nodes import Node, Problem, column_sum, divide, is_candidate

LEAST, ENOUGH, MARGIN = range(3)


class Screening(NamedTuple):
    """The state of one node's screening."""

    cuts: Array
    """For each covariate, its first `counts` entries are the cuts that are still open, rising."""
    counts: Array
    left_bounds: Array
    right_bounds: Array
    """Lower bounds on the losses of each open cut's two sides."""
    limits: Array
    """The LEAST loss so far. A cut stays open while its bound is below that, or below ENOUGH, plus the MARGIN."""
    losses: Array
    """covariates × cuts: the losses that were measured."""
    picked: Array
    """Places among one covariate's open cuts, which are being measured."""
    sides: Array
    """2 × lanes: their left and right losses."""
    thresholds: Array
    totals: Array
    """actions × 2 × lanes of workspace."""


def new_screening(problem: Problem, node: Node) -> Screening:
    shape = len(node.rows), node.size
    return Screening(
        cuts=np.empty(shape, np.int32),
        counts=np.zeros(len(node.rows), np.int64),
        left_bounds=np.empty(shape),
        right_bounds=np.empty(shape),
        limits=np.zeros(3),
        losses=np.full(shape, np.inf),
        picked=np.zeros(LANES, np.int64),
        sides=np.zeros((2, LANES)),
        thresholds=np.zeros(LANES),
        totals=np.zeros((problem.rewards.shape[1], 2, LANES)),
    )


@kernel
def open_cuts(problem: Problem, node: Node, screening: Screening, obeys_limits: bool) -> None:
    _open_cuts(problem, node, screening, obeys_limits)


@helper
def _open_cuts(problem: Problem, node: Node, screening: Screening, obeys_limits: bool) -> None:
    """Begin with every candidate open, and with the loss of a leaf as the least."""
    min_node_size = problem.min_node_size if obeys_limits else 1
    for covariate in range(len(node.rows)):
        cuts, split_step = screening.cuts[covariate], problem.split_steps[covariate] if obeys_limits else 1
        count = previous = 0
        for cut in range(1, node.end - node.start):
            if is_candidate(node, covariate, cut, previous, split_step, min_node_size):
                put(cuts, count, cut)
                count, previous = count + 1, cut
        screening.counts[covariate] = count
        screening.left_bounds[covariate, :count] = 0.0
        screening.right_bounds[covariate, :count] = 0.0
    screening.limits[LEAST] = math.inf
    for action in range(len(screening.totals)):
        screening.limits[LEAST] = min(screening.limits[LEAST], column_sum(problem.regrets, action, node, 0))


@kernel
def pick_cuts(screening: Screening, covariate: int, most: int) -> int:
    return _pick_cuts(screening, covariate, most)


@helper
def _pick_cuts(screening: Screening, covariate: int, most: int) -> int:
    """Close the covariate's hopeless cuts, and pick one from each of `most` equal parts of the rest."""
    cuts, left, right = screening.cuts[covariate], screening.left_bounds[covariate], screening.right_bounds[covariate]
    ceiling, count = max(screening.limits[LEAST], screening.limits[ENOUGH]) + screening.limits[MARGIN], 0
    for place in range(screening.counts[covariate]):
        left_bound, right_bound = get(left, place), get(right, place)
        put(cuts, count, get(cuts, place))
        put(left, count, left_bound)
        put(right, count, right_bound)
        count += left_bound + right_bound < ceiling
    screening.counts[covariate], num_picked = count, min(count, most)
    for lane in range(num_picked):
        screening.picked[lane] = _most_open(left, right, lane * count // num_picked, (lane + 1) * count // num_picked)
    return num_picked


@inlined
def _most_open(left: Array, right: Array, start: int, end: int) -> int:
    """The middle of the run of places that has the lowest bound. Such a run lies between two measured cuts."""
    lowest, first, last = math.inf, start, start
    for place in range(start, end):
        bound = get(left, place) + get(right, place)
        if bound < lowest:
            lowest, first, last = bound, place, place
        elif bound == lowest and last == place - 1:
            last = place
    return (first + last) // 2


@kernel
def record_losses(screening: Screening, covariate: int, num_picked: int) -> None:
    _record_losses(screening, covariate, num_picked)


@helper
def _record_losses(screening: Screening, covariate: int, num_picked: int) -> None:
    """Note the losses in `sides`, and raise the bounds of the open cuts on either side of each picked one."""
    left, right, picked = screening.left_bounds[covariate], screening.right_bounds[covariate], screening.picked
    for lane in range(num_picked):
        left_loss, right_loss = screening.sides[0, lane], screening.sides[1, lane]
        for place in range(picked[lane], picked[lane + 1] if lane + 1 < num_picked else screening.counts[covariate]):
            put(left, place, max(get(left, place), left_loss))
        for place in range(picked[lane - 1] if lane else 0, picked[lane]):
            put(right, place, max(get(right, place), right_loss))
        left[picked[lane]] = math.inf  # This closes it.
        screening.losses[covariate, screening.cuts[covariate, picked[lane]]] = left_loss + right_loss
        screening.limits[LEAST] = min(screening.limits[LEAST], left_loss + right_loss)


@helper
def _measure_at_depth_two(problem: Problem, node: Node, screening: Screening, covariate: int, num_picked: int) -> None:
    """Fill `sides` with the losses at depth 1 of both sides of the picked cuts. Each cut has a lane.

    Giving action a to the first rows along a covariate and b to the rest loses b's total regret, plus a running sum of
    the differences between their regrets. So only that sum's lowest and highest values matter.
    """
    for lane in range(num_picked):
        cut = screening.cuts[covariate, screening.picked[lane]]
        screening.thresholds[lane] = node.values[covariate, node.start + cut - 1]
    thresholds, column, totals = load(screening.thresholds, 0), problem.columns[covariate], screening.totals
    for action in range(len(totals)):
        _sum_sides(problem.regrets, node, column, thresholds, action, totals[action])
    store(screening.sides, 0, math.inf)
    store(screening.sides, LANES, math.inf)
    for first in range(len(totals)):
        for second in range(first):
            left, right = _extremes(problem.regrets, node, column, thresholds, first, second)
            _lower_losses(screening.sides[0], totals[first, 0], totals[second, 0], left)
            _lower_losses(screening.sides[1], totals[first, 1], totals[second, 1], right)


@inlined
def _sum_sides(regrets: Array, node: Node, column: Array, thresholds: Any, action: int, totals: Array) -> None:
    left = right = spread(0.0)
    for place in range(node.start, node.end):
        row = get(node.rows, place)
        regret, is_left = get(regrets, row * regrets.shape[1] + action), thresholds >= get(column, row)
        left, right = where(is_left, left + regret, left), where(is_left, right, right + regret)
    store(totals, 0, left)
    store(totals, LANES, right)


@inlined
def _extremes(regrets: Array, node: Node, column: Array, thresholds: Any, first: int, second: int) -> Any:
    """For each side, the lowest and the highest running sum of the first action's regrets less the second's."""
    left_low = left_high = right_low = right_high = spread(0.0)
    for covariate in range(len(node.rows)):
        rows, values = node.rows[covariate], node.values[covariate]
        left, both = spread(0.0), 0.0
        # The sum over all rows is left out, since it gives one action to all, as the empty sum does.
        for place in range(node.start, node.end - 1):
            row = get(rows, place)
            difference = get(regrets, row * regrets.shape[1] + first) - get(regrets, row * regrets.shape[1] + second)
            left, both = left + where(thresholds >= get(column, row), spread(difference), 0.0), both + difference
            if get(values, place) != get(values, place + 1):
                right = spread(both) - left
                left_low, left_high = smaller(left_low, left), larger(left_high, left)
                right_low, right_high = smaller(right_low, right), larger(right_high, right)
    return (left_low, left_high), (right_low, right_high)


@inlined
def _lower_losses(losses: Array, first_totals: Array, second_totals: Array, extremes: Any) -> None:
    lowest, highest = extremes
    either_order = smaller(load(second_totals, 0) + lowest, load(first_totals, 0) - highest)
    store(losses, 0, smaller(load(losses, 0), either_order))


@kernel
def narrow_at_depth_two(problem: Problem, node: Node, screening: Screening, covariates: Array) -> None:
    for covariate in covariates:
        _narrow_at_depth_two(problem, node, screening, covariate)


@helper
def _narrow_at_depth_two(problem: Problem, node: Node, screening: Screening, covariate: int) -> int:
    num_picked = _pick_cuts(screening, covariate, LANES)
    if num_picked:
        _measure_at_depth_two(problem, node, screening, covariate, num_picked)
        _record_losses(screening, covariate, num_picked)
    return num_picked


@kernel
def measure_at_depth_three(
    problem: Problem, node: Node, covariate: int, cut: int, room: Node, inner: Screening
) -> tuple[float, float]:
    """The losses at depth 2 of a cut's two sides. `inner` is workspace, with the limits of a search for the least."""
    left, right = divide(problem, node, covariate, cut, room)
    return _loss_at_depth_two(problem, left, inner), _loss_at_depth_two(problem, right, inner)


@helper
def _loss_at_depth_two(problem: Problem, node: Node, screening: Screening) -> float:
    _open_cuts(problem, node, screening, False)
    num_picked = 1
    while num_picked:
        num_picked = 0
        for covariate in range(len(node.rows)):
            num_picked += _narrow_at_depth_two(problem, node, screening, covariate)
    return screening.limits[LEAST]
