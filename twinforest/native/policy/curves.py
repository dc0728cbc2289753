"""A Qini curve's path and its half-sample replicates (Sverdrup, Wu, Athey & Wager 2025)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from twinforest.core.departures import Departure
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted
from twinforest.native.parallel import per_thread, run_tasks
from twinforest.native.policy import paths
from twinforest.native.policy.paths import CONTROL, Points, Steps
from twinforest.native.random.mt64 import new_generator

Result = TypeVar("Result")

# Replicates are summed in blocks of a fixed size, so that the thread count cannot change the rounding.
_REPLICATES_PER_BLOCK = 25
_FEWEST_STEPS_TO_SHARE = 2000


@dataclass(frozen=True)
class CurveSpec:
    """The three matrices are rows × arms. The weights of `rows` sum to 1."""

    rewards: Array
    costs: Array
    scores: Array
    rows: Weighted
    tie_breaker: Array | None
    budget: float
    uses_covariates: bool
    num_replicates: int
    seed: int
    match_r: bool


class Moves(NamedTuple):
    """For each step of a path, its row, the arm that the row leaves, and the arm that it gets."""

    rows: Array
    old_arms: Array
    arms: Array


class Curve:
    """`spends`, `gains` and `std_errors` have a value after each step that the budget allows.

    Replicates are not kept. Each follows from its number, and takes one pass over the steps to make again.
    """

    def __init__(self, spec: CurveSpec, num_threads: int) -> None:
        self.spec, num_rows = spec, len(spec.rewards)
        self._units = np.arange(num_rows) if spec.rows.clusters is None else spec.rows.clusters
        self._sizes, self._shares = np.bincount(self._units), np.bincount(self._units, spec.rows.weights)
        self._weighted = np.hstack([spec.rewards, spec.costs, spec.scores]) * spec.rows.weights[:, None]
        are_unequal = np.ptp(self._sizes) > 0 or np.ptp(self._shares) > 1e-9 * self._shares.max()
        self._reweights = are_unequal and not spec.match_r
        everyone = np.ones(len(self._sizes), np.uint8)
        self.moves, self.steps = self._by_slope() if spec.uses_covariates else self._for_all(everyone, num_rows)
        self.has_ties = not self.steps.ends_tie.all()

        points = self._new_points()
        count = paths.follow_path(
            self.steps._replace(ends_tie=np.ones_like(self.steps.ends_tie)), everyone, 1.0, math.inf, points
        )
        spends, gains = (each[1:count].copy() for each in points)
        reaching = np.flatnonzero((spends >= spec.budget) & (self.steps.ends_tie > 0))
        end = reaching[0] + 1 if len(reaching) else len(spends)
        self.is_complete = end == len(spends) if spec.uses_covariates else not len(reaching)
        self.spends, self.gains = spends[:end], gains[:end]
        if self.has_ties:
            count = paths.follow_path(self.steps, everyone, 1.0, spec.budget, points)
            paths.read_gains(points, count, self.spends, True, self.gains)
        self.std_errors = self._std_errors(num_threads)

    @property
    def departures(self) -> tuple[Departure, ...]:
        breaks_ties_otherwise = self.spec.tie_breaker is not None and self._had_ties and not self.spec.match_r
        found = {
            Departure.TIED_REWARDS: self.has_ties or breaks_ties_otherwise,
            Departure.UNEQUAL_HALVES: self._reweights and self.spec.num_replicates > 0,
        }
        return tuple(departure for departure, applies in found.items() if applies)

    def for_each_block(
        self, work: Callable[[range, Callable[[int], Points]], Result], num_threads: int
    ) -> list[Result]:
        """`work` gets some replicates' numbers, and a function that gives a replicate's corners until its next call."""
        num_units, count = len(self._sizes), self.spec.num_replicates
        workspace = per_thread(
            lambda: (new_generator(), np.empty(num_units, np.int32), np.empty(num_units, np.uint8), self._new_points())
        )

        def replicate(number: int) -> Points:
            generator, units, is_drawn, points = workspace()
            paths.draw_half(generator, self.spec.seed + number, units, is_drawn)
            factor, steps = 1 / (self._shares * is_drawn).sum() if self._reweights else 2.0, self.steps
            if not self.spec.uses_covariates:
                num_drawn = int((self._sizes * is_drawn).sum())
                steps = self._for_all(is_drawn, num_drawn if self._reweights else len(self._units))[1]
                factor = factor if self._reweights else 4.0
            count = paths.follow_path(steps, is_drawn, factor, self.spec.budget, points)
            return Points(points.spends[:count], points.gains[:count])

        blocks = [
            range(count)[first : first + _REPLICATES_PER_BLOCK] for first in range(0, count, _REPLICATES_PER_BLOCK)
        ]
        threads = num_threads if len(self._units) >= _FEWEST_STEPS_TO_SHARE else 1
        return run_tasks(lambda block: work(block, replicate), blocks, threads, "Resampling") if blocks else []

    def gains_of(self, replicate: Points, places: slice) -> Array:
        """A replicate's gains at these of the path's spends. As in maq they are NaN before its first step.

        With ties that step can be most of the curve, so the replicate then starts at the origin.
        """
        gains = np.empty(len(spends := self.spends[places]))
        paths.read_gains(replicate, len(replicate.spends), spends, self.has_ties, gains)
        return gains

    def _new_points(self) -> Points:
        most = len(self.steps.units) if self.spec.uses_covariates else self.spec.rewards.size
        return Points(np.empty(most + 2), np.empty(most + 2))

    def _by_slope(self) -> tuple[Moves, Steps]:
        """Weights cancel in a slope. maq leaves them in, so that their rounding decides between equal slopes."""
        spec, (rewards, costs, scores) = self.spec, np.hsplit(self._weighted, 3)
        hulls, slopes = _hulls(rewards, costs) if spec.match_r else _hulls(spec.rewards, spec.costs)
        rows, places = np.nonzero(hulls != CONTROL)
        slopes = slopes[rows, places]
        order = np.argsort(-slopes)
        ends_tie = np.diff(slopes[order], append=-math.inf) != 0
        self._had_ties = (~ends_tie[:-1] & (np.diff(rows[order]) != 0)).any()
        if not ends_tie.all():
            order, ends_tie = self._order_ties(rows, slopes)
        rows, places = rows[order], places[order]
        moves = Moves(rows, np.where(places > 0, hulls[rows, places - 1], CONTROL), hulls[rows, places])
        amounts = _amounts(costs, scores, moves)
        return moves, Steps(self._units[rows].astype(np.int32), amounts, ends_tie.astype(np.uint8))

    def _order_ties(self, rows: Array, slopes: Array) -> tuple[Array, Array]:
        """The order of the steps, and for each whether the next one is worse."""
        spec, num_rows = self.spec, len(self._units)
        breaker = (np.zeros(num_rows) if spec.tie_breaker is None else spec.tie_breaker)[rows]
        if spec.match_r or not self._had_ties:
            return np.lexsort((np.trunc(breaker), -slopes)), np.ones(len(rows), bool)
        lots = np.random.default_rng(spec.seed).permutation(num_rows)[rows]
        order = np.lexsort((lots, breaker, -slopes))
        ends_tie = (np.diff(slopes[order], append=-math.inf) != 0) | (np.diff(breaker[order], append=0) != 0)
        return order, ends_tie

    def _for_all(self, is_drawn: Array, divisor: int) -> tuple[Moves, Steps]:
        """Without covariates each row is the average one, and all drawn rows take each arm of its hull in turn."""
        totals, self._had_ties = np.empty(self._weighted.shape[1]), False
        paths.sum_drawn(self._weighted, self._units, is_drawn, totals)
        rewards, costs, scores = np.hsplit(totals[None] / divisor, 3)
        hull = _hulls(rewards, costs)[0][0]
        arms, rows = hull[hull != CONTROL], np.flatnonzero(is_drawn[self._units])
        average = Moves(np.zeros(len(arms), np.int64), np.append(CONTROL, arms)[:-1], arms)
        moves = Moves(np.tile(rows, len(arms)), *(np.repeat(each, len(rows)) for each in average[1:]))
        amounts = np.repeat(_amounts(costs, scores, average), len(rows), axis=0)
        return moves, Steps(self._units[moves.rows].astype(np.int32), amounts, np.ones(len(amounts), np.uint8))

    def _std_errors(self, num_threads: int) -> Array:
        def add_up(block: range, replicate: Callable[[int], Points]) -> Array:
            moments = np.zeros((3, len(self.spends)))
            for number in block:
                paths.add_deviations(self.gains_of(replicate(number), slice(None)), self.gains, moments)
            return moments

        counts, sums, squares = sum(self.for_each_block(add_up, num_threads), np.zeros((3, len(self.spends))))
        spread = np.maximum(squares - sums**2 / np.maximum(counts, 1), 0)
        return np.where(counts > 1, np.sqrt(spread / np.maximum(counts - 1, 1)), 0)


def _hulls(rewards: Array, costs: Array) -> tuple[Array, Array]:
    hulls, slopes = np.full(rewards.shape, CONTROL), np.zeros(rewards.shape)
    rewards, costs = np.ascontiguousarray(rewards), np.ascontiguousarray(costs)
    paths.find_hulls(rewards, costs, np.arange(rewards.shape[1]), hulls, slopes)
    return hulls, slopes


def _amounts(costs: Array, scores: Array, moves: Moves) -> Array:
    arms = moves.old_arms, moves.arms
    return np.column_stack(
        [np.where(each == CONTROL, 0.0, table[moves.rows, each]) for table in (costs, scores) for each in arms]
    )
