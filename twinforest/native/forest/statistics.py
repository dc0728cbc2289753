"""The per-row statistics that a split search sums, and the steps that relabeling and splitting rules supply.

Statistics are a matrix whose width is a multiple of eight. The search adds whole rows of it, so it needs
to know only the four columns named here; a relabeling strategy and a splitting rule agree on the rest.
"""

from typing import Any, NamedTuple

from twinforest.core.typing import Array
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import helper, strategy
from twinforest.native.jit.lanes import LANES, spread
from twinforest.native.jit.memory import load, store

ROWS = 0
"""Always 1."""
WEIGHT = 1
LABEL = 2
"""The label times the weight."""
MARKED = 3
"""1 for rows of a kind that each child must hold enough of, else 0."""
FIRST_FREE = 4
"""The columns from here on are for a forest's own use."""


class NodeLimits(NamedTuple):
    """What a rule demands of both children of one node."""

    fewest_rows: int
    """At least 1."""
    fewest_marked: int
    fewest_unmarked: int


def new_statistics(num_rows: int, weights: Array | None, num_columns: int = LANES) -> Array:
    statistics = aligned_zeros((num_rows, num_columns + -num_columns % LANES))
    statistics[:, ROWS] = 1
    statistics[:, WEIGHT] = 1 if weights is None else weights
    return statistics


@strategy
def relabel(relabeling: Any, statistics: Array, totals: Array) -> bool:
    """Write the labels of a node's rows and update their totals. Return False to make the node a leaf."""
    raise NotImplementedError


@strategy
def fewest_rows_to_split(rule: Any) -> int:
    """Smaller nodes have no admissible split, so they are not even relabeled."""
    raise NotImplementedError


@strategy
def limit_children(rule: Any, statistics: Array, totals: Array) -> NodeLimits:
    """Mark the node's rows, if the rule uses marks, and update their totals."""
    raise NotImplementedError


@strategy
def split_gain(rule: Any, left: Array, totals: Array, to_beat: float) -> float:
    """The gain of a split within the limits. Once it is sure not to exceed `to_beat`, any such value will do."""
    raise NotImplementedError


@helper
def gather_statistics(source: Array, rows: Array, statistics: Array, totals: Array) -> None:
    """Copy the statistics of these rows, and sum them in the rows' order."""
    width = source.shape[1]
    for block in range(0, width, LANES):
        total = spread(0.0)
        for place in range(len(rows)):
            values = load(source, rows[place] * width + block)
            store(statistics, place * width + block, values)
            total += values
        store(totals, block, total)


@helper
def sum_statistics(statistics: Array, totals: Array) -> None:
    width = statistics.shape[1]
    for block in range(0, width, LANES):
        total = spread(0.0)
        for place in range(len(statistics)):
            total += load(statistics, place * width + block)
        store(totals, block, total)
