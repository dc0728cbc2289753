"""BART's kept trees, and what they predict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from twinforest.core.bart.engine import ANY_CLUSTER, Nodes, Query
from twinforest.core.departures import Departure
from twinforest.core.typing import Array
from twinforest.native.bart.cuts import Cuts
from twinforest.native.bart.ensemble import rows_of
from twinforest.native.bart.evaluation import describe_nodes, evaluate_draws, trees_that_use
from twinforest.native.bart.sampler import KeptTrees
from twinforest.native.bart.trees import LEAF
from twinforest.native.blockwise import BlockwiseDraws


@dataclass(kw_only=True)
class SampledPosterior(BlockwiseDraws):
    cuts: Cuts
    rules: Array
    """`rules`, `values` and `ends` are as in `sampler.KeptTrees`, with values in the outcome's units."""
    values: Array
    ends: Array
    centres: Array
    """Each chain's fit when its trees are 0. Chains differ only if random intercepts have moved their scales."""
    spans: Array | None
    """The size of each chain's working unit. A fit from a format 1 file does not know it."""
    probit: bool
    sigma: Array
    k: Array
    sigest: float
    tau: Array | None = None
    intercepts: Array | None = None
    stream_state: Array | None = None
    departures: tuple[Departure, ...] = ()

    @classmethod
    def of(cls, cuts: Cuts, trees: KeptTrees, scales: Array, **fields: Any) -> Self:
        """From all chains' trees in working units, which are scaled in place, and their records of `sampler.SCALES`."""
        spans, ends = scales["span"].copy(), trees.ends[:, 1].reshape(len(scales), -1)[:, -1]
        for values, span in zip(np.split(trees.values, ends[:-1]), spans, strict=True):
            values *= span
        return cls(cuts=cuts, **trees._asdict(), centres=scales["lowest"] + spans / 2, spans=spans, **fields)

    def split_counts(self) -> Array:
        columns, num_columns = self.cuts.columns, len(self.cuts.cutless)
        draws = np.split(self.rules, self.ends[:-1, 0])
        counts = [np.bincount(columns[rules[rules != LEAF]], minlength=num_columns) for rules in draws]
        return np.reshape(counts, (*self.sigma.shape, num_columns))

    def nodes(self, X: Array) -> Nodes:
        if self.spans is None:
            raise ValueError("This fit was saved by twinforest 0.1.0 without its trees' scale. Fit it again.")
        rules, is_leaf = self.rules, self.rules == LEAF
        order, depths, counts = describe_nodes(rules, self.ends, rows_of(self.cuts, X))
        trees = np.cumsum(depths[order] == 0) - 1
        chains, draws, trees = np.unravel_index(trees, (*self.sigma.shape, (trees[-1] + 1) // self.sigma.size))
        values = self.cuts.values[rules]
        values[is_leaf] = self.values / self.spans[chains[is_leaf]]
        columns = np.where(is_leaf, LEAF, self.cuts.columns[rules])
        return Nodes(chains, draws, trees, counts[order], columns[order], values[order])

    def _evaluator(self, query: Query) -> Callable[[Query], Array]:
        if query.quantity != "effect":
            return self._evaluate
        # Trees that never split on the treatment cancel in a difference of means.
        model = self if self.probit else self._moved_by(query.treatment)

        def effects(part: Query) -> Array:
            treated, control = (model._evaluate(part.in_arm(arm), cancels=not self.probit) for arm in (1.0, 0.0))
            return np.subtract(treated, control, out=treated)

        return effects

    def _moved_by(self, column: int) -> Self:
        """With only the trees that split on the column."""
        first, end = self.cuts.starts[column % len(self.cuts.cutless) :][:2]
        return replace(self, **trees_that_use(KeptTrees(self.rules, self.values, self.ends), first, end)._asdict())

    def _evaluate(self, query: Query, cancels: bool = False) -> Array:
        """draws × rows. Where constants cancel they are left out, so that a large one costs no precision."""
        baseline = np.zeros(len(query.X)) if cancels else self.centres[0] + query.offset
        fits = evaluate_draws(self.rules, self.values, self.ends, self.cuts.rows_above(query.X), baseline)
        as_chance = self.probit and query.quantity == "mean"
        if self.tau is not None and not cancels:
            fits += np.repeat(self.centres - self.centres[0], self.tau.shape[1])[:, None]
            if query.clusters is not None and query.intercepts is not None:
                is_known = query.clusters != ANY_CLUSTER
                fits += query.intercepts.reshape(len(fits), -1)[:, query.clusters] * is_known
                if as_chance:
                    fits[:, ~is_known] /= np.hypot(1, self.tau.reshape(-1, 1))
        return special.ndtr(fits, out=fits) if as_chance else fits
