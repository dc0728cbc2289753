"""The steps that a kind of leaf summary supplies.

`means` is a point's average of the leaf summaries over the trees that vote, and `leaf` is one tree's summary.
"""

from typing import Any, Protocol

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import strategy


class Summary(Protocol):
    """A NamedTuple, so that kernels can take it."""

    def solve(self, means: Array) -> Array:
        """points × values: the estimate, then whatever else `tree_score` needs of the point."""


@strategy
def tree_score(summary: Any, solution: Array, leaf: Array) -> float:
    """To first order, how far this tree alone would move the estimate."""
    raise NotImplementedError


@strategy
def excess_term(summary: Any, solution: Array, leaf: Array, num_votes: int, row: int) -> float:
    """This tree's share of the squared error that comes from having finitely many trees."""
    raise NotImplementedError
