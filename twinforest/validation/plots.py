"""Plots of a study's results. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.messages import quoted
from twinforest.core.results import normal_margin
from twinforest.reporting.figures import BLUE, GREY, ORANGE, axes_or_new, literal
from twinforest.validation.studies.findings import Findings
from twinforest.validation.studies.measures import TargetResults, covers
from twinforest.validation.studies.outcomes import ESTIMATE, LOWER, STD_ERROR, TRUTH, UPPER

__all__ = ["lollipop", "nested_loop", "power_curves", "zip_plot"]

_MOST_INTERVALS = 500
_MARGIN = normal_margin(0.95)
_LINE_STYLES = ("-", "--", ":", "-.")
_IDEALS = {"bias": 0, "relative_error": 0, "relative_precision": 0, "variance_ratio": 1}


def power_curves(results: Findings, parameter: str, *, target: str | None = None, ax: Any = None) -> Any:
    """Plot the rejection rate along a parameter, with a line for each method and each value of the others.

    Parameters
    ----------
    results : StudyResults
        A study whose methods give p-values or intervals.
    parameter : str
        One of the designs' parameters, such as the effect's size.
    target : str, optional
        The default is the first.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        The bands are 95% Monte Carlo intervals, and the grey line is the nominal size.

    Examples
    --------
    >>> from twinforest import CausalKNN, validation
    >>> designs = validation.grid("smooth", n=200, effect_size=[0, 0.5, 1])
    >>> results = validation.Study(designs, {"knn": CausalKNN()}, replications=5).run(workers=1)
    >>> validation.plots.power_curves(results, "effect_size").get_ylabel()
    'rejection rate'
    """
    table = _measure(results, "rejection_rate", target)
    parameter = settings.one_of("parameter", parameter, list(results.parameters))
    table = table[table[parameter].notna()]
    others = [name for name in _varied(results, table) if name != parameter]
    curves = (
        table[others].apply(lambda row: "".join(f", {name}={row[name]}" for name in others), axis=1) if others else ""
    )
    table = table.assign(design=curves)
    if table.duplicated(["estimator", "design", parameter]).any():
        raise ValueError("Some designs have the same parameters, so they would share a curve. Add one that differs.")
    ax = axes_or_new(ax)
    for (estimator, curve), points in table.groupby(["estimator", "design"], sort=False):
        points = points.sort_values(parameter)
        x = points[parameter] if points[parameter].dtype.kind in "fiu" else points[parameter].map(literal)
        style = _LINE_STYLES[list(table["design"].unique()).index(curve) % len(_LINE_STYLES)]
        colour, reach = _colour(results, estimator), _MARGIN * points["mcse"]
        ax.plot(x, points["value"], style, marker="o", markersize=3, color=colour, label=literal(estimator + curve))
        ax.fill_between(x, points["value"] - reach, points["value"] + reach, color=colour, alpha=0.15, linewidth=0)
    ax.legend(frameon=False, fontsize=9)
    ax.axhline(1 - results.settings["level"], color=GREY, linewidth=1)
    ax.set(xlabel=literal(parameter), ylabel="rejection rate", ylim=(0, 1.02))
    return ax


def zip_plot(
    results: Findings,
    design: str | None = None,
    estimator: str | None = None,
    *,
    target: str | None = None,
    ax: Any = None,
) -> Any:
    """Plot one method's intervals less the truth, with the most discordant at the top. Orange ones miss.

    Parameters
    ----------
    results : StudyResults
        A study whose methods give intervals.
    design, estimator, target : str, optional
        Each is by default the first.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        With nominal coverage, the misses begin at the horizontal line. Up to 500 evenly ranked intervals are shown.

    Examples
    --------
    >>> from twinforest import CausalKNN, validation
    >>> small = validation.design("smooth", n=200, name="small")
    >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
    >>> validation.plots.zip_plot(results, "small", "knn").get_xlabel()
    'interval less the truth'
    """
    design, estimator = design or results.designs[0], estimator or results.estimators[0]
    found = TargetResults.of(results.outcomes(design, estimator), results.check_target(target))
    rows = found.having(LOWER, TRUTH).values
    if not len(rows):
        raise ValueError(f"{estimator!r} gave no intervals for {found.target!r} on {design!r}.")
    lower, upper = (rows[:, limit] - rows[:, TRUTH] for limit in (LOWER, UPPER))
    with np.errstate(all="ignore"):
        by_limits = np.where(
            np.isfinite(upper - lower), np.abs(upper + lower) / (upper - lower), np.fmax(lower, -upper)
        )
        by_z = np.abs(rows[:, ESTIMATE] - rows[:, TRUTH]) / rows[:, STD_ERROR]
    order = np.argsort(by_limits if np.isnan(by_z).any() else by_z)
    shown = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_INTERVALS)).round().astype(int)]
    ends = np.concatenate([lower, upper, [0]])
    edge = np.abs(ends[np.isfinite(ends)]).max()
    ax, colours = axes_or_new(ax), np.where(covers(rows[shown]), BLUE, ORANGE)
    ax.hlines(
        np.linspace(0, 100, len(shown)), *np.clip([lower[shown], upper[shown]], -edge, edge), colours, linewidth=0.6
    )
    ax.axhline(100 * results.settings["level"], color="black", linewidth=0.8)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_title(literal(f"{design}\n{estimator}"), fontsize=10)
    ax.set(xlabel="interval less the truth", ylabel="centile of |z|")
    return ax


def lollipop(results: Findings, measure: str = "bias", *, target: str | None = None, ax: Any = None) -> Any:
    """Plot one measure for each design and method, on a stick that starts at its ideal value.

    Parameters
    ----------
    results : StudyResults
        The study to show.
    measure : str, default "bias"
        The measure's name. docs/studies.md lists them.
    target : str, optional
        The default is the first.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        The ticks mark 95% Monte Carlo intervals.

    Examples
    --------
    >>> from twinforest import CausalKNN, validation
    >>> small = validation.design("smooth", n=200, name="small")
    >>> results = validation.Study(small, {"knn": CausalKNN()}, replications=10).run(workers=1)
    >>> validation.plots.lollipop(results, "coverage").get_xlabel()
    'coverage'
    """
    table, ax = _measure(results, measure, target), axes_or_new(ax)
    heights, ideal = -np.arange(len(table)), _ideal(results, measure) or 0
    colours = [_colour(results, estimator) for estimator in table["estimator"]]
    ax.hlines(heights, ideal, table["value"], colours, linewidth=1)
    ax.scatter(table["value"], heights, c=colours, s=20, zorder=3)
    for side in (-1, 1):
        ax.scatter(table["value"] + side * _MARGIN * table["mcse"], heights, c=colours, marker="|", s=40)
    ax.axvline(ideal, color=GREY, linewidth=1)
    ax.set_yticks(heights, list(map(literal, table["design"] + ": " + table["estimator"])))
    ax.set(xlabel=literal(measure.replace("_", " ")), ylim=(0.4 - len(table), 0.6))
    return ax


def nested_loop(
    results: Findings,
    measure: str = "bias",
    parameters: Sequence[str] | None = None,
    *,
    target: str | None = None,
    ax: Any = None,
) -> Any:
    """Plot one measure over a whole grid, with a step for each design (Rücker & Schwarzer 2014).

    Parameters
    ----------
    results : StudyResults
        A study whose designs have parameters that vary.
    measure : str, default "bias"
        The measure's name. docs/studies.md lists them.
    parameters : list of str, optional
        The loops, with the outermost first. The default is every parameter that varies.
    target : str, optional
        The default is the first.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        The grey steps below the results show each parameter's value.

    Examples
    --------
    >>> from twinforest import CausalKNN, validation
    >>> designs = validation.grid("smooth", n=200, effect_size=[0, 0.5, 1])
    >>> results = validation.Study(designs, {"knn": CausalKNN()}, replications=5).run(workers=1)
    >>> validation.plots.nested_loop(results, "mse").get_ylabel()
    'mse'
    """
    table = _measure(results, measure, target)
    known = list(results.parameters)
    loops = (
        _varied(results, table) if parameters is None else [settings.one_of("parameter", p, known) for p in parameters]
    )
    if not loops:
        raise ValueError("A nested-loop plot needs designs whose parameters vary. Make them with validation.grid.")
    values = table.pivot(index="design", columns="estimator", values="value")
    designs = results.parameters.loc[values.index, loops]
    designs = designs.apply(lambda column: column if column.dtype.kind in "fiub" else column.map(str)).sort_values(
        loops
    )
    edges, ax = np.arange(len(designs) + 1), axes_or_new(ax)
    for estimator in table["estimator"].unique():
        steps = values.loc[designs.index, estimator]
        ax.step(
            edges, [*steps, steps.iloc[-1]], where="post", color=_colour(results, estimator), label=literal(estimator)
        )
    ax.legend(frameon=False, fontsize=9)
    if (ideal := _ideal(results, measure)) is not None:
        ax.axhline(ideal, color=GREY, linewidth=1)
    low, high = ax.get_ylim()
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    band = (high - low) / 7
    for place, name in enumerate(loops, 1):
        codes, levels = pd.factorize(designs[name], sort=True, use_na_sentinel=False)
        steps = low - band * (place - 0.4 * codes / max(1, len(levels) - 1))
        ax.step(edges, [*steps, steps[-1]], where="post", color=GREY, linewidth=1)
        label = literal(f"{name}: {', '.join(map(str, levels))}")
        ax.text(0, low - band * (place - 0.5), label, fontsize=8, color=GREY)
    ax.set(xlabel="designs", xticks=[], ylabel=literal(measure.replace("_", " ")))
    ax.set_ylim(low - band * (len(loops) + 0.2), high)
    return ax


def _measure(results: Findings, measure: str, target: str | None) -> pd.DataFrame:
    if (table := results.measure(measure, target)).empty:
        found = results.measures["measure"][results.measures["target"] == results.check_target(target)].unique()
        raise ValueError(f"No method has the measure {measure!r} for this target. There are {quoted(found, most=20)}.")
    return table


def _varied(results: Findings, table: pd.DataFrame) -> list[str]:
    return [name for name in results.parameters if table[name].nunique(dropna=False) > 1]


def _colour(results: Findings, estimator: str) -> str:
    return f"C{results.estimators.index(estimator) % 10}"


def _ideal(results: Findings, measure: str) -> float | None:
    level = results.settings["level"]
    return {**_IDEALS, "coverage": level, "bias_eliminated_coverage": level, "rejection_rate": 1 - level}.get(measure)
