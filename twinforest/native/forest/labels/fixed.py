"""Labels that are the same in every node, such as a regression's outcome."""

from typing import NamedTuple

from twinforest.core.typing import Array
from twinforest.native.forest.statistics import label_rows
from twinforest.native.jit.compiler import implements


class FixedLabels(NamedTuple):
    """The statistics hold the labels already."""

    unused: bool = False  # numba cannot tell empty tuples apart.


@implements(label_rows, FixedLabels)
def _label_rows(labelling: FixedLabels, statistics: Array, totals: Array) -> bool:
    return True
