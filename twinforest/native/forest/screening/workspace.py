"""Screening's workspace, and its choice between sorting a node's rows and putting them in bins."""

import math
from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined
from twinforest.native.jit.lanes import LANES
from twinforest.native.jit.memory import FIELDS

WHOLE_WORD = 32
"""The bits of a sorting key, which holds a rank in its high bits and a payload in the rest."""
CHUNK = 128
"""The rows that are put in bins at a time."""
# Sorting takes longer for each row as nodes grow, and the bins take less.
_FEWEST_BINNED = 24
_MOST_SORTED = 1024
# Scores wander like a random walk, so bins in proportion to √rows keep a bound within a fixed share of the best.
_BINS_PER_ROOT = 8


class Screening(NamedTuple):
    """Workspace. A slot is a candidate's place in the node's copy of the ranks."""

    widest_span: int
    """The highest rank in any column."""
    spare_bits: int
    """How many bits of a sorting key are left for the payload, once it has room for the highest rank."""
    most_sorted: int
    """Nodes with more rows than this are put in bins, if their gain bound allows it."""
    labels: Array
    """2 × rows, in which gain bounds centre and round the labels."""
    payloads: Array
    keys: Array
    """rows × lanes: the sorting keys, or else the bins, of eight covariates."""
    terms: Array
    """The payloads, unpacked into records."""
    records: Array
    record_totals: Array
    further_parts: Array
    """These three are for the bounds that `further.py` serves."""
    cells: Array
    """bins × lanes × Sums. It is all zeros between calls."""
    gains: Array
    """3 × slots: a lower bound on the best cut's gain, an upper bound on any cut's, and one on any other cut's."""
    ranks: Array
    """The rank of each slot's best cut."""
    bounds: Array
    """The result: for each candidate, at least its best gain, or NO_SPLIT."""


def new_screening(most_rows: int, spans: Array, width: int) -> Screening:
    """`width` is that of the statistics."""
    most_bins = num_bins.py_func(most_rows) + 2  # type: ignore[attr-defined]
    widest, rows, slots = max(1, int(spans.max())), most_rows + LANES, len(spans) + LANES
    return Screening(
        widest_span=widest,
        spare_bits=WHOLE_WORD - widest.bit_length(),
        most_sorted=min(_FEWEST_BINNED + 2 * widest, _MOST_SORTED),
        labels=aligned_zeros((2, rows)),
        payloads=aligned_zeros((rows,), np.int32),
        keys=aligned_zeros((max(rows, CHUNK), LANES), np.uint32),
        terms=aligned_zeros((rows, FIELDS), np.int32),
        records=aligned_zeros((width // FIELDS, rows, FIELDS), np.int32),
        record_totals=np.zeros(width, np.int32),
        further_parts=aligned_zeros((max(rows, most_bins) + 1, 2, LANES), np.float32),
        cells=aligned_zeros((most_bins, LANES, FIELDS), np.int32),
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
def payload_bits(screening: Screening, size: int, can_bound_between: bool) -> int:
    """How many bits a payload may have. Rows that are sorted share the word with a rank, and rows in bins do not.

    Bins that hold several ranks are usable only if the gain bound implements `bound_between`.
    """
    binned = size > screening.most_sorted and (can_bound_between or screening.widest_span <= num_bins(size))
    return WHOLE_WORD if binned else screening.spare_bits
