"""The rules of Wager & Athey (2018), for a treatment with two arms. Treated rows are the marked ones."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.gain_bounds.arms import bound_by_arms
from twinforest.native.forest.gain_bounds.mean import bound_by_constrained_means, constraint_on_marks
from twinforest.native.forest.node import Node
from twinforest.native.forest.screening.bounds import BestCandidate, bound_gains, same_bounds, surely_admits
from twinforest.native.forest.screening.gain_bound import NO_SPLIT
from twinforest.native.forest.screening.workspace import Screening
from twinforest.native.forest.splitting.regression import separation
from twinforest.native.forest.statistics import (
    FIRST_FREE,
    LABEL,
    MARKED,
    WEIGHT,
    NodeLimits,
    fewest_rows_to_split,
    limit_children,
    new_statistics,
    split_gain,
)
from twinforest.native.jit.compiler import implements, inlined

# WEIGHT counts the splitting rows, and LABEL sums the outcomes of the treated among them.
_TREATED, _CONTROL_OUTCOME, _ESTIMATING_TREATED, _ESTIMATING_CONTROLS = range(FIRST_FREE, FIRST_FREE + 4)
# A split that gains nothing on paper must not pass as an improvement through rounding.
_ABOVE_ROUNDING = 1 + 1e-12


class GiniRule(NamedTuple):
    """For a 0/1 label, the least Gini impurity is the greatest regression gain."""

    fewest_per_arm: int


class DifferenceRule(NamedTuple):
    """Maximises Σ rows × (difference in means)² over the children."""

    fewest_per_arm: int
    fewest_estimating_per_arm: int


def gini_statistics(w: Array) -> Array:
    statistics = new_statistics(len(w), None)
    statistics[:, LABEL] = statistics[:, MARKED] = w
    return statistics


def difference_statistics(y: Array, w: Array) -> Array:
    """Each row twice: as a splitting row, then as an estimation row, whose outcome stays hidden."""
    statistics = new_statistics(2 * len(w), np.repeat([1.0, 0.0], len(w)))
    splitting, estimating = np.split(statistics, 2)
    splitting[:, MARKED] = estimating[:, MARKED] = splitting[:, _TREATED] = estimating[:, _ESTIMATING_TREATED] = w
    splitting[:, LABEL], splitting[:, _CONTROL_OUTCOME] = w * y, (1 - w) * y
    estimating[:, _ESTIMATING_CONTROLS] = 1 - w
    return statistics


@implements(fewest_rows_to_split, GiniRule)
def _fewest_rows_for_gini(rule: GiniRule) -> int:
    return max(3, 4 * rule.fewest_per_arm)


@implements(limit_children, GiniRule)
def _limit_for_gini(rule: GiniRule, statistics: Array, totals: Array) -> NodeLimits:
    return NodeLimits(max(1, 2 * rule.fewest_per_arm), rule.fewest_per_arm, rule.fewest_per_arm)


@implements(bound_gains, GiniRule)
def _bound_gini(rule: GiniRule, screening: Screening, node: Node, slots: Array) -> BestCandidate:
    if node.totals[MARKED] == 0 or node.totals[MARKED] == node.size:
        return same_bounds(screening, slots, NO_SPLIT)
    return bound_by_constrained_means(screening, node, slots, constraint_on_marks(screening, node))


@implements(surely_admits, GiniRule)
def _gini_admits(rule: GiniRule, node: Node, slot: int, best_candidate: BestCandidate) -> bool:
    return _purifies(best_candidate.least_gain, node.totals)


@inlined
def _purifies(gain: float, totals: Array) -> bool:
    return gain * totals[WEIGHT] > totals[LABEL] * totals[LABEL] * _ABOVE_ROUNDING


@implements(split_gain, GiniRule)
def _gini_gain(rule: GiniRule, left: Array, totals: Array, to_beat: float) -> float:
    gain = separation(left, totals, to_beat)
    return gain if _purifies(gain, totals) else -math.inf


@implements(fewest_rows_to_split, DifferenceRule)
def _fewest_rows_for_difference(rule: DifferenceRule) -> int:
    return 4 * (rule.fewest_per_arm + rule.fewest_estimating_per_arm)


@implements(limit_children, DifferenceRule)
def _limit_for_difference(rule: DifferenceRule, statistics: Array, totals: Array) -> NodeLimits:
    per_arm = rule.fewest_per_arm + rule.fewest_estimating_per_arm
    return NodeLimits(2 * per_arm, per_arm, per_arm)


@implements(bound_gains, DifferenceRule)
def _bound_differences(rule: DifferenceRule, screening: Screening, node: Node, slots: Array) -> BestCandidate:
    if rule.fewest_estimating_per_arm:
        return same_bounds(screening, slots, math.inf)
    return bound_by_arms(screening, node, slots, _CONTROL_OUTCOME)


@inlined
def _squared_effects(rows: float, treated: float, treated_outcome: float, control_outcome: float) -> float:
    effect = (treated_outcome * (rows - treated) - control_outcome * treated) / (treated * (rows - treated))
    return rows * effect * effect


@inlined
def _exceeds_parent(gain: float, totals: Array) -> bool:
    parent = _squared_effects(totals[WEIGHT], totals[_TREATED], totals[LABEL], totals[_CONTROL_OUTCOME])
    return gain > parent * _ABOVE_ROUNDING


@implements(surely_admits, DifferenceRule)
def _difference_admits(rule: DifferenceRule, node: Node, slot: int, best_candidate: BestCandidate) -> bool:
    return _exceeds_parent(best_candidate.least_gain, node.totals)


@implements(split_gain, DifferenceRule)
def _difference_gain(rule: DifferenceRule, left: Array, totals: Array, to_beat: float) -> float:
    rows, treated = totals[WEIGHT] - left[WEIGHT], totals[_TREATED] - left[_TREATED]
    gain = _squared_effects(left[WEIGHT], left[_TREATED], left[LABEL], left[_CONTROL_OUTCOME])
    gain += _squared_effects(
        rows, treated, totals[LABEL] - left[LABEL], totals[_CONTROL_OUTCOME] - left[_CONTROL_OUTCOME]
    )
    if not gain > to_beat:
        return gain
    fewest, fewest_estimating = min(left[_TREATED], left[WEIGHT] - left[_TREATED], treated, rows - treated), math.inf
    for arm in (_ESTIMATING_TREATED, _ESTIMATING_CONTROLS):
        fewest_estimating = min(fewest_estimating, left[arm], totals[arm] - left[arm])
    admissible = fewest >= rule.fewest_per_arm and fewest_estimating >= rule.fewest_estimating_per_arm
    return gain if admissible and _exceeds_parent(gain, totals) else -math.inf
