"""Plots of what the analyses of a fit return."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import cm, colors

from twinforest.core import settings
from twinforest.core.decisions.groups import GroupEffects
from twinforest.core.decisions.shapley import ShapleyValues
from twinforest.reporting.figures import BLUE, GREY, ORANGE, axes_or_new, literal

BALANCED = 0.1
_LONGEST_LABEL = 28
_SPENDS_DRAWN = 201


def balance(table: pd.DataFrame, *, most: int = 20, ax: Any = None) -> Any:
    """Plot each covariate's imbalance before and after weighting.

    Parameters
    ----------
    table : DataFrame
        What a fit's `covariate_balance` returned.
    most : int, default 20
        The greatest number of covariates to show. Those with the largest imbalance go first.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from twinforest import CausalForest, plots, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> plots.balance(forest.covariate_balance()).get_xlabel()
    'standardised difference, treated - control'
    """
    sizes, ax = table[["before", "after"]].abs().max(axis=1).to_numpy(), axes_or_new(ax)
    shown = table.iloc[np.argsort(-sizes, kind="stable")[: settings.whole_number("most", most)]]
    places = _label_rows(ax, shown.index)
    ax.hlines(places, shown["before"], shown["after"], color=GREY, linewidth=0.6)
    ax.plot(shown["before"], places, "o", color=GREY, markerfacecolor="white", label="before")
    ax.plot(shown["after"], places, "o", color=BLUE, label="after")
    for position, style in ((-BALANCED, ":"), (0, "-"), (BALANCED, ":")):
        ax.axvline(position, color=GREY, linewidth=0.8, linestyle=style, zorder=0)
    ax.set_xlabel("standardised difference, treated - control" if "treated" in table else "correlation with the dose")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def group_effects(result: GroupEffects, *, ax: Any = None) -> Any:
    """Plot each group's average effect with its interval.

    Parameters
    ----------
    result : GroupEffects
        What a fit's `group_effects` returned.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from twinforest import CausalForest, plots, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> plots.group_effects(forest.group_effects(0)).get_ylabel()
    'x0'
    """
    table, ax = result.table, axes_or_new(ax)
    places = _label_rows(ax, table.index)
    ax.hlines(places, table["lower"], table["upper"], color=BLUE)
    ax.plot(table["estimate"], places, "o", color=BLUE)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel="average effect", ylabel=_shortened(table.index.name))
    return ax


def shap_values(result: ShapleyValues, *, most: int = 10, ax: Any = None) -> Any:
    """Plot each row's Shapley values, coloured by the rank of the covariate's value. Categories and gaps are grey.

    Parameters
    ----------
    result : ShapleyValues
        What a fit's `shap_values` returned.
    most : int, default 10
        The greatest number of covariates to show.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from twinforest import CausalForest, plots, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> len(plots.shap_values(forest.shap_values(data.X), most=3).get_yticks())
    3
    """
    names, ax = result.importance.index[: settings.whole_number("most", most)], axes_or_new(ax)
    values, jitter = result.to_frame(), np.random.default_rng(0).uniform(-0.3, 0.3, len(result.values))
    shades = colors.LinearSegmentedColormap.from_list("ranks", [BLUE, "#c9c3bd", ORANGE]).with_extremes(bad=GREY)
    for place, name in zip(_label_rows(ax, names), names, strict=True):
        ranks = (result.data[name] if result.data[name].dtype.kind == "f" else values[name] * np.nan).rank()
        shares = (ranks - ranks.min()) / (ranks.max() - ranks.min() or 1)
        ax.scatter(values[name], place + jitter, 6, shades(shares.to_numpy()), linewidths=0)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.set_xlabel("part of the predicted effect")
    bar = ax.figure.colorbar(cm.ScalarMappable(cmap=shades), ax=ax, aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    return ax


def qini(curve: Any, *, label: str | None = None, level: float = 0.95, ax: Any = None) -> Any:
    """Plot a Qini curve, with its pointwise band if it has standard errors. Draw others on the same axes to compare.

    In maq this is `plot`.

    Parameters
    ----------
    curve : QiniCurve
        What `maq` returned.
    label : str, optional
        The curve's name in a legend.
    level : float, default 0.95
        The confidence level of the band.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from twinforest import maq, plots
    >>> plots.qini(maq([2.0, 1.0, -1.0], 1, [3.0, 1.5, 0.0])).get_xlabel()
    'spend'
    """
    table, ax = curve.average_gain(np.linspace(0, curve.end, _SPENDS_DRAWN), level).table, axes_or_new(ax)
    (line,) = ax.plot(table.index, table["estimate"], label=label and literal(label))
    ax.fill_between(table.index, table["lower"], table["upper"], color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel="spend", ylabel="gain")
    if label:
        ax.legend(frameon=False)
    return ax


def _label_rows(ax: Any, labels: pd.Index) -> np.ndarray:
    """The heights of the labels, which run from the top down."""
    places = np.arange(len(labels))[::-1]
    names = [": ".join(map(str, label)) if isinstance(label, tuple) else label for label in labels]
    ax.set_yticks(places, [_shortened(name) for name in names])
    ax.set_ylim(-0.6, len(labels) - 0.4)
    return places


def _shortened(label: object) -> str:
    return literal(textwrap.fill(str(label), _LONGEST_LABEL, max_lines=2, placeholder="…"))
