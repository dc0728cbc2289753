"""From measured differences to a verdict. Agreement must be shown; an absence of evidence is "undecided"."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import pandas as pd
from scipy import special

AGREE, DISAGREE, UNDECIDED = "agree", "disagree", "undecided"
ERROR_RATE = 0.05
_POWER_MARGIN = 0.84  # In standard errors, for a power of 80%.
_MOST_NAMED = 8
_SHOWN: dict[str, Callable[[float], float]] = {
    "plain": float,
    "log": lambda value: math.exp(value) if value < 700 else value * math.inf,
    "square": lambda value: math.sqrt(max(value, 0)),
}
_COLUMNS = ["quantity", "value", "lower", "upper", "margin_lower", "margin_upper", "verdict", "replications_needed"]


@dataclass(frozen=True)
class Cell:
    """A difference between the two sides, and the range within which it does not matter."""

    quantity: str
    value: float
    std_error: float
    margins: tuple[float, float]
    replications: int
    scale: Literal["plain", "log", "square"] = "plain"
    """On which the numbers are given and tested. The table shows ratios for logs, and distances for squares."""
    padding: float = 0.0
    """Squares added to the observed ones in `std_error`. They do not grow with the replications."""

    @classmethod
    def lacking(cls, quantity: str, why: str = "the candidate lacks it") -> Self:
        """A disagreement that needs no test."""
        return cls(f"{quantity} ({why})", math.inf, 0.0, (0, 0), 2)


@dataclass(frozen=True)
class Agreement:
    """The verdict of a check. It is true in `assert` only if the two agree.

    Attributes
    ----------
    level : str
        The kind of agreement that was checked, such as "identical" or "within seed noise".
    verdict : {"agree", "disagree", "undecided"}
        It is "undecided" if the evidence shows neither of the others.
    table : DataFrame
        A row for each thing that was compared.
    candidate, reference : str
        The names of the two sides.
    replications_needed : int or None
        How many in all would bring a decision, if the verdict is undecided and more can help.
    notes : tuple of str
        Further lines of the `headline`, such as what was not compared.

    Examples
    --------
    >>> from twinforest import CausalKNN, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> agreement = validation.check_identical(CausalKNN(k=10), CausalKNN(k=20), data.X, data.y, data.w)
    >>> agreement.verdict, bool(agreement)
    ('disagree', False)
    """

    level: str
    verdict: str
    table: pd.DataFrame
    candidate: str = "candidate"
    reference: str = "reference"
    replications_needed: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def agrees(self) -> bool:
        """Whether the verdict is "agree"."""
        return self.verdict == AGREE

    def __bool__(self) -> bool:
        return self.agrees

    @property
    def headline(self) -> str:
        """The verdict in words, with the quantities that differ or are undecided, and the notes."""
        lines = [f"{self.candidate} against {self.reference}, {self.level}: {self.verdict}."]
        if not self.agrees and "verdict" in self.table and len(self.table):
            cells = list(self.table["quantity"][self.table["verdict"] == self.verdict])
            more = f"; and {len(cells) - _MOST_NAMED} more" * (len(cells) > _MOST_NAMED)
            opening = "They differ in" if self.verdict == DISAGREE else "Undecided"
            lines.append(f"{opening}: {'; '.join(cells[:_MOST_NAMED])}{more}.")
        if self.replications_needed:
            lines.append(f"About {self.replications_needed:,} replications in all would decide it.")
        return "\n".join([*lines, *self.notes])

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.table.to_string(index=False, float_format='{:.3g}'.format)}"


def decide(
    level: str, cells: list[Cell], names: tuple[str, str], notes: list[str], error_rate: float = ERROR_RATE
) -> Agreement:
    """Agreement needs every cell inside its margins, so testing many makes it no easier. Disagreement needs only
    one outside, so there the error rate is shared among the cells.
    """
    rows = [_judge(cell, error_rate, error_rate / len(cells)) for cell in cells]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    verdicts = set(table["verdict"])
    verdict = DISAGREE if DISAGREE in verdicts else AGREE if verdicts == {AGREE} else UNDECIDED
    needed = table["replications_needed"].dropna()
    if verdict != UNDECIDED or needed.empty:
        return Agreement(level, verdict, table, *names, None, tuple(notes))
    return Agreement(level, verdict, table, *names, int(needed.max()), tuple(notes))


def _judge(cell: Cell, rate_to_agree: float, rate_to_disagree: float) -> tuple[object, ...]:
    low, high = cell.margins
    to_agree, to_disagree = (
        -special.stdtrit(cell.replications - 1, rate) for rate in (rate_to_agree, rate_to_disagree)
    )
    room = min(cell.value - low, high - cell.value)
    verdict, needed = UNDECIDED, None
    if room >= to_agree * cell.std_error:
        verdict = AGREE
    elif -room > to_disagree * cell.std_error:
        verdict = DISAGREE
    elif room and math.isfinite(cell.std_error / room):
        errors = _POWER_MARGIN - special.ndtri(rate_to_agree if room > 0 else rate_to_disagree)
        # The squared standard error is spread / n + padding / n², and has to fall to `goal`.
        count, goal = cell.replications + cell.padding, (room / errors) ** 2
        spread = max(0.0, cell.std_error**2 * count - cell.padding / (count - 1))
        needed = max(
            2 * cell.replications, math.ceil((spread + math.sqrt(spread**2 + 4 * goal * cell.padding)) / (2 * goal))
        )
    reach = to_agree * cell.std_error
    shown = [cell.value, cell.value - reach, cell.value + reach, low, high]
    return cell.quantity, *map(_SHOWN[cell.scale], shown), verdict, needed
