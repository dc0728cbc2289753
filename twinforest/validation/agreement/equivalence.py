"""Paired equivalence tests between two estimators that saw the same data sets."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.typing import Array
from twinforest.validation.agreement.verdicts import Agreement, Cell, decide
from twinforest.validation.studies.measures import mean_with_error, per_replication
from twinforest.validation.studies.replication import FAILED, NOT_AVAILABLE, Outcome


@dataclass(frozen=True, kw_only=True)
class Margins:
    """The differences that do not matter."""

    estimate: float = 0.25
    """The mean difference in estimates, as a share of the reference's root mean squared error."""
    mse_ratio: tuple[float, float] = (0.8, 1.25)
    variance_ratio: tuple[float, float] = (0.8, 1.25)
    coverage: float = 0.05
    failure_rate: float = 0.01

    def __post_init__(self) -> None:
        for name in ("estimate", "coverage", "failure_rate"):
            settings.number_in(name, getattr(self, name), 0, math.inf)
        for name in ("mse_ratio", "variance_ratio"):
            if np.shape(pair := getattr(self, name)) != (2,) or not 0 < pair[0] < 1 < pair[1]:
                raise ValueError(f"{name} must be a positive number below 1 and one above, not {pair!r}.")


def equivalence(
    pairs: dict[str, tuple[list[Outcome], list[Outcome]]], margins: Margins, candidate: str, reference: str
) -> Agreement:
    cells, notes = [], []
    for design, (ours, theirs) in pairs.items():
        by_number = {outcome.replication: outcome for outcome in theirs}
        paired = [(outcome, by_number[outcome.replication]) for outcome in ours if outcome.replication in by_number]
        if reason := next((o.message for pair in paired for o in pair if o.status == NOT_AVAILABLE), None):
            notes.append(f"{design}: not available. {reason}")
            continue
        failed = np.array([[outcome.status == FAILED for outcome in pair] for pair in paired], float).reshape(-1, 2)
        if failed.any():
            counts = failed.sum(axis=0).astype(int)
            cells.append(_rate_cell(f"{design}, failure rate", failed[:, 0] - failed[:, 1], margins.failure_rate))
            notes.append(f"{design}: {counts[0]} fits of {candidate} failed, and {counts[1]} of {reference}.")
        for target in ("rows", "average"):
            results = [[getattr(outcome, target) for outcome in pair] for pair in paired]
            complete = [pair for pair in results if pair[0] is not None and pair[1] is not None]
            if len(complete) > 1:
                sides = [pd.DataFrame([per_replication(pair[side]) for pair in complete]) for side in range(2)]
                cells += _cells(f"{design}, {target}", sides[0], sides[1], margins)
            elif target == "rows":
                cells.append(Cell(f"{design}, rows (too few fits succeeded)", math.nan, math.nan, (0, 0), 2))
            else:
                notes.append(f"{design}: the average effect is not available from both sides.")
    return decide("equivalent in a study", cells, (candidate, reference), notes)


def _cells(label: str, ours: pd.DataFrame, theirs: pd.DataFrame, margins: Margins) -> list[Cell]:
    allowed = margins.estimate * math.sqrt(theirs["mse"].mean())
    difference = mean_with_error((ours["bias"] - theirs["bias"]).to_numpy())
    return [
        Cell(f"{label}, estimates", *difference, (-allowed, allowed), len(ours)),
        _ratio_cell(f"{label}, MSE ratio", ours["mse"], theirs["mse"], margins.mse_ratio),
        _ratio_cell(
            f"{label}, variance ratio", ours["estimated_variance"], theirs["estimated_variance"], margins.variance_ratio
        ),
        _rate_cell(f"{label}, coverage", (ours["coverage"] - theirs["coverage"]).to_numpy(), margins.coverage),
    ]


def _ratio_cell(quantity: str, ours: pd.Series, theirs: pd.Series, margins: tuple[float, float]) -> Cell:
    """The log of a ratio of means, with the delta method's standard error."""
    means = ours.mean(), theirs.mean()
    if all(means):
        value, error = (
            math.log(means[0] / means[1]),
            mean_with_error((ours / means[0] - theirs / means[1]).to_numpy()).mcse,
        )
    else:
        value, error = math.copysign(math.inf, means[0] - means[1]) if any(means) else 0.0, 0.0
    return Cell(quantity, value, error, (math.log(margins[0]), math.log(margins[1])), len(ours), is_ratio=True)


def _rate_cell(quantity: str, differences: Array, margin: float) -> Cell:
    """A few replications without a discordant pair prove little, so one of each kind is added (Bonett & Price 2012)."""
    padded = mean_with_error(np.append(differences, [-1, 1]))
    return Cell(quantity, differences.mean(), padded.mcse, (-margin, margin), max(2, len(differences)), padding=2)
