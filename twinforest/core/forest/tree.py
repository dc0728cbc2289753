"""One tree of a forest, for reading."""

from dataclasses import dataclass
from typing import NamedTuple, Self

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
    """Nodes are numbered breadth first from 0, as in grf's `get_tree`, and rows by position."""

    index: int
    nodes: pd.DataFrame
    """Rows go `left` if `variable` is at most `value`. In a leaf, `left` and `right` are -1."""
    samples: dict[int, Array]
    """Each leaf's estimation rows."""
    drawn_samples: Array

    @classmethod
    def of(cls, index: int, parts: TreeArrays, names: list[str]) -> Self:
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
        return cls(
            index, nodes, {int(node): members[node] for node in np.flatnonzero(is_leaf)}, np.sort(whole["drawn"])
        )

    def to_frame(self) -> pd.DataFrame:
        return self.nodes.copy()

    def describe(self, node: int) -> str:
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
