"""The HTML pages of studies and comparisons."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.figures import BLUE, GREY, ORANGE, literal, panels
from twinforest.core.page import Page
from twinforest.core.typing import Array
from twinforest.validation.agreement.verdicts import AGREE, DISAGREE, Agreement
from twinforest.validation.comparison import Comparison
from twinforest.validation.studies.measures import covers
from twinforest.validation.studies.replication import ESTIMATE, LOWER, STD_ERROR, TRUTH, UPPER
from twinforest.validation.studies.results import TARGETS, StudyResults

_TITLES = {"rows": "Per-row effects", "average": "Average effect"}
_MOST_PANELS = 24
_MOST_INTERVALS = 300
_MOST_DOTS = 5000


def study_page(results: StudyResults, agreements: Sequence[Agreement], title: str) -> Page:
    page = Page(title)
    for agreement in agreements:
        page.text(agreement.headline, {AGREE: "good", DISAGREE: "bad"}.get(agreement.verdict, "open"))
    if len(failures := results.failures):
        page.text(f"{len(failures):,} fits failed. The measures describe the others.", "bad")
        page.table(failures.groupby(["design", "estimator", "message"]).size().reset_index(name="fits").head(30))
    for target in TARGETS:
        page.heading(_TITLES[target]).table(results.table(target))
    page.text("In brackets: Monte Carlo standard errors. variance_ratio is the estimated over the empirical variance.")
    if len(results.measures):
        page.heading("Coverage")
        page.figure(
            _coverage_figure(results), "Coverage with two Monte Carlo standard errors. The line is the nominal level."
        )
        page.figure(
            _zip_figure(results),
            "Zip plots: a sample of per-row intervals less the truth, with the most discordant at the top. "
            "Orange ones miss; with nominal coverage they would begin at the line.",
        )
    pairs = {(agreement.candidate, agreement.reference): agreement.table for agreement in agreements}
    for candidate, reference in list(pairs) or [(name, results.estimators[0]) for name in results.estimators[1:]]:
        page.heading(f"{candidate} against {reference}")
        if pairs:
            page.table(pairs[candidate, reference])
        page.figure(
            _pair_figure(results, candidate, reference), "The two estimators at the same points of the same data sets."
        )
    return page


def comparison_page(comparison: Comparison, title: str, labels: tuple[str, str] = ("ours", "reference")) -> Page:
    page = Page(title).text(comparison.verdict, "good" if comparison.agrees else "bad")
    sides = (comparison.ours, comparison.reference)
    summary = {"": labels, "seconds to fit": [side.seconds for side in sides]}
    for name, field in (("average effect", "estimate"), ("standard error", "std_error")):
        summary[name] = [getattr(side.average, field, np.nan) for side in sides]
    page.table(pd.DataFrame(summary)).heading("Differences").table(comparison.table.reset_index())
    if comparison.table_without_departures is not None:
        page.heading("Differences with match_r=True").table(comparison.table_without_departures.reset_index())
    ours, theirs = (side.readings.quantities for side in sides)
    names = [name for name in ours if name in theirs and ours[name].values.size == theirs[name].values.size > 2]
    figure, axes = panels(len(names))
    for ax, name in zip(axes, names, strict=True):
        _against(ax, ours[name].values.ravel(), theirs[name].values.ravel(), labels, name)
    return page.figure(figure, "One side against the other. Equal values lie on the line.")


def _coverage_figure(results: StudyResults) -> Any:
    coverage = results.measures[results.measures["measure"] == "coverage"]
    labels = list(dict.fromkeys(zip(coverage["design"], coverage["estimator"], strict=True)))
    figure, axes = panels(2, size=(5, 1 + 0.28 * len(labels)), sharey=True)
    for ax, target in zip(axes, TARGETS, strict=True):
        for cell in coverage[coverage["target"] == target].itertuples():
            colour = f"C{results.estimators.index(cell.estimator) % 10}"
            ax.errorbar(
                cell.value, -labels.index((cell.design, cell.estimator)), xerr=2 * cell.mcse, fmt="o", color=colour
            )
        ax.axvline(results.settings["level"], color=GREY, linewidth=1)
        ax.set(title=_TITLES[target], xlabel="coverage", ylim=(0.4 - len(labels), 0.6))
    axes[0].set_yticks(-np.arange(len(labels)), [literal(f"{design}: {estimator}") for design, estimator in labels])
    return figure


def _zip_figure(results: StudyResults) -> Any:
    cells = {
        f"{design}\n{estimator}": np.concatenate(found)
        for design in results.designs
        for estimator in results.estimators
        if (found := [outcome.rows for outcome in results.outcomes(design, estimator) if outcome.rows is not None])
    }
    figure, axes = panels(min(len(cells), _MOST_PANELS), columns=4, size=(2.8, 2.8), sharey=True)
    for ax, (title, everything) in zip(axes, cells.items(), strict=False):
        rows = everything[_sample(len(everything), _MOST_INTERVALS)]
        discord = np.abs(rows[:, ESTIMATE] - rows[:, TRUTH]) / np.maximum(rows[:, STD_ERROR], 1e-150)
        rows = rows[np.argsort(discord)]
        heights, colours = np.linspace(0, 100, len(rows)), np.where(covers(rows), BLUE, ORANGE)
        ax.hlines(heights, rows[:, LOWER] - rows[:, TRUTH], rows[:, UPPER] - rows[:, TRUTH], colours, linewidth=0.6)
        ax.axhline(100 * results.settings["level"], color="black", linewidth=0.8)
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_title(literal(title), fontsize=10)
        ax.set(xlabel="interval less the truth", ylabel="centile of |z|")
    return figure


def _pair_figure(results: StudyResults, candidate: str, reference: str) -> Any:
    designs = results.designs[: _MOST_PANELS // 2]
    figure, axes = panels(2 * len(designs), columns=2 if len(designs) == 1 else 4, size=(3, 3))
    for place, design in enumerate(designs):
        theirs = {o.replication: o.rows for o in results.outcomes(design, reference) if o.rows is not None}
        ours = {o.replication: o.rows for o in results.outcomes(design, candidate) if o.rows is not None}
        pairs = [np.concatenate([np.empty((0, 5)), *(side[k] for k in ours if k in theirs)]) for side in (ours, theirs)]
        for ax, column, name in zip(
            axes[2 * place :], (ESTIMATE, STD_ERROR), ("estimates", "standard errors"), strict=False
        ):
            _against(ax, pairs[0][:, column], pairs[1][:, column], (candidate, reference), f"{design}\n{name}")
    return figure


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
