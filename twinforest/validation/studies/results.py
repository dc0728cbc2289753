"""What a study found, with the ways of judging it and writing it out."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from twinforest.core import settings as checks
from twinforest.core.export import write_csv, write_text
from twinforest.validation.agreement.equivalence import Margins, equivalence
from twinforest.validation.agreement.verdicts import ERROR_RATE, Agreement
from twinforest.validation.studies import tables
from twinforest.validation.studies.findings import Findings
from twinforest.validation.studies.measures import (
    OwnMeasures,
)
from twinforest.validation.studies.store import read_store


class StudyResults(Findings):
    """The results of a study, from `Study.run`, `load_study` or `summarise`.

    Attributes
    ----------
    designs, estimators, targets : list of str
    """

    def agreement(
        self,
        candidate: str,
        reference: str,
        margins: Margins | None = None,
        targets: Collection[str] | None = None,
        *,
        error_rate: float = ERROR_RATE,
    ) -> Agreement:
        """Test whether two methods are equivalent on every design.

        Parameters
        ----------
        candidate, reference : str
            What the reference gives and the candidate lacks is a disagreement.
        margins : Margins, optional
        targets : list of str, optional
            The default is all.
        error_rate : float, default 0.05
            The greatest chance of a false "agree", and of a false "disagree".

        Returns
        -------
        Agreement
        """
        if candidate == reference:
            raise ValueError(f"{candidate!r} would be compared with itself. Name two estimators.")
        pairs = {name: (self.outcomes(name, candidate), self.outcomes(name, reference)) for name in self.designs}
        named = self.targets if targets is None else map(self.check_target, checks.as_names(targets))
        names, rate = (candidate, reference), checks.number_in("error_rate", error_rate, 0, 0.5)
        return equivalence(pairs, list(named), self.settings["level"], margins or Margins(), names, rate)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `measures`."""
        write_csv(self.measures, path)

    def to_latex(self, path: str | os.PathLike[str] | None = None, **choices: Any) -> str:
        """Return `table(**choices)` as a LaTeX tabular for booktabs, and write it to `path` if there is one."""
        return _written(tables.to_latex(self.table(**choices), text_columns=2), path)

    def to_markdown(self, path: str | os.PathLike[str] | None = None, **choices: Any) -> str:
        """Return `table(**choices)` as Markdown, and write it to `path` if there is one."""
        return _written(tables.to_markdown(self.table(**choices), text_columns=2), path)

    def to_html(self, path: str | os.PathLike[str], agreements: Sequence[Agreement] = (), title: str = "Study") -> None:
        """Write one page with the tables and plots, which needs no other file."""
        from twinforest.validation.reports import study_page  # It loads matplotlib, which is slow.

        study_page(self, agreements, title).save(path)


def _written(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        write_text(text, path)
    return text


def load_study(path: str | os.PathLike[str], *, measures: OwnMeasures | None = None) -> StudyResults:
    """Read a stored study, finished or not, without the code that ran it.

    Parameters
    ----------
    path : path
    measures : dict, optional
        Your own measures, as `Study` takes them.

    Returns
    -------
    StudyResults

    Raises
    ------
    ValueError
        If the file is damaged. Running the study again repairs it.
    """
    if not Path(path).is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    found = read_store(path)
    if found.damage or found.settings is None:
        raise ValueError(
            f"{path} is damaged: {found.damage or 'it is empty'}. Run the study again to replace what was lost."
        )
    return StudyResults(found.settings, found.outcomes, measures)
