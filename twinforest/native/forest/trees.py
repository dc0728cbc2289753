"""A grown forest, as plain arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.forest.tree import LEFT, TEST
from twinforest.native.jit.lanes import LANES


class Trees(NamedTuple):
    """Trees laid end to end. One with s splits has s + 1 leaves, so `starts` locates both."""

    splits: Array
    leaves: Array
    """leaves × moments: tree t's begin at `starts[t] + t`."""
    starts: Array
    in_bag: Array
    """trees × rows, as bits, lowest first."""
    origins: Array
    """trees × 2: the seed of the tree's group, and how many words its generator had given before the tree."""
    cuts: Array
    """Each split's threshold as a value. This is empty for grf's forests, whose thresholds are training values."""

    @property
    def num_trees(self) -> int:
        return len(self.starts) - 1


def join_trees(parts: Sequence[Trees]) -> Trees:
    """The leaves end in rows of zeros: a leaf for trees that do not count, and room to read eight lanes."""
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)]))
    leaves = [part.leaves[: part.starts[-1] + part.num_trees] for part in parts]
    return Trees(
        np.concatenate([part.splits for part in parts]),
        np.concatenate([*leaves, np.zeros((LANES, leaves[0].shape[1]))]),
        starts,
        np.concatenate([part.in_bag for part in parts]),
        np.concatenate([part.origins for part in parts]),
        np.concatenate([part.cuts for part in parts]),
    )


def split_frequencies(trees: Trees, num_columns: int, max_depth: int) -> Array:
    counts = np.zeros((max_depth, num_columns), np.int64)
    tree_starts = trees.starts[:-1][np.diff(trees.starts) > 0]
    level = np.zeros_like(tree_starts)
    for depth in range(max_depth):
        splits = trees.splits[tree_starts + level]
        counts[depth] = np.bincount(splits[:, TEST] >> 1, minlength=num_columns)
        children = splits[:, LEFT:].ravel()
        level, tree_starts = children[children >= 0], np.repeat(tree_starts, 2)[children >= 0]
    return counts


def importance(counts: Array, decay_exponent: float) -> Array:
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    depth_weights = np.arange(1.0, len(counts) + 1) ** -decay_exponent
    return depth_weights @ shares / depth_weights.sum()
