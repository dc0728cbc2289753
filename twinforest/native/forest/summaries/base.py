"""The steps that a kind of leaf summary supplies.

`means` is points × summary: each point's average of the leaf summaries over the trees that vote.
"""

from typing import Any, Protocol

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import strategy


class Summary(Protocol):
    def contributions(self, weights: Array) -> Array:
        """rows × summary: what each estimation row adds to its leaf. The first column is its weight."""

    def estimates(self, means: Array) -> Array:
        """points × outputs."""

    def gradients(self, means: Array) -> tuple[Array, Any]:
        """points × outputs × summary. Times a tree's leaf, how far that tree alone would move each estimate, to
        first order. Also a factor by which grf divides the variance only after it has removed the bias.
        """


@strategy
def excess_term(summary: Any, means: Array, leaf: Array, num_votes: int, row: int) -> float:
    """This tree's share of the squared error that comes from having finitely many trees."""
    raise NotImplementedError
