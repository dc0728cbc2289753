"""One tree as a table of nodes."""

import numpy as np

from twinforest.core.forest.tree import TreeArrays
from twinforest.core.typing import Array
from twinforest.native.forest.membership import Members
from twinforest.native.forest.ranks import MISSING, RankedCovariates
from twinforest.native.forest.tree import LEFT, RIGHT, TEST, THRESHOLD
from twinforest.native.forest.trees import Trees


def describe_tree(trees: Trees, index: int, covariates: RankedCovariates, members: Members) -> TreeArrays:
    splits, first_leaf = trees.splits[trees.starts[index] : trees.starts[index + 1]], trees.starts[index] + index
    links, nodes, rows = [0 if len(splits) else ~0], [], []
    for link in links:  # The list grows as the children join it.
        if link < 0:
            rows.append(members.rows[members.starts[first_leaf + ~link] : members.starts[first_leaf + ~link + 1]])
            nodes.append((-1, np.nan, False, -1, -1, len(rows[-1])))
        else:
            (column, missing_right), rank = divmod(int(splits[link, TEST]), 2), splits[link, THRESHOLD]
            value = np.nan if rank == MISSING else covariates.values[covariates.starts[column] + rank - 1]
            nodes.append((column, value, not missing_right, len(links), len(links) + 1, 0))
            links += [int(splits[link, LEFT]), int(splits[link, RIGHT])]
    drawn = np.flatnonzero(np.unpackbits(trees.in_bag[index], bitorder="little"))
    return TreeArrays._make([*map(np.array, zip(*nodes, strict=True)), np.concatenate(rows), drawn])


def leaf_nodes(tree: TreeArrays, X: Array) -> Array:
    nodes = np.zeros(len(X), np.int64)
    while (moving := np.flatnonzero(tree.left[nodes] >= 0)).size:
        here = nodes[moving]
        values = X[moving, tree.column[here]]
        goes_left = np.where(np.isnan(values), tree.missing_left[here], values <= tree.value[here])
        nodes[moving] = np.where(goes_left, tree.left[here], tree.right[here])
    return nodes
