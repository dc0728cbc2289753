"""Checks of stored trees. Kernels follow their links and indexes without looking, so a wrong one could crash Python."""

import numpy as np

from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.tree import LEFT, TEST, THRESHOLD
from twinforest.native.forest.trees import Trees
from twinforest.native.jit.lanes import LANES
from twinforest.storage.models.schema import Context, require, require_starts, require_within


def check_trees(trees: Trees, context: Context) -> None:
    splits, count, num_rows = trees.splits, trees.num_trees, context.sizes["rows"]
    require_starts(trees.starts, len(splits), "the splits")
    require(len(trees.leaves) == len(splits) + count + LANES, "the leaves do not fit the splits")
    require(not trees.leaves[-LANES:].any(), "the leaves do not end in zeros")
    require(
        trees.in_bag.shape == (count, -(-num_rows // 8)) and len(trees.origins) == count, "the subsamples do not fit"
    )
    require_within(splits[:, TEST], 0, 2 * context.sizes["columns"] - 1, "the splits' covariates")
    require_within(splits[:, THRESHOLD], 0, num_rows, "the thresholds")

    # A child must come after its parent and within its tree, and each node but a root must be a child exactly once.
    sizes = np.diff(trees.starts)
    tree = np.repeat(np.arange(count), sizes)[:, None]
    first, size, children = trees.starts[tree], sizes[tree], splits[:, LEFT:]
    place, is_split = np.arange(len(splits))[:, None] - first, children >= 0
    require(
        np.where(is_split, (place < children) & (children < size), ~children <= size).all(), "a link is out of range"
    )
    nodes = np.where(is_split, first + children, len(splits) + first + tree + ~children)
    require(np.bincount(nodes.ravel(), minlength=1).max() <= 1, "two splits share a child")


def check_grown_forest(forest: GrownForest, context: Context) -> None:
    trees, (num_rows, num_columns), group_size = forest.trees, forest.sample.X.shape, forest.options.ci_group_size
    with np.errstate(all="ignore"):
        width = forest.prediction.contributions(np.ones(num_rows)).shape[1]
    require(trees.leaves.shape[1] == width and not len(trees.cuts), "the leaves do not fit the kind of forest")
    require(trees.num_trees % group_size == 0, "the trees do not form whole groups")
    spans = forest.covariates.spans[trees.splits[:, TEST] >> 1]
    require_within(trees.splits[:, THRESHOLD], 0, spans, "the thresholds")
    # A tree has at most two nodes for each row, and a node draws a few random words for each covariate at most.
    most_words = group_size * (num_rows + 100) * (8 * num_columns + 100)
    require_within(trees.origins, 0, np.array([2**32 - 1, most_words]), "the trees' places in their random streams")
    if (members := forest.stored_members) is not None:
        require(
            len(members.starts) == len(trees.splits) + trees.num_trees + 2, "the leaves' rows do not fit the leaves"
        )
        require_starts(members.starts, len(members.rows), "the leaves' rows")
        require_within(members.rows, 0, num_rows - 1, "the leaves' rows")
