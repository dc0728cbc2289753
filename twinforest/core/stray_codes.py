"""Telling a variable with two values and a few stray codes, such as 99 for "unknown", from a real dose or count."""

import numpy as np

from twinforest.core.messages import counted
from twinforest.core.typing import Array

_MOST_CODES = 5
_RARE, _VERY_RARE = 0.05, 0.01
# The customary codes of surveys for "refused", "unknown" and "not asked".
_CUSTOMARY = [-9999, -999, -99, -98, -97, -88, -77, -9, -8, -7, 77, 88, 97, 98, 99, 888, 997, 998, 999, 9998, 9999]


def refuse_stray_codes(values: Array, name: str, is_outcome: bool = False) -> None:
    """A value near the two common ones does little harm to an outcome, but it turns two arms into a dose."""
    levels, counts = np.unique(values, return_counts=True)
    if not 2 < len(levels) <= 2 + _MOST_CODES:
        return
    is_stray = np.isin(levels, _CUSTOMARY)
    if levels[~is_stray].tolist() not in ([0, 1], [1, 2]):
        is_stray = np.ones(len(levels), bool)
        is_stray[np.argsort(-counts, kind="stable")[:2]] = False
        if not _are_out_of_place(levels, counts, is_stray, is_outcome):
            return
    usual, strays = ([f"{level:g}" for level in levels[part]] for part in (~is_stray, is_stray))
    raise ValueError(
        f"{name} is {usual[0]} or {usual[1]} in {counted(counts[~is_stray].sum())}, but "
        f"{', '.join(strays)} in {counted(counts[is_stray].sum())}. Correct or remove the rows with "
        "such codes. If they are real amounts, pass match_r=True."
    )


def _are_out_of_place(levels: Array, counts: Array, is_stray: Array, is_outcome: bool) -> bool:
    (low, high), (rarer, commoner) = levels[~is_stray], np.sort(counts[~is_stray])
    num_strays, num_rows = counts[is_stray].sum(), counts.sum()
    if num_strays > max(1, _RARE * num_rows) or 3 * num_strays > rarer:
        return False
    is_near = is_stray & (np.abs(levels - np.clip(levels, low, high)) <= 1.5 * (high - low))
    num_near = counts[is_near].sum()
    # In a Poisson count, the third value would occur rarer² / (2·commoner) times.
    if num_near > min(_VERY_RARE * num_rows, rarer**2 / (2 * commoner) / 10):
        return False
    return not (is_outcome and num_near == num_strays)
