"""The HTML pages of studies and comparisons."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from twinforest.core.typing import Array
from twinforest.reporting.figures import BLUE, GREY, literal, panels
from twinforest.reporting.page import Page
from twinforest.validation import plots
from twinforest.validation.agreement.verdicts import AGREE, DISAGREE, Agreement
from twinforest.validation.sides import Side
from twinforest.validation.studies.findings import Findings
from twinforest.validation.studies.measures import TargetResults
from twinforest.validation.studies.outcomes import ESTIMATE, P_VALUE, STD_ERROR

_MOST_PANELS = 24
_MOST_TARGETS = 4
_MOST_STICKS = 200
_MOST_DOTS = 5000


class Compared(Protocol):
    """What the page shows of a `Comparison`."""

    @property
    def agrees(self) -> bool: ...
    @property
    def verdict(self) -> str: ...
    @property
    def ours(self) -> Side: ...
    @property
    def reference(self) -> Side: ...
    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def table_without_departures(self) -> pd.DataFrame | None: ...


def study_page(results: Findings, agreements: Sequence[Agreement], title: str) -> Page:
    page = Page(title)
    for agreement in agreements:
        page.text(agreement.headline, {AGREE: "good", DISAGREE: "bad"}.get(agreement.verdict, "open"))
    if len(failures := results.failures):
        page.text(f"{len(failures):,} fits failed. The measures describe the others.", "bad")
        page.table(failures.groupby(["design", "estimator", "message"]).size().reset_index(name="fits").head(30))
    for heading, table in results.titled_tables().items():
        page.heading(heading).table(table)
    page.text("In brackets: Monte Carlo standard errors. variance_ratio is the estimated over the empirical variance.")
    for measure in ("coverage", "rejection_rate"):
        _add_rates(page, results, measure)
    pairs = {(agreement.candidate, agreement.reference): agreement.table for agreement in agreements}
    for candidate, reference in list(pairs) or [(name, results.estimators[0]) for name in results.estimators[1:]]:
        page.heading(f"{candidate} against {reference}")
        if pairs:
            page.table(pairs[candidate, reference])
        if figure := _pair_figure(results, candidate, reference):
            page.figure(figure, "The two estimators at the same points of the same data sets.")
    if results.versions:
        page.heading("Versions").text(", ".join(f"{name} {version}" for name, version in results.versions.items()))
    return page


def comparison_page(comparison: Compared, title: str, labels: tuple[str, str] = ("ours", "reference")) -> Page:
    page = Page(title).text(comparison.verdict, "good" if comparison.agrees else "bad")
    sides = (comparison.ours, comparison.reference)
    summary = {"": labels, "seconds to fit": [side.seconds for side in sides]}
    for name, field in (("average effect", "estimate"), ("standard error", "std_error")):
        summary[name] = [getattr(side.average, field, np.nan) for side in sides]
    page.table(pd.DataFrame(summary)).heading("Differences").table(comparison.table.reset_index())
    if comparison.table_without_departures is not None:
        page.heading("Differences with match_r=True").table(comparison.table_without_departures.reset_index())
    ours, theirs = (
        {name: found.values for name, found in side.readings.quantities.items() if isinstance(found.values, np.ndarray)}
        for side in sides
    )
    names = [name for name in ours if name in theirs and ours[name].size == theirs[name].size > 2]
    figure, axes = panels(len(names))
    for ax, name in zip(axes, names, strict=True):
        _against(ax, ours[name].ravel(), theirs[name].ravel(), labels, name)
    return page.figure(figure, "One side against the other. Equal values lie on the line.")


def _add_rates(page: Page, results: Findings, measure: str) -> None:
    """Rejection rates are drawn only for methods that give p-values, since others were not meant as tests."""
    tables = {
        target: table for target in results.targets[:_MOST_TARGETS] if len(table := results.measure(measure, target))
    }
    if not tables or (measure == "rejection_rate" and results.estimates["p_value"].isna().all()):
        return
    page.heading(measure.replace("_", " ").capitalize())
    if (sticks := max(map(len, tables.values()))) <= _MOST_STICKS:
        figure, axes = panels(len(tables), columns=2, size=(6, 1 + 0.25 * sticks))
        for ax, target in zip(axes, tables, strict=True):
            plots.lollipop(results, measure, target=target, ax=ax).set_title(literal(target))
        page.figure(figure, "The sticks start at the nominal value. The ticks mark 95% Monte Carlo intervals.")
    if measure == "coverage":
        target, table = next(iter(tables.items()))
        figure, axes = panels(min(len(table), _MOST_PANELS), columns=4, size=(2.8, 2.8), sharey=True)
        for ax, design, estimator in zip(axes, table["design"], table["estimator"], strict=False):
            plots.zip_plot(results, design, estimator, target=target, ax=ax)
        page.figure(
            figure,
            f"Zip plots for the target {target!r}: intervals less the truth, with the most discordant at the top. "
            "Orange ones miss; with nominal coverage they would begin at the line.",
        )


def _pair_figure(results: Findings, candidate: str, reference: str) -> Any:
    shown = {}
    for design in results.designs[: _MOST_PANELS // 2]:
        ours, theirs = (
            TargetResults.of(results.outcomes(design, name), results.check_target(None))
            for name in (candidate, reference)
        )
        for field, name in ((ESTIMATE, "estimates"), (STD_ERROR, "standard errors"), (P_VALUE, "p-values")):
            first, second = (side.values[:, field] for side in ours.having(field).paired_with(theirs.having(field)))
            if len(first) == len(second) > 0:
                shown[f"{design}\n{name}"] = first, second
    figure, axes = panels(len(shown), columns=4, size=(3, 3))
    for ax, (title, (first, second)) in zip(axes, shown.items(), strict=True):
        _against(ax, first, second, (candidate, reference), title)
    return figure if shown else None


def _against(ax: Any, ours: Array, theirs: Array, labels: tuple[str, str], title: str) -> None:
    shown = _sample(len(ours), _MOST_DOTS)
    ax.scatter(theirs[shown], ours[shown], s=5, alpha=0.4, color=BLUE, linewidths=0)
    if len(shown):
        ax.axline((theirs[shown[0]],) * 2, slope=1, color=GREY, linewidth=0.8)
    ax.locator_params(nbins=5)
    ax.set_title(literal(title), fontsize=10)
    ax.set(xlabel=literal(labels[1]), ylabel=literal(labels[0]))


def _sample(count: int, most: int) -> Array:
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)
