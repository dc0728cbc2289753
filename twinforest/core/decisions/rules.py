"""A policy tree as plain arrays: what it gives each row, and how it reads in words."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twinforest.core.covariates import Column, Schema
from twinforest.core.fits import Fit
from twinforest.core.typing import Array

LEAF = -1


class PolicyNodes(NamedTuple):
    """A value for each node, breadth first. The right child is the node after the left one."""

    column: Array
    threshold: Array
    left: Array
    """LEAF if the node has no children."""
    action: Array

    def reached_by(self, X: Array) -> Array:
        nodes, moving = np.zeros(len(X), np.int64), np.arange(len(X))
        while len(moving := moving[self.left[nodes[moving]] != LEAF]):
            here = nodes[moving]
            nodes[moving] = self.left[here] + (X[moving, self.column[here]] > self.threshold[here])
        return nodes


@dataclass(frozen=True, kw_only=True, eq=False)
class PolicyFit(Fit):
    rewards: Array
    """rows × actions, before any weights."""
    actions: list[Any]
    nodes: PolicyNodes

    def table(self) -> pd.DataFrame:
        nodes, names = self.nodes, np.array(self.sample.schema.encoded_names, object)
        is_leaf, sizes = nodes.left == LEAF, np.bincount(nodes.reached_by(self.sample.X), minlength=len(nodes.left))
        for node in np.flatnonzero(~is_leaf)[::-1]:
            sizes[node] = sizes[nodes.left[node]] + sizes[nodes.left[node] + 1]
        columns = {
            "is_leaf": is_leaf,
            "variable": pd.Series(names[nodes.column]).mask(is_leaf),
            "value": np.where(is_leaf, np.nan, nodes.threshold),
            "left": nodes.left,
            "right": np.where(is_leaf, LEAF, nodes.left + 1),
            "action": nodes.action,
            "size": sizes,
        }
        return pd.DataFrame(columns).rename_axis("node")

    def condition(self, node: int, goes_left: bool = True) -> str:
        column, level = _source_of(self.sample.schema, self.nodes.column[node])
        if column.levels is None:
            return f"{column.name} {'<=' if goes_left else '>'} {column.shown(self.nodes.threshold[node])}"
        if goes_left and len(column.levels) == 2:
            return f"{column.name} is {column.levels[0]}"
        return f"{column.name} is {'not ' * goes_left}{level}"

    def action_name(self, node: int) -> str:
        action = self.actions[self.nodes.action[node]]
        return action if isinstance(action, str) else f"action {action}"

    def rules(self, node: int = 0, conditions: tuple[str, ...] = ()) -> dict[int, str]:
        """For each leaf, from left to right, the conditions that lead to it."""
        if (left := int(self.nodes.left[node])) == LEAF:
            return {node: " and ".join(conditions) or "everyone"}
        on_the_left = self.rules(left, (*conditions, self.condition(node)))
        return on_the_left | self.rules(left + 1, (*conditions, self.condition(node, goes_left=False)))


def _source_of(schema: Schema, encoded: int) -> tuple[Column, Any]:
    """The covariate of an encoded column, and for a category the level that it indicates."""
    column = schema.columns[schema.sources[encoded]]
    return column, column.indicated[encoded - schema.find(column.name)[1].start] if column.indicated else None
