"""The value of a policy on rows that did not choose it."""

from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.departures import Departure
from twinforest.core.messages import counted
from twinforest.core.results import Estimates
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, mean_with_error

_HARMLESS_SHARE = 0.02
_BEYOND_CHANCE = 4


def policy_values(
    rewards: Array,
    chosen: Array,
    actions: list[Any],
    rows: Weighted,
    level: float,
    departures: tuple[Departure, ...] = (),
) -> Estimates:
    """The mean reward of the `chosen` actions, and its lead over giving each action to all.

    An action that is forbidden for some rows cannot be given to all, and gets no comparison.
    """
    earned = rewards[np.arange(len(rewards)), chosen]
    if forbidden := np.count_nonzero(np.isinf(earned)):
        raise ValueError(f"The policy gives a forbidden action to {counted(forbidden)}, so it has no finite value.")
    quantities = {"policy": earned} | {
        f"policy - all {action}": earned - column
        for action, column in zip(actions, rewards.T, strict=True)
        if np.isfinite(column).all()
    }
    averages = [mean_with_error(rows, values) for values in quantities.values()]
    title = f"Mean reward on {counted(len(earned), 'held-out row')}"
    return Estimates.of_averages(title, averages, pd.Index(list(quantities)), level, departures)


def refuse_training_rows(training: Array, new: Array) -> None:
    """Rows with few distinct values coincide by chance, as often as training rows do among themselves."""
    known, asked = (pd.util.hash_pandas_object(pd.DataFrame(each), index=False) for each in (training, new))
    chance, seen = known.duplicated(keep=False).mean(), asked.isin(known)
    noise = np.sqrt(chance * (1 - chance) * (1 / len(asked) + 2 / len(known)))
    if seen.mean() > chance + _BEYOND_CHANCE * noise + _HARMLESS_SHARE or np.array_equal(
        np.sort(known), np.sort(asked)
    ):
        raise ValueError(
            f"The tree was fitted on {counted(seen.sum())} of these {len(asked):,}, where it would look good even if "
            "its rewards were noise. Fit it on one part of the rows and evaluate it on the rest, as learn_policy does."
        )
