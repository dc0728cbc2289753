"""A finished report: its page, and its tables and figures as files."""

import io
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from twinforest.core.export import print_csv, replacing_together, write_text
from twinforest.core.messages import counted
from twinforest.reporting.page import Image, data_address, picture, render
from twinforest.reporting.tables import to_latex

_SMALLEST_P = 0.001
_HEADINGS = {"std_error": "standard error", "t_value": "t", "p_value": "p", "p_adjusted": "adjusted p", "n": "rows"}
_HEADINGS |= {"lower": "95% from", "upper": "to"}


@dataclass(repr=False, eq=False)
class Report:
    """An analysis from the data to the policy, as `report` returns it.

    Attributes
    ----------
    html : str
        The page, which needs no other file.
    tables : dict
        From a name, such as "average-effect", to a DataFrame.
    figures : dict
        From a name, such as "balance", to a matplotlib Figure.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=400).generate(1)
    >>> report = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w).report()
    >>> list(report.tables)[:3]
    ['balance', 'average-effect', 'heterogeneity-test']
    """

    html: str
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, Any] = field(default_factory=dict)

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write each table as CSV and LaTeX, and each figure as PNG and PDF.

        Parameters
        ----------
        folder : str or path
            It is made if need be. The LaTeX needs the package booktabs.

        Examples
        --------
        >>> import os
        >>> from twinforest import CausalForest, validation
        >>> data = validation.design("smooth", n=400).generate(1)
        >>> CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w).report().export("paper")
        >>> sorted(os.listdir("paper"))[:4]
        ['average-effect.csv', 'average-effect.tex', 'balance.csv', 'balance.pdf']
        """
        Path(folder).mkdir(parents=True, exist_ok=True)
        with replacing_together(Path(folder)) as new:
            for name, table in self.tables.items():
                shown = _ShownTable.of(table)
                write_text(shown.csv, new / f"{name}.csv")
                write_text(shown.latex, new / f"{name}.tex")
            for name, figure in self.figures.items():
                for kind in ("png", "pdf"):
                    (new / f"{name}.{kind}").write_bytes(picture(figure, kind))

    def __repr__(self) -> str:
        return f"Report with {counted(len(self.tables), 'table')} and {counted(len(self.figures), 'figure')}"


def assemble(context: dict[str, Any], tables: dict[str, pd.DataFrame], figures: dict[str, Any]) -> Report:
    """`context` is what the template's text needs."""
    shown = {name: _ShownTable.of(table) for name, table in tables.items()}
    images = {name: Image.of(figure) for name, figure in figures.items()}
    filters: dict[str, Any] = {"number": number, "counted": counted, "p_equals": _p_equals}
    return Report(render("analysis.html", context | {"tables": shown, "images": images}, **filters), tables, figures)


class _ShownTable(NamedTuple):
    cells: pd.DataFrame
    text_columns: int
    """How many of the first columns hold labels."""
    csv: str

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        columns = [column.map(_p_value if str(name).startswith("p_") else _cell) for name, column in table.items()]
        headings = [_HEADINGS.get(name, str(name).replace("_", " ")) for name in table]
        are_numbers = [column.map(lambda cell: not isinstance(cell, str)).all() for _, column in table.items()]
        print_csv(table, file := io.StringIO())
        first_number = max((place + 1 for place, is_number in enumerate(are_numbers) if not is_number), default=0)
        return cls(pd.concat(columns, axis=1, keys=headings), first_number, file.getvalue())

    @property
    def latex(self) -> str:
        return to_latex(self.cells, self.text_columns)

    @property
    def csv_source(self) -> str:
        return data_address(self.csv.encode(), "text/csv")

    @property
    def latex_source(self) -> str:
        return data_address(self.latex.encode(), "text/x-tex")


def number(value: float) -> str:
    """Three significant digits, but all those before the point."""
    if not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if 99.5 <= abs(value) < 1e15 else f"{value + 0:#.3g}" if value else "0"


def _cell(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    return number(value) if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def _p_value(value: float) -> str:
    return "-" if math.isnan(value) else f"< {_SMALLEST_P}" if value < _SMALLEST_P else f"{value:.3f}"


def _p_equals(value: float) -> str:
    return f"p {'= ' * (value >= _SMALLEST_P)}{_p_value(value)}"
