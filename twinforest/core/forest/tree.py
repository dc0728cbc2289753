"""One tree of a forest, for reading."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from twinforest.core.typing import Array


class TreeArrays(NamedTuple):
    """One tree as an engine gives it. All but the last two have a value for each node, breadth first."""

    column: Array
    value: Array
    missing_left: Array
    left: Array
    right: Array
    size: Array
    members: Array
    """The estimation rows, leaf after leaf."""
    drawn: Array


@dataclass(frozen=True, repr=False, eq=False)
class Tree:
    """One tree of a forest, as `get_tree` returns it. Printing it shows its splits.

    Nodes are numbered breadth first, as in grf's `get_tree`, and rows by position. Both count from 0.

    Attributes
    ----------
    index : int
        The tree's place in the forest.
    nodes : DataFrame
        A row for each node. Rows go `left` if `variable` is at most `value`, and else `right`. Those with a missing
        value go left if `missing_left` is true. Where `is_leaf` is true, `left` and `right` are -1, and `size` counts
        the estimation rows. grf's names are `left_child`, `right_child`, `split_variable`, `split_value` and
        `send_missing_left`.
    samples : dict
        Each leaf's estimation rows, by the leaf's number. grf has them in each node's `samples`.
    drawn_samples : array
        All the rows that were drawn for this tree. grf's name is the same.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> tree = forest.get_tree(0)
    >>> len(tree.drawn_samples), sum(len(rows) for rows in tree.samples.values())
    (100, 50)
    """

    index: int
    nodes: pd.DataFrame
    samples: dict[int, Array]
    drawn_samples: Array

    def to_frame(self) -> pd.DataFrame:
        """Copy the table of nodes.

        Returns
        -------
        DataFrame
            A row for each node, as in `nodes`.

        Examples
        --------
        >>> from twinforest import CausalForest, validation
        >>> data = validation.design("smooth", n=200).generate(1)
        >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
        >>> list(forest.get_tree(0).to_frame())
        ['is_leaf', 'variable', 'value', 'missing_left', 'left', 'right', 'size']
        """
        return self.nodes.copy()

    def describe(self, node: int) -> str:
        """Put one node into words.

        Parameters
        ----------
        node : int
            The node's number. The root is 0.

        Returns
        -------
        str
            The test that sends rows left, or for a leaf the number of its rows.

        Examples
        --------
        >>> from twinforest import CausalForest, validation
        >>> data = validation.design("smooth", n=200).generate(1)
        >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
        >>> forest.get_tree(0).describe(0)
        '... <= ...'
        """
        here = self.nodes.loc[node]
        if here["is_leaf"]:
            return f"{here['size']} rows"
        return (
            f"{here['variable']} is missing"
            if np.isnan(here["value"])
            else f"{here['variable']} <= {here['value']:.6g}"
        )

    def __repr__(self) -> str:
        lines, waiting = [f"Tree {self.index}, from {len(self.drawn_samples):,} rows"], [(0, 0)]
        while waiting:
            node, depth = waiting.pop()
            lines.append(f"{'  ' * depth}({node}) {self.describe(node)}")
            waiting += [(child, depth + 1) for child in self.nodes.loc[node, ["right", "left"]] if child >= 0]
        return "\n".join(lines)


def readable_tree(index: int, parts: TreeArrays, names: list[str]) -> Tree:
    """`names` are those of the encoded columns."""
    whole = {name: values.astype(np.int64) for name, values in parts._asdict().items() if name != "value"}
    is_leaf = whole["left"] < 0
    nodes = pd.DataFrame(
        {
            "is_leaf": is_leaf,
            "variable": [
                None if leaf else names[column] for leaf, column in zip(is_leaf, whole["column"], strict=True)
            ],
            "value": parts.value,
            "missing_left": whole["missing_left"] > 0,
            **{name: whole[name] for name in ("left", "right", "size")},
        }
    ).rename_axis("node")
    members = np.split(whole["members"], np.cumsum(whole["size"])[:-1])
    return Tree(index, nodes, {int(node): members[node] for node in np.flatnonzero(is_leaf)}, np.sort(whole["drawn"]))
