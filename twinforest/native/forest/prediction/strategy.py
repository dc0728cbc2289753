"""The steps that a prediction strategy supplies.

A leaf stores the means of some moments over its rows. `means` is points × moments: for each point, the average of the
leaves that it reaches, leaving out empty ones.
"""

from typing import Any, Protocol, runtime_checkable

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import strategy


class PredictionStrategy(Protocol):
    def contributions(self, weights: Array) -> Array:
        """rows × moments: what each estimation row adds to its leaf. The first column is its weight."""

    def estimates(self, means: Array) -> Array:
        """points × outputs."""

    def gradients(self, means: Array) -> tuple[Array, Any]:
        """points × outputs × moments. Times a tree's leaf, how far that tree alone would move each estimate, to
        first order. Also a factor by which grf divides the variance only after it has removed the bias.
        """


@runtime_checkable
class WithErrors(Protocol):
    def for_errors(self) -> Any:
        """The strategy whose out-of-bag errors grf reports. It has `residuals`, and implements `excess_term`."""


@runtime_checkable
class WithEquation(PredictionStrategy, Protocol):
    def equation(self, means: Array) -> tuple[Array, Array]:
        """The estimates solve A·τ = b. Give A, points × treatments × treatments, and b, points × treatments × outcomes.

        Both must be polynomials in the moments, of at most the second degree.
        """


@strategy
def excess_term(prediction: Any, means: Array, leaf: Array, num_trees: int, row: int) -> float:
    """This tree's share of the squared error that comes from having finitely many trees."""
    raise NotImplementedError
