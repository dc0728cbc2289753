"""What a fitted estimator says about itself, as text and as HTML."""

import html
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from twinforest.core.messages import NotAvailable, counted
from twinforest.reporting.page import table_html

QUANTILES = {"smallest": 0, "25%": 0.25, "median": 0.5, "75%": 0.75, "largest": 1}
_MOST_ROWS = 8


@dataclass(repr=False)
class Summary:
    """What a fitted estimator's `summary` returns. It shows as text in a terminal, and as HTML in a notebook.

    Attributes
    ----------
    title : str
        The estimator with its settings.
    lines : list of str
        The size of the data, the seed, and notes such as the departures that applied.
    tables : dict
        From each heading to a DataFrame, for the analyses that the estimator offers.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> list(forest.summary().tables)
    ['Average effect', 'Estimates for the training rows', 'Most important covariates']
    """

    title: str
    lines: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __repr__(self) -> str:
        tables = (
            f"\n{title}\n{table.to_string(index=False, float_format='{:.4g}'.format)}"
            for title, table in self.tables.items()
        )
        return "\n".join([self.title, *self.lines, *tables])

    def _repr_html_(self) -> str:
        tables = (f"<p>{html.escape(title)}</p>{table_html(table)}" for title, table in self.tables.items())
        return "".join(
            [f"<p><b>{html.escape(self.title)}</b><br>{'<br>'.join(map(html.escape, self.lines))}</p>", *tables]
        )


def overview(fit: Any) -> Summary:
    """What is known without further computing."""
    sample = fit._sample
    sizes = [counted(sample.num_rows), counted(len(sample.schema.columns), "covariate")]
    sizes += [counted(sample.num_units, "cluster")] * (sample.clusters is not None) + ["weighted"] * (
        sample.weights is not None
    )
    lines = [", ".join(sizes) + ("" if fit.seed_ is None else f"; seed {fit.seed_}")]
    if getattr(fit, "treated_", None) is not None:
        lines.append(f"Treated: w = {fit.treated_!r}")
    if getattr(fit, "event_", None) is not None:
        lines.append(f"Probit model for y = {fit.event_!r}")
    if getattr(fit, "tuning_output_", None) is not None:
        lines.append(str(fit.tuning_output_))
    lines += [departure.notice for departure in fit.departures_]
    return Summary(repr(fit), lines)


def summarise(fit: Any) -> Summary:
    summary = overview(fit)

    def add(title: str, method: str, to_table: Any) -> None:
        try:
            if hasattr(fit, method):
                summary.tables[title] = to_table(getattr(fit, method)())
        except NotAvailable:
            pass
        except ValueError as error:
            summary.lines.append(f"{title}: {error}")

    def spread(estimates: Any) -> pd.DataFrame:
        columns = pd.DataFrame(estimates, columns=fit._fitted.labels)
        if num_missing := columns.isna().any(axis=1).sum():
            summary.lines.append(f"There is no out-of-bag estimate for {counted(num_missing)}.")
        shown = (
            columns.iloc[:, :: -(-columns.shape[1] // _MOST_ROWS)]
            .quantile(list(QUANTILES.values()))
            .set_axis(list(QUANTILES))
            .T
        )
        return shown.reset_index(names="", drop=estimates.ndim == 1)

    def average_table(average: Any) -> pd.DataFrame:
        summary.lines.extend(departure.notice for departure in average.departures if departure not in fit.departures_)
        return average.to_frame().rename(index={"overlap": "overlap-weighted"}).reset_index(names="")

    add("Average effect", "average_treatment_effect", average_table)
    add("Estimates for the training rows", "predict", spread)
    add(
        "Most important covariates",
        "variable_importance",
        lambda shares: shares.nlargest(_MOST_ROWS).rename_axis("covariate").reset_index(),
    )
    add("Mixing", "diagnostics", lambda table: table.reset_index(names=""))
    return summary
