"""Screening for a gain bound that needs more sums than the four of `Sums`.

A row's payload is then its place in the bound's `records`, which are `num_records` × rows × fields. The first record
holds the terms of `Sums`. The further ones are swept beforehand, one at a time, and what their sums add to a cut's
score is kept in the bound's `further_parts` for each step of the sweep.
"""

from typing import Any

from twinforest.core.typing import Array
from twinforest.native.forest.ranks import MISSING
from twinforest.native.forest.screening.binned import BIN, clear_cells, fill_cells, prepare_bins
from twinforest.native.forest.screening.gain_bound import Sums, added, no_sums, only_where, unpack
from twinforest.native.forest.screening.sorted import prepare_sorted
from twinforest.native.forest.screening.workspace import Screening
from twinforest.native.jit.compiler import implements, inlined, strategy
from twinforest.native.jit.lanes import LANES, lane_bits
from twinforest.native.jit.memory import gather_records, load, load_records, store


@strategy
def further_part(bound: Any, record: int, left: Sums) -> Any:
    """What the left child's four sums of this record add, in float32."""
    raise NotImplementedError


def has_further_records(bound_class: Any) -> Any:
    """Decorate the class of such a bound."""
    for declaration, function in ((unpack, _unpack), (prepare_sorted, _sweep_rows), (prepare_bins, _sweep_bins)):
        implements(declaration, bound_class)(function)
    return bound_class


@inlined
def parts_at(bound: Any, step: int, missing_right: int) -> Any:
    """The sum of the further records' parts. Step -1, which is before any row, has 0."""
    return load(bound.further_parts, LANES * (2 * (step + 1) + missing_right))


@inlined
def _add_part(bound: Any, record: int, step: int, missing_right: int, left: Sums) -> None:
    part = further_part(bound, record, left)
    total = part + parts_at(bound, step, missing_right) if record > 1 else part
    store(bound.further_parts, LANES * (2 * (step + 1) + missing_right), total)


def _unpack(bound: Any, payloads: Any) -> Sums:
    return Sums(*gather_records(bound.records, payloads))


def _sweep_rows(bound: Any, keys: Array, bits: int) -> None:
    has_missing = lane_bits(load(keys, 0) >> bits == MISSING) != 0
    for record in range(1, bound.num_records):
        records, every, observed = bound.records[record], no_sums(), no_sums()
        for place in range(bound.size - 1):
            terms = Sums(*gather_records(records, load(keys, LANES * place) & ((1 << bits) - 1)))
            every = added(every, terms)
            _add_part(bound, record, place, 0, every)
            if has_missing:
                observed = added(observed, only_where(load(keys, LANES * place) >> bits != MISSING, terms))
                _add_part(bound, record, place, 1, observed)


def _sweep_bins(bound: Any, screening: Screening, ranks: Array, binning: Any) -> None:
    for record in range(1, bound.num_records):
        fill_cells(screening, bound.records[record], ranks, binning)
        every = observed = no_sums()
        for number in range(binning.end):
            cell = Sums(*load_records(screening.cells, BIN * number))
            every, observed = added(every, cell), observed if number == MISSING else added(observed, cell)
            _add_part(bound, record, number, 0, every)
            _add_part(bound, record, number, 1, observed)
        clear_cells(screening.cells, binning.end)
