"""How a model file holds BART's trees.

Kernels follow their rules without looking, so a wrong one could crash Python.
"""

from typing import Any

import numpy as np

from twinforest.core.bart.data import BartData
from twinforest.core.typing import Array
from twinforest.native.bart.cuts import Cuts
from twinforest.native.bart.live import ChainState, Draw, LiveChains, LiveState
from twinforest.native.bart.posterior import SampledPosterior
from twinforest.native.bart.sampler import SCALES
from twinforest.native.bart.trees import LEAF, MOST_NODES
from twinforest.storage.models.bart import POSTERIOR_DRAWS, StreamState
from twinforest.storage.models.fits import DEPARTURES, per_row
from twinforest.storage.models.schema import (
    FLAG,
    REAL,
    WHOLE,
    ArrayOf,
    Context,
    Derived,
    Each,
    Field,
    Maybe,
    Record,
    earlier,
    require,
    require_starts,
    require_within,
)


def _check_cuts(cuts: Cuts, context: Context) -> None:
    require_starts(cuts.starts, len(cuts.values), "the cuts")
    require(
        len(cuts.starts) == context.sizes["sampler columns"] + 1 and np.diff(cuts.starts).all(), "the cuts do not fit"
    )


def _trees_per_run(rules: Array, starts: Array) -> int:
    """How many trees each run of the rules holds. All must hold as many, and whole ones."""
    require_starts(starts, len(rules), "the trees")
    # In post-order a leaf opens a subtree and a split joins two. No split may reach back into the run before.
    open_subtrees: Array = 2 * np.r_[0, np.cumsum(rules == LEAF)] - np.arange(len(rules) + 1)
    fewest_later = np.minimum.accumulate(open_subtrees[::-1])[::-1]
    counts = np.diff(open_subtrees[starts])
    require(
        counts.min() == counts.max() > 0
        and (fewest_later[starts[:-1] + 1] > open_subtrees[starts[:-1]]).all()
        and (open_subtrees - fewest_later).max() <= MOST_NODES // 2,
        "the rules do not form trees",
    )
    return int(counts[0])


def _check_posterior(posterior: SampledPosterior, context: Context) -> None:
    require_within(posterior.rules, LEAF, len(posterior.cuts.values) - 1, "the trees' rules")
    require(len(posterior.ends) == posterior.sigma.size, "the trees do not fit the draws of sigma")
    node_starts, leaf_starts = np.pad(posterior.ends, ((1, 0), (0, 0))).T
    _trees_per_run(posterior.rules, node_starts)
    require_starts(leaf_starts, len(posterior.values), "the leaf values")
    num_leaves = np.r_[0, np.cumsum(posterior.rules == LEAF)]
    require(np.array_equal(num_leaves[node_starts], leaf_starts), "the rules do not form trees")


def _check_live(state: LiveState, context: Context) -> None:
    options, num_rows = state.options, len(state.data.y)
    require(len(state.chains) == options.n_chains and (state.num_kept or 0) >= 0, "the chains do not fit the settings")
    for chain in state.chains:
        require_within(chain.rules, LEAF, len(state.cuts.values) - 1, "the trees' rules")
        require(len(chain.sizes) == options.n_trees, "the trees do not fit the settings")
        require(_trees_per_run(chain.rules, np.r_[0, np.cumsum(chain.sizes)]) == 1, "the rules do not form trees")
        require(len(chain.rules) == len(chain.values) == len(chain.weights), "the leaves do not fit the trees")
        require(chain.stale_fits.shape in ((0, 0), (options.n_trees, num_rows)), "the old fits do not fit the trees")
        require(chain.k > 0 and (chain.scales[1:] > 0).all(), "a scale is not positive")
        require(
            len(chain.kept) == min(state.num_kept or 0, options.n_samples), "the kept draws do not fit their number"
        )
        for columns, values in chain.kept:
            require_within(columns, LEAF, state.data.X.shape[1] - 1, "the trees' columns")
            require(len(columns) == len(values), "the leaves do not fit the trees")
            require(_trees_per_run(columns, np.array([0, len(columns)])) == options.n_trees, "a kept draw lacks trees")


class _Live(Field):
    """Chains are stored as their state, and go on from it."""

    def write(self, value: LiveChains, context: Context) -> Any:
        return _LIVE_STATE.write(value.state, context)

    def read(self, stored: Any, context: Context) -> LiveChains:
        return _LIVE_STATE.read(stored, context).resume()


_NUMBERS, _INDEXES = ArrayOf(np.float64, None, finite=True), ArrayOf(np.int64, None)
_PER_CHAIN = ArrayOf(np.float64, "chains", finite=True)
_CUTS = Record(Cuts, _check_cuts, values=ArrayOf(np.float64, None), starts=_INDEXES)
POSTERIOR = Record(
    SampledPosterior,
    _check_posterior,
    cuts=_CUTS,
    rules=ArrayOf(np.int32, None),
    values=_NUMBERS,
    ends=ArrayOf(np.int64, None, 2),
    centres=_PER_CHAIN,
    spans=Maybe(_PER_CHAIN),
    probit=FLAG,
    departures=DEPARTURES,
    **POSTERIOR_DRAWS,
)
_CHAIN = Record(
    ChainState,
    generator=StreamState(),
    rules=ArrayOf(np.int32, None),
    sizes=_INDEXES,
    values=_NUMBERS,
    weights=_NUMBERS,
    k=REAL,
    scales=ArrayOf(np.float64, len(SCALES.descr), finite=True),
    response=per_row(),
    residuals=per_row(),
    stale_fits=ArrayOf(np.float64, None, None, finite=True),
    kept=Each(Record(Draw, columns=_INDEXES, values=ArrayOf(np.float64, None)), list),
)
_LIVE_STATE = Record(
    LiveState,
    _check_live,
    data=Record(
        BartData,
        X=Derived(lambda values: values["layout"].expand(values["sample"].X)),
        y=per_row(),
        weights=Derived(lambda values: values["sample"].weights),
        offset=per_row(),
        probit=Derived(lambda values: values["event"] is not None),
        clusters=Derived(lambda _: None),
    ),
    options=earlier("options"),
    cuts=_CUTS,
    sigest=REAL,
    departures=DEPARTURES,
    num_kept=Maybe(WHOLE),
    chains=Each(_CHAIN, list),
)
LIVE_CHAINS = _Live()
