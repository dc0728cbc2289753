"""Real experiments that come with grf, read from the R installation."""

from dataclasses import dataclass

import pandas as pd

from twinforest.bridge.runtime import R
from twinforest.bridge.session import session_for
from twinforest.core import settings


@dataclass(frozen=True)
class Example:
    """A data set and the role of each column."""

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
    """Load "schoolrct" (Bruhn et al. 2016) or "attentionrct" (Carvalho et al. 2016). Both are CC BY 4.0."""
    outcome, cluster = EXAMPLES[settings.one_of("example", name, EXAMPLES)]
    table = pd.DataFrame(session_for(r).call("package_data", name=name, package="grf"))
    covariates = [
        column for column in table if column not in ("treatment", cluster) and not column.startswith("outcome.")
    ]
    return Example(table, outcome, "treatment", covariates, cluster)
