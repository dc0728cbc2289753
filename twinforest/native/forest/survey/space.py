"""The survey's working space, and its choice between sorting a node's rows and putting them in bins."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined
from twinforest.native.jit.lanes import LANES
from twinforest.native.jit.memory import FIELDS

WHOLE_WORD = 32
CHUNK = 128
"""The rows that are put in bins at a time."""
# Sorting takes longer for each row as nodes grow, and the bins take less.
_FEWEST_BINNED = 24
_MOST_SORTED = 1024
# Scores wander like a random walk, so bins in proportion to √rows keep a bound within a fixed share of the best.
_BINS_PER_ROOT = 8


class Survey(NamedTuple):
    """`cells` is all zeros between calls."""

    widest_span: int
    spare_bits: int
    """Those of a word that no rank needs."""
    most_sorted: int
    labels: Array
    """Two rows, for the gauges' use."""
    payloads: Array
    keys: Array
    terms: Array
    """The payloads, unpacked into records."""
    cells: Array
    """bins × lanes × record."""
    gains: Array
    """For each slot: the least gain of its leading cut, the most gain of any cut, and of any other."""
    ranks: Array
    """Of the leading cuts."""
    bounds: Array
    """The result: for each candidate, at least its best gain, or NO_SPLIT."""


def new_survey(most_rows: int, spans: Array) -> Survey:
    widest, rows, slots = max(1, int(spans.max())), most_rows + LANES, len(spans) + LANES
    return Survey(
        widest_span=widest,
        spare_bits=WHOLE_WORD - widest.bit_length(),
        most_sorted=min(_FEWEST_BINNED + 2 * widest, _MOST_SORTED),
        labels=aligned_zeros((2, rows)),
        payloads=aligned_zeros((rows,), np.int32),
        keys=aligned_zeros((max(rows, CHUNK), LANES), np.uint32),
        terms=aligned_zeros((rows, FIELDS), np.int32),
        cells=aligned_zeros((num_bins.py_func(most_rows) + 2, LANES, FIELDS), np.int32),  # type: ignore[attr-defined]
        gains=np.empty((3, slots)),
        ranks=np.empty(slots, np.uint32),
        bounds=np.empty(slots),
    )


@inlined
def num_bins(size: int) -> int:
    return int(_BINS_PER_ROOT * math.sqrt(size))


@inlined
def is_quicker_in_bins(size: int, span: int) -> bool:
    return size > _FEWEST_BINNED + 2 * span and span <= num_bins(size)


@inlined
def payload_bits(survey: Survey, size: int, can_bound_between: bool) -> int:
    """A payload that is sorted shares a word with a rank. WHOLE_WORD means that the rows go in bins."""
    binned = size > survey.most_sorted and (can_bound_between or survey.widest_span <= num_bins(size))
    return WHOLE_WORD if binned else survey.spare_bits
