"""Checking a treatment, and coding one with two values as 0/1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.covariates import observed_levels
from twinforest.core.departures import Departure
from twinforest.core.messages import counted, quoted
from twinforest.core.tables import as_series
from twinforest.core.typing import Array, Vector
from twinforest.core.vectors import holds_numbers, refuse_constant, refuse_missing, to_floats


@dataclass(frozen=True)
class Treatment:
    values: Array
    treated: Any = None
    """The user's value that is coded 1, or None for a continuous treatment."""
    recoded_unasked: bool = False
    """Two numbers other than 0 and 1 were coded 0/1, where R would take them as doses."""

    @property
    def departures(self) -> list[Departure]:
        return [Departure.TREATMENT_CODING] if self.recoded_unasked else []

    @property
    def is_binary(self) -> bool:
        return self.treated is not None


def check_treatment(
    w: Vector, num_rows: int, weights: Array | None, *, treated: Any = None, match_r: bool = False, name: str = "w"
) -> Treatment:
    series = as_series(w, name, num_rows)
    refuse_missing(series, name)
    ordered = isinstance(series.dtype, pd.CategoricalDtype) and series.cat.ordered
    plain = series.astype(object).infer_objects() if isinstance(series.dtype, pd.CategoricalDtype) else series
    numeric = holds_numbers(plain)
    if numeric and plain.nunique() > 2 and treated is None:
        doses = to_floats(plain)
        refuse_constant(doses, name, weights)
        return Treatment(doses)

    levels = sorted(plain.unique().tolist()) if numeric and not ordered else observed_levels(series)
    _check_levels(name, levels, num_rows, treated, has_order=numeric or ordered)
    chosen = levels[1 if treated is None else levels.index(treated)]
    in_treated_arm = (plain == chosen).to_numpy(dtype=bool)
    _check_arm_sizes(name, in_treated_arm, weights, chosen, levels[1 - levels.index(chosen)])
    recoded_unasked = holds_numbers(series) and treated is None and levels != [0, 1]
    if recoded_unasked and match_r:
        return Treatment(to_floats(plain))
    return Treatment(in_treated_arm.astype(np.float64), chosen, recoded_unasked)


def rows_in_target(rows: Array, w: Array, target_sample: str) -> Array:
    if settings.one_of("target_sample", target_sample, ("all", "treated", "control")) != "all":
        rows = rows[w[rows] == (target_sample == "treated")]
    if not len(rows):
        raise ValueError(f"subset holds no row of positive weight in target_sample={target_sample!r}.")
    return rows


def _check_levels(name: str, levels: list[Any], num_rows: int, treated: Any, has_order: bool) -> None:
    if len(levels) == 1:
        raise ValueError(
            f"{name} is constant: it is {levels[0]!r} in all {counted(num_rows)}. "
            "An effect needs both treated and control rows."
        )
    if len(levels) > 2:
        raise ValueError(
            f"w has {len(levels):,} different values: {quoted(levels)}. Recode it to two arms, "
            "or pass numbers without treated= for a continuous treatment."
        )
    if treated is None and not has_order:
        raise ValueError(
            f"w has the values {quoted(levels)}. Say which is the treated arm, as in treated={levels[1]!r}."
        )
    if treated is not None and treated not in levels:
        raise ValueError(f"treated={treated!r} is not a value of w, which has {quoted(levels)}.")


def _check_arm_sizes(name: str, in_treated_arm: Array, weights: Array | None, treated: Any, control: Any) -> None:
    counted_rows = in_treated_arm if weights is None else in_treated_arm[weights > 0]
    for level, size in ((treated, counted_rows.sum()), (control, (~counted_rows).sum())):
        if size < 2:
            which = "" if weights is None else " of positive weight"
            raise ValueError(f"{name} is {level!r} in only {counted(size)}{which}. Each arm needs at least two.")
