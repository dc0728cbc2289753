"""Labels that are the same in every node, such as a regression's outcome."""

from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.statistics import relabel
from twinforest.native.jit.compiler import implements


class NoRelabeling(NamedTuple):
    """The statistics hold the labels already."""

    unused: bool = False  # numba cannot tell empty tuples apart.


@implements(relabel, NoRelabeling)
def _relabel(relabeling: NoRelabeling, statistics: Array, totals: Array) -> bool:
    return True
