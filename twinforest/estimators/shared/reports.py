"""The method that writes a report."""

import os
from typing import Any

from twinforest.core.export import write_text
from twinforest.estimators.shared.docstrings import documented
from twinforest.reporting.report import Report


@documented
def report(
    self: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    outcome: str = "y",
    treatment: str = "w",
    target_sample: str | None = None,
    groups: Any = None,
    contrast: str | int | None = None,
    cost: Any = None,
    minimize: bool = False,
    policy_covariates: Any = None,
) -> Report:
    """Write one page that runs from the data, through balance, the average effect and its variation, to a policy.

    Parameters
    ----------
    path : str or path
        The HTML file, which needs no other. By default none is written.
    outcome : str
        What to call the outcome.
    treatment : str
        What to call the treatment.
    target_sample : str
        As in `average_treatment_effect`.
    groups : list of names or positions
        The covariates by which to give effects. By default all are tested, and the three that differ most are shown.
    contrast : str or int
        With several arms, the one of `columns_` to give groups and Shapley values for. By default the first.
    cost : number, vector or table
        As in `learn_policy`. Without it there is no policy.
    policy_covariates : list of names or positions
        Those that the policy may use, by default all.

    Returns
    -------
    Report
        With the `tables` and `figures`, which its `export` writes as CSV, LaTeX, PNG and PDF.

    Examples
    --------
    $forest
    >>> report = forest.report("report.html", outcome="earnings", treatment="training", cost=3)
    >>> report.tables["policy-value"].shape
    (2, 5)
    """
    from twinforest.estimators.shared.report_steps import Question, ReportSteps  # matplotlib is slow to import.

    average_options = {} if target_sample is None else {"target_sample": target_sample}
    question = Question(outcome, treatment, average_options, groups, contrast, cost, minimize, policy_covariates)
    found = ReportSteps(self, question).run()
    if path is not None:
        write_text(found.html, path)
    return found
