"""policytree's search for the best tree, which tries only the cuts that screening cannot rule out."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from twinforest.core.messages import warn
from twinforest.core.progress import Progress
from twinforest.core.typing import Array
from twinforest.native.jit.lanes import LANES
from twinforest.native.parallel import per_thread, run_tasks
from twinforest.native.policy import screening as screen
from twinforest.native.policy.nodes import NO_SPLIT, Node, Problem, best_split, children_of, room_for, value_cuts

# A visit is one step along one covariate. These two are rough, and serve only to foresee a long search.
_SECONDS_PER_VISIT = 1e-9
_SECONDS_PER_EXACT_VISIT = 4e-9
_LONG_SECONDS = 600
_VISITS_PER_CALL = 20_000_000
_CUTS_AT_ONCE = 4
_FEWEST_CELLS_TO_SHARE = 5_000
_FEWEST_CELLS_FOR_A_SHORTCUT = 1_000


class Subtree(NamedTuple):
    value: float
    """Its total reward, with policytree's rounding."""
    action: int = -1
    covariate: int = NO_SPLIT
    cut: int = 0
    children: tuple["Subtree", ...] = ()

    @classmethod
    def joining(cls, value: float, covariate: int, cut: int, left: "Subtree", right: "Subtree") -> "Subtree":
        """Two leaves with one action become one leaf."""
        if left.action == right.action >= 0:
            return cls(value, left.action)
        return cls(value, -1, covariate, cut, (left, right))

    @property
    def depth(self) -> int:
        return 1 + max(child.depth for child in self.children) if self.children else 0


@dataclass
class Search:
    problem: Problem
    num_threads: int
    takes_shortcuts: bool
    """Whether to stop at a shallower tree that gives every row its best action. Below it nearly all cuts tie, and
    each would have to be tried to find the one that R's rounding prefers."""
    took_shortcut: bool = False

    def __post_init__(self) -> None:
        sizes = np.abs(np.nan_to_num(self.problem.rewards, neginf=0)).max(axis=1)
        self._rounding = 8 * len(sizes) * 2.0**-53 * float(sizes.sum()) + math.ulp(0)
        """A bound on the error of any sum of rewards or regrets."""
        self._sums, self._has_warned = np.empty((2, self.problem.rewards.shape[1])), False

    def hybrid(self, node: Node, depth: int, search_depth: int) -> Subtree:
        """Look `search_depth` levels ahead, and keep only the first split until the last levels are in sight."""
        tree = self.exact(node, min(depth, search_depth))
        if depth <= search_depth or not tree.children:
            return tree
        left, right = (self.hybrid(child, depth - 1, search_depth) for child in self.children(node, tree))
        return tree._replace(value=left.value + right.value, children=(left, right))

    def exact(self, node: Node, depth: int) -> Subtree:
        if depth == 0:
            totals = np.cumsum(self.problem.rewards[node.members], axis=0)[-1]
            return Subtree(totals.max(), int(totals.argmax()))
        if depth == 1:
            value, covariate, cut, left, right = best_split(self.problem, node, self._sums)
            return Subtree.joining(value, covariate, cut, Subtree(math.nan, left), Subtree(math.nan, right))
        if self.takes_shortcuts and node.size * len(node.rows) >= _FEWEST_CELLS_FOR_A_SHORTCUT:
            shallower = self.exact(node, depth - 1)
            if not self.loss(node, shallower):
                self.took_shortcut = True
                return shallower
        return self._best_of_screened(node, depth) or self.exact(node, 0)

    def simplified(self, node: Node, tree: Subtree, search_depth: int) -> Subtree:
        """Each subtree gives way to a shallower one that is as good."""
        if not tree.children:
            return tree
        shallower = self.exact(node, min(tree.depth - 1, search_depth))
        if not self.is_better(node, tree, shallower):
            return self.simplified(node, shallower, search_depth)
        pairs = zip(self.children(node, tree), tree.children, strict=True)
        return tree._replace(children=tuple(self.simplified(*pair, search_depth) for pair in pairs))

    def is_better(self, node: Node, tree: Subtree, other: Subtree) -> bool:
        """By more than rounding. Regrets are never negative, so their sums are accurate."""
        return self.loss(node, tree) < self.loss(node, other) * (1 - 1e-12)

    def loss(self, node: Node, tree: Subtree) -> float:
        if not tree.children:
            return float(self.problem.regrets[node.members, tree.action].sum())
        return sum(map(self.loss, self.children(node, tree), tree.children))

    def children(self, node: Node, tree: Subtree) -> tuple[Node, Node]:
        return children_of(self.problem, node, tree.covariate, tree.cut)

    def warn_if_long(self, node: Node, depth: int) -> None:
        """Noisy rewards leave about 2√n cuts of a covariate to be measured, at each level but the last."""
        num_values = np.count_nonzero(node.values[:, 1:] != node.values[:, :-1], axis=1)
        measured, num_actions = np.minimum(num_values, 2 * math.sqrt(node.size)), self._sums.shape[1]
        visits = node.values.size * math.comb(num_actions, 2) * np.ceil(measured / LANES).sum()
        if depth > 1:
            seconds = _SECONDS_PER_VISIT * visits * measured.sum() ** (depth - 2)
            advice = "Lower depth, set search_depth=2, or use fewer covariates or coarser values."
            self._foresee(seconds / (self.num_threads if depth > 2 else 1), advice)

    def _foresee(self, seconds: float, advice: str) -> None:
        if seconds > _LONG_SECONDS and not self._has_warned:
            self._has_warned = True
            duration = f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
            warn(f"The search for this policy tree may take about {duration}. {advice}", UserWarning)

    def _best_of_screened(self, node: Node, depth: int) -> Subtree | None:
        """None if the node has no candidate."""
        margin, tried = 2**depth * self._rounding, np.zeros((len(node.rows), node.size), bool)
        most = float(self.problem.rewards[node.members].max(axis=1).sum())
        best: Subtree | None = None
        best_cut, enough = (0, 0), -math.inf
        # The limits on the children can cost the first round's favourites so much that other cuts come into question.
        for _ in range(2):
            losses = self._screen(node, depth, True, enough, margin).losses
            least = max(losses.min(), enough)
            cuts = np.argwhere(np.isfinite(losses) & (losses <= least + margin) & ~tried)
            cuts = cuts[np.argsort(losses[tuple(cuts.T)], kind="stable")]
            if enough < 0:
                seconds = _SECONDS_PER_EXACT_VISIT * len(cuts) * node.size * len(node.rows) * self._sums.shape[1]
                self._foresee(seconds, "Nearly all its cuts tie, as when a lower depth is enough.")
            batch_size = 1 if depth > 2 else int(np.clip(_VISITS_PER_CALL // tried.size, 1, 32))
            for start in range(0, len(cuts), batch_size):
                batch = cuts[start : start + batch_size]
                if best is not None and losses[tuple(batch[0])] > most - best.value + margin:
                    break
                tried[tuple(batch.T)] = True
                cut, tree = self._best_of(node, depth, batch)
                # Among equal values, R keeps the first by covariate and then by cut.
                if best is None or (tree.value, best_cut) > (best.value, cut):
                    best, best_cut = tree, cut
            if best is None or (enough := most - best.value) <= least + self._rounding:
                break
        return best

    def _best_of(self, node: Node, depth: int, cuts: Array) -> tuple[tuple[int, int], Subtree]:
        """Only at depth 2 can there be several cuts."""
        values = np.zeros(len(cuts))
        if len(cuts) > 1:
            value_cuts(self.problem, node, np.ascontiguousarray(cuts), room_for(node), self._sums, values)
        covariate, cut = min(cuts[values == values.max()].tolist())
        left, right = (self.exact(child, depth - 1) for child in children_of(self.problem, node, covariate, cut))
        return (covariate, cut), Subtree.joining(left.value + right.value, covariate, cut, left, right)

    def _screen(self, node: Node, depth: int, obeys_limits: bool, enough: float, margin: float) -> screen.Screening:
        """Measure cuts, each covariate's in turn, until none is open."""
        problem, state = self.problem, screen.new_screening(self.problem, node)
        screen.open_cuts(problem, node, state, obeys_limits)
        state.limits[[screen.ENOUGH, screen.MARGIN]] = enough, margin
        num_cuts, cells = int(state.counts.sum()), node.size * len(node.rows)
        narrow = self._narrowing(node, depth, state)
        with Progress("Searching", num_cuts) as progress:
            while (covariates := np.flatnonzero(state.counts)).size:
                per_call = 1 if depth > 2 else max(1, _VISITS_PER_CALL // cells)
                for start in range(0, len(covariates), per_call):
                    narrow(covariates[start : start + per_call])
                    progress.advance(num_cuts - int(state.counts.sum()) - progress.done)
        return state

    def _narrowing(self, node: Node, depth: int, state: screen.Screening) -> Callable[[Array], None]:
        """A function that measures a few open cuts of some covariates. Beyond depth 2 it takes one at a time."""
        problem = self.problem
        if depth == 2:
            return functools.partial(screen.narrow_at_depth_two, problem, node, state)
        # Only the least loss of a side is wanted, so there a cut that merely ties is closed.
        limits = -math.inf, -self._rounding

        @per_thread
        def workspace() -> tuple[Node, screen.Screening]:
            inner = screen.new_screening(problem, node)
            inner.limits[[screen.ENOUGH, screen.MARGIN]] = limits
            return room_for(node), inner

        def measure(covariate: int, cut: int) -> Sequence[float]:
            if depth == 3:
                return screen.measure_at_depth_three(problem, node, covariate, cut, *workspace())
            sides = children_of(problem, node, covariate, cut)
            return [alone._screen(side, depth - 1, False, *limits).limits[screen.LEAST] for side in sides]

        def narrow(covariates: Array) -> None:
            covariate = int(covariates[0])
            count = screen.pick_cuts(state, covariate, _CUTS_AT_ONCE)
            cuts, work = state.cuts[covariate, state.picked[:count]].tolist(), functools.partial(measure, covariate)
            is_shared = self.num_threads > 1 and (depth > 3 or node.values.size >= _FEWEST_CELLS_TO_SHARE)
            found = run_tasks(work, cuts, self.num_threads, "Measuring") if is_shared else list(map(work, cuts))
            state.sides[:, :count] = np.reshape(found, (count, 2)).T
            screen.record_losses(state, covariate, count)

        alone = self if self.num_threads == 1 else replace(self, num_threads=1)
        return narrow
