"""Real experiments that come with grf, read from the R installation."""

from dataclasses import dataclass

import pandas as pd

from twinforest.bridge.runtime import R
from twinforest.bridge.session import session_for
from twinforest.core import settings


@dataclass(frozen=True)
class Example:
    """A data set and the role of each column, as `load_example` returns it.

    Attributes
    ----------
    table : DataFrame
        All the columns, under grf's names.
    outcome, treatment : str
        The names of the columns to pass as y and w.
    covariates : list of str
        The names of the columns to pass as X.
    cluster : str or None
        The name of the column to pass as `clusters`, if the experiment was clustered.

    Examples
    --------
    >>> from twinforest import bridge
    >>> example = bridge.load_example("schoolrct")
    >>> example.outcome, example.treatment, example.cluster
    ('outcome.test.score', 'treatment', 'school')
    """

    table: pd.DataFrame
    outcome: str
    treatment: str
    covariates: list[str]
    cluster: str | None


# The outcome and the cluster column of each.
EXAMPLES = {
    "schoolrct": ("outcome.test.score", "school"),
    "attentionrct": ("outcome.correct.ans.per.second", None),
}


def load_example(name: str, r: R | None = None) -> Example:
    """Load one of the real experiments that come with grf, as R's `data(name)` does. Both are CC BY 4.0.

    Parameters
    ----------
    name : {"schoolrct", "attentionrct"}
        The experiment of Bruhn et al. (2016), or that of Carvalho et al. (2016).
    r : R, optional
        The R to use. The default is `R.from_environment()`.

    Returns
    -------
    Example
        The table, and the role of each column.

    Examples
    --------
    >>> from twinforest import bridge
    >>> example = bridge.load_example("attentionrct")
    >>> example.table[example.covariates].shape
    (2480, 24)
    """
    outcome, cluster = EXAMPLES[settings.one_of("example", name, EXAMPLES)]
    table = pd.DataFrame(session_for(r).call("package_data", name=name, package="grf"))
    covariates = [
        column for column in table if column not in ("treatment", cluster) and not column.startswith("outcome.")
    ]
    return Example(table, outcome, "treatment", covariates, cluster)
