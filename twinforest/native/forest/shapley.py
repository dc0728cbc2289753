"""Shapley values of a forest's effects, by path-dependent TreeSHAP (Lundberg et al. 2020).

An effect solves A·τ = b, where A and b are quadratic in the forest's mean moments M. So between the moments of a point
and those of the background, the change in τ is exactly a·ΔM, for slopes a that are taken midway. With the slopes of one
point, each leaf is one number and the forest is a sum of trees.

A leaf gives covariate j the integral over u in [0, 1] of value · (met_j - share_j) · Π (share_k + u·(met_k - share_k)),
over the other covariates k on its path. `met` says whether the point meets all the path's conditions on a covariate,
and `share` is the part of the background that does. Each lane holds one Gauss-Legendre point of that integral.
"""

from typing import Any, NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.prediction.strategy import WithEquation
from twinforest.native.forest.tree import LEFT, TEST, THRESHOLD, Router, goes_right, new_router, route_rows
from twinforest.native.forest.trees import Trees
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import helper, inlined, kernel
from twinforest.native.jit.lanes import LANES, spread
from twinforest.native.jit.memory import get, load, put, store
from twinforest.native.parallel import per_thread, run_tasks, split_evenly

_VISITS_PER_TASK = 20_000_000
_FEWEST_POINTS_PER_TASK = 16
_LEAST_WEIGHT = 1e-9
_NONE = 0


class Edges(NamedTuple):
    """Workspace for one tree. Split s has the edges 2s + 1 and 2s + 2. Edge 0 leads to the root, and all meet it."""

    into: Array
    """For each split, the edge that leads to it."""
    earlier: Array
    """For each split, the nearest edge above it that tests the same covariate, or else edge 0."""
    covers: Array
    """The weight of the background that passes along each edge."""
    shares: Array
    factors: Array
    credits: Array
    """edges × cases × lanes: the edge's factor in the path's product, and its covariate's part of a leaf's value.
    The case is how many of two edges the point meets: the earlier one, and this one."""
    met: Array
    products: Array
    below: Array
    """For each edge, the sum over the leaves below it of their value times their product."""


def shapley_values(forest: GrownForest, X: Array, players: Array, weights: Array, num_threads: int) -> tuple[Any, ...]:
    """The values, as points × players × outputs, and each output's baseline.

    `players` numbers the covariate of each encoded column. `weights` are those of the training rows, the background.
    """
    trees, prediction = forest.trees, forest.prediction
    assert isinstance(prediction, WithEquation)
    covers, most_players = _cover_leaves(forest, players, weights, num_threads)
    background = covers @ trees.leaves[: len(covers)] / covers.sum()
    baseline = prediction.estimates(background[None])[0]
    (means,) = forest.read_blocks(X, num_threads, lambda found, _: [found.means * found.counts[:, None]])
    slopes = _slopes(prediction, means / trees.num_trees, background) / trees.num_trees
    # The integrand has the degree most_players - 1, for which half as many points are exact.
    nodes, node_weights = np.polynomial.legendre.leggauss(LANES * -(-most_players // (2 * LANES)) or LANES)
    ranks, edges = forest.covariates.rank_new_rows(X), per_thread(lambda: _new_edges(trees))

    def explain(block: range) -> Array:
        rows, values = slice(block.start, block.stop), np.zeros((len(block), players.max() + 1, len(baseline)))
        for output in range(len(baseline)):
            own_slopes = np.ascontiguousarray(slopes[rows, output])
            for lanes in np.arange(len(nodes)).reshape(-1, LANES):
                integrands = aligned_zeros((*values.shape[:2], LANES))
                _explain(trees, covers, players, (nodes[lanes] + 1) / 2, ranks[rows], own_slopes, edges(), integrands)
                values[:, :, output] += (integrands * node_weights[lanes] / 2).sum(axis=2)
        return values

    most = min(max(_VISITS_PER_TASK // len(covers), _FEWEST_POINTS_PER_TASK), -(-len(X) // num_threads))
    values = run_tasks(explain, split_evenly(len(X), most, num_threads), num_threads, "Explaining")
    return np.concatenate(values) * forest.estimate_scaling.scale, forest.estimate_scaling.restore(baseline)


def _slopes(prediction: WithEquation, means: Array, background: Array) -> Array:
    """points × outputs × moments. With bars for the means of both ends, Δτ = Ā⁻¹·(Δb - ΔA·τ̄)."""
    ends = [prediction.equation(each) for each in (means, background[None])]
    effects = sum(np.linalg.solve(*end) for end in ends) / 2
    slopes = []
    for step in np.eye(len(background)):
        # The imaginary part of a quadratic, one imaginary step away, is exactly its derivative.
        of_matrix, of_target = (each.imag for each in prediction.equation((means + background) / 2 + 1j * step))
        slope = np.linalg.solve((ends[0][0] + ends[1][0]) / 2, of_target - of_matrix @ effects)
        slopes.append(slope.transpose(0, 2, 1).reshape(len(means), -1))
    return np.stack(slopes, axis=2)


def _cover_leaves(forest: GrownForest, players: Array, weights: Array, num_threads: int) -> tuple[Array, int]:
    """The background's weight in each leaf, and the most covariates that any path can test."""
    trees, ranks, num_rows = forest.trees, forest.covariates.ranks, len(weights)
    # A leaf that only rows of weight 0 reach would have no share to divide by.
    weights = np.maximum(weights / weights.mean(), _LEAST_WEIGHT)
    covers, rows = np.zeros(trees.starts[-1] + trees.num_trees), np.arange(num_rows, dtype=np.uint32)
    workspace = per_thread(
        lambda: (new_router(num_rows, num_rows), np.zeros(np.diff(trees.starts).max() + 1, np.int64))
    )
    depths = run_tasks(
        lambda part: _add_covers(trees, part.start, part.stop, ranks, rows, weights, *workspace(), covers),
        split_evenly(trees.num_trees, _VISITS_PER_TASK // num_rows, num_threads),
        num_threads,
        "Weighing the leaves",
    )
    return covers, min(max(depths), int(players.max()) + 1)


@kernel
def _add_covers(
    trees: Trees,
    first: int,
    end: int,
    ranks: Array,
    rows: Array,
    weights: Array,
    router: Router,
    depths: Array,
    covers: Array,
) -> int:
    """Return the depth of the deepest of these trees. `depths` is workspace."""
    deepest = 0
    for tree in range(first, end):
        splits = trees.splits[trees.starts[tree] : trees.starts[tree + 1]]
        route_rows(splits, ranks, rows, router)
        for row in rows:
            covers[trees.starts[tree] + tree + router.reached[row]] += weights[row]
        for split in range(len(splits)):
            deepest = max(deepest, depths[split] + 1)
            for side in range(2):
                if splits[split, LEFT + side] >= 0:
                    depths[splits[split, LEFT + side]] = depths[split] + 1
    return deepest


def _new_edges(trees: Trees) -> Edges:
    num_splits = int(np.diff(trees.starts).max()) + 1
    count = 2 * num_splits
    edges = Edges(
        into=np.zeros(num_splits, np.int64),
        earlier=np.zeros(num_splits, np.int64),
        covers=np.zeros(count),
        shares=np.ones(count),
        factors=aligned_zeros((count, 3, LANES)),
        credits=aligned_zeros((count, 3, LANES)),
        met=np.ones(count, np.int64),
        products=aligned_zeros((count, LANES)),
        below=aligned_zeros((count, LANES)),
    )
    edges.products[_NONE] = 1
    return edges


@kernel
def _explain(
    trees: Trees,
    covers: Array,
    players: Array,
    nodes: Array,
    ranks: Array,
    slopes: Array,
    edges: Edges,
    integrands: Array,
) -> None:
    for tree in range(len(trees.starts) - 1):
        splits, first_leaf = trees.splits[trees.starts[tree] : trees.starts[tree + 1]], trees.starts[tree] + tree
        _link_edges(splits, covers[first_leaf:], players, edges)
        _weigh_edges(splits, nodes, edges)
        for point in range(len(ranks)):
            _multiply_downward(splits, ranks[point], edges)
            _credit_upward(splits, trees.leaves[first_leaf:], slopes[point], players, edges, integrands[point])


@helper
def _link_edges(splits: Array, leaf_covers: Array, players: Array, edges: Edges) -> None:
    for split in range(len(splits) - 1, -1, -1):
        for side in range(2):
            edge, child = 2 * split + 1 + side, splits[split, LEFT + side]
            if child < 0:
                edges.covers[edge] = leaf_covers[~child]
            else:
                edges.covers[edge], edges.into[child] = edges.covers[2 * child + 1] + edges.covers[2 * child + 2], edge
    for split in range(len(splits)):
        edge, player = edges.into[split], players[splits[split, TEST] >> 1]
        while edge != _NONE and players[splits[(edge - 1) >> 1, TEST] >> 1] != player:
            edge = edges.into[(edge - 1) >> 1]
        edges.earlier[split] = edge


@helper
def _weigh_edges(splits: Array, nodes: Array, edges: Edges) -> None:
    """An edge replaces the factor and the credit that its covariate had from the earlier edge."""
    u, one = load(nodes, 0), spread(1.0)
    for split in range(len(splits)):
        old_share = edges.shares[edges.earlier[split]]
        old_factor = u * (1 - old_share) + old_share
        old_credit = spread(1 - old_share) / old_factor
        for edge in (2 * split + 1, 2 * split + 2):
            branch = edges.covers[edge] / (edges.covers[2 * split + 1] + edges.covers[2 * split + 2])
            share = edges.shares[edge] = old_share * branch
            factors, credits, met_factor = edges.factors[edge], edges.credits[edge], u * (1 - share) + share
            store(factors, 0, branch)
            store(credits, 0, 0.0)
            store(factors, LANES, (one - u) * share / old_factor)
            store(credits, LANES, one / (u - 1.0) - old_credit)
            store(factors, 2 * LANES, met_factor / old_factor)
            store(credits, 2 * LANES, spread(1 - share) / met_factor - old_credit)


@inlined
def _case(edges: Edges, split: int, edge: int) -> int:
    """Where the edge's factor and credit are, for the present point."""
    return LANES * (3 * edge + get(edges.met, get(edges.earlier, split)) + get(edges.met, edge))


@inlined
def _multiply_downward(splits: Array, ranks: Array, edges: Edges) -> None:
    for split in range(len(splits)):
        test, product = splits[split, TEST], load(edges.products, LANES * get(edges.into, split))
        taken = goes_right(get(ranks, test >> 1), splits[split, THRESHOLD], test & 1)
        for side in range(2):
            edge = 2 * split + 1 + side
            put(edges.met, edge, get(edges.met, get(edges.earlier, split)) & (taken == side))
            store(edges.products, LANES * edge, product * load(edges.factors, _case(edges, split, edge)))


@inlined
def _credit_upward(splits: Array, leaves: Array, slopes: Array, players: Array, edges: Edges, totals: Array) -> None:
    for split in range(len(splits) - 1, -1, -1):
        credit = both = spread(0.0)
        for side in range(2):
            edge, child = 2 * split + 1 + side, splits[split, LEFT + side]
            if child < 0:
                value = 0.0
                for moment in range(len(slopes)):
                    value += get(slopes, moment) * get(leaves, ~child * len(slopes) + moment)
                below = load(edges.products, LANES * edge) * value
            else:
                below = load(edges.below, LANES * edge)
            credit, both = credit + below * load(edges.credits, _case(edges, split, edge)), both + below
        store(edges.below, LANES * get(edges.into, split), both)
        total = LANES * get(players, splits[split, TEST] >> 1)
        store(totals, total, load(totals, total) + credit)
