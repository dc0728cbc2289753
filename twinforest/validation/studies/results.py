"""What a study found, with the ways of judging it and writing it out."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from twinforest.core import settings as checks
from twinforest.core.export import write_csv, write_text
from twinforest.reporting import tables
from twinforest.validation.agreement.equivalence import Margins, equivalence
from twinforest.validation.agreement.verdicts import ERROR_RATE, Agreement
from twinforest.validation.studies.findings import Findings
from twinforest.validation.studies.measures import (
    OwnMeasures,
)
from twinforest.validation.studies.store import read_store


class StudyResults(Findings):
    """The results of a study. `Study.run`, `load_study` and `summarise` make them.

    Printing them shows a table for each target. docs/studies.md defines the measures.

    Parameters
    ----------
    settings : dict
        The study's `level`, `designs`, `estimators` and `versions`, as plain data.
    outcomes : list of Outcome
        The record of each fit.
    measures : dict, optional
        Your own measures, as `Study` takes them.

    Attributes
    ----------
    designs, estimators, targets : list of str
        The names of the designs, of the methods, and of the targets for which any method gave a result.

    Examples
    --------
    >>> from twinforest import CausalKNN, validation
    >>> small = validation.design("smooth", n=200, name="small")
    >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
    >>> results.targets, len(results.fits), len(results.failures)
    (['rows'], 10, 0)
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
            The differences that do not matter. The default is `Margins()`.
        targets : list of str, optional
            The default is all.
        error_rate : float, default 0.05
            The greatest chance of a false "agree", and of a false "disagree".

        Returns
        -------
        Agreement
            Its table has a row for each design, target and measure. docs/testing.md lists them.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> methods = {"rough": CausalKNN(k=2), "smooth": CausalKNN(k=20)}
        >>> results = validation.Study("smooth", methods, replications=20).run(workers=1)
        >>> results.agreement("rough", "smooth").verdict
        'disagree'
        """
        if candidate == reference:
            raise ValueError(f"{candidate!r} would be compared with itself. Name two estimators.")
        pairs = {name: (self.outcomes(name, candidate), self.outcomes(name, reference)) for name in self.designs}
        named = self.targets if targets is None else map(self.check_target, checks.as_names(targets))
        names, rate = (candidate, reference), checks.number_in("error_rate", error_rate, 0, 0.5)
        return equivalence(pairs, list(named), self.settings["level"], margins or Margins(), names, rate)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `measures` as CSV.

        Parameters
        ----------
        path : str or path
            The file to write.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> small = validation.design("smooth", n=200, name="small")
        >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
        >>> results.to_csv("measures.csv")
        """
        write_csv(self.measures, path)

    def to_latex(self, path: str | os.PathLike[str] | None = None, **choices: Any) -> str:
        r"""Give a `table` as a LaTeX tabular, which needs the package booktabs.

        Parameters
        ----------
        path : str or path, optional
            A file to write the text to.
        **choices
            The arguments of `table`, which are `target` and `measures`.

        Returns
        -------
        str
            The text, whether or not it was written.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> small = validation.design("smooth", n=200, name="small")
        >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
        >>> print(results.to_latex(measures=["mse"]))
        \begin{tabular}{llrrr}
        \toprule
        design & estimator & fits & failed & mse \\
        \midrule
        small & knn & 10 & 0 & 0.445 (0.027) \\
        \bottomrule
        \end{tabular}
        """
        return _written(tables.to_latex(self.table(**choices), text_columns=2), path)

    def to_markdown(self, path: str | os.PathLike[str] | None = None, **choices: Any) -> str:
        """Give a `table` as Markdown.

        Parameters
        ----------
        path : str or path, optional
            A file to write the text to.
        **choices
            The arguments of `table`, which are `target` and `measures`.

        Returns
        -------
        str
            The text, whether or not it was written.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> small = validation.design("smooth", n=200, name="small")
        >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
        >>> print(results.to_markdown(measures=["mse"]))
        | design | estimator | fits | failed | mse |
        | --- | --- | ---: | ---: | ---: |
        | small | knn | 10 | 0 | 0.445 (0.027) |
        """
        return _written(tables.to_markdown(self.table(**choices), text_columns=2), path)

    def to_html(self, path: str | os.PathLike[str], agreements: Sequence[Agreement] = (), title: str = "Study") -> None:
        """Write one page with the tables and plots, which needs no other file.

        Parameters
        ----------
        path : str or path
            The file to write.
        agreements : list of Agreement, optional
            Results of `agreement` to show.
        title : str, default "Study"
            The page's heading.

        Examples
        --------
        >>> from twinforest import CausalKNN, validation
        >>> small = validation.design("smooth", n=200, name="small")
        >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
        >>> results.to_html("report.html", title="Nearest neighbours")
        """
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
        The file that the study had as its `store`.
    measures : dict, optional
        Your own measures, as `Study` takes them.

    Returns
    -------
    StudyResults
        The results of all the fits in the file.

    Raises
    ------
    ValueError
        If the file is damaged. Running the study again repairs it.

    Examples
    --------
    >>> from twinforest import CausalKNN, validation
    >>> _ = validation.Study("smooth", {"knn": CausalKNN()}, replications=5, store="study.sqlite").run(workers=1)
    >>> validation.load_study("study.sqlite").estimators
    ['knn']
    """
    if not Path(path).is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    found = read_store(path)
    if found.damage or found.settings is None:
        raise ValueError(
            f"{path} is damaged: {found.damage or 'it is empty'}. Run the study again to replace what was lost."
        )
    return StudyResults(found.settings, found.outcomes, measures)
