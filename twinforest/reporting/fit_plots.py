"""Plots of fitted models."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.forest.tree import Tree
from twinforest.core.ranking import RankAverage
from twinforest.core.typing import Array
from twinforest.reporting.figures import BLUE, GREY, ORANGE, axes_or_new, literal

_GRID_QUANTILES = np.linspace(0.02, 0.98, 49)
_ARM_STYLES = ("control", GREY), ("treated", ORANGE)


def effects(fit: Any, covariate: str | int, *, level: float = 0.95, ax: Any = None, **options: Any) -> Any:
    """Plot the estimate and its pointwise band along one covariate.

    The other covariates are held at their median, or at their commonest level.

    Parameters
    ----------
    fit : fitted estimator
        One that has `estimate`.
    covariate : str or int
        The column's name or position.
    level : float, default 0.95
        The confidence level of the band.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.
    **options
        Further arguments of the fit's `estimate`.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from twinforest import CausalForest, plots, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> plots.effects(forest, 0, level=0.9).get_ylabel()
    'estimate, with 90% band'
    """
    _ = fit._fitted
    schema, X = fit._sample.schema, fit._sample.X
    column, block = schema.find(covariate)
    observed = X[:, block][np.isfinite(X[:, block])]
    values = list(column.levels or np.unique(np.quantile(observed, _GRID_QUANTILES, method="nearest")))
    typical = {each.name: each.typical(X[:, schema.find(each.name)[1]]) for each in schema.columns}
    found, ax = fit.estimate(pd.DataFrame({**typical, column.name: values}), level=level, **options), axes_or_new(ax)
    estimates, lower, upper = (pd.DataFrame(found[name]) for name in ("estimate", "lower", "upper"))
    for place, name in enumerate(estimates):
        centre, low, high = (table.iloc[:, place] for table in (estimates, lower, upper))
        style = {"color": BLUE if estimates.shape[1] == 1 else f"C{place}"}
        if column.levels is None and len(values) > 2:
            ax.plot(values, centre, label=literal(name), **style)
            ax.fill_between(values, low, high, alpha=0.2, linewidth=0, **style)
        else:
            positions = np.arange(len(values)) + place / 10
            ax.plot(positions, centre, "o", label=literal(name), **style)
            ax.vlines(positions, low, high, **style)
            ax.set_xticks(range(len(values)), map(literal, values))
            ax.set_xlim(-0.5, len(values) - 0.5)
    if estimates.shape[1] > 1:
        ax.legend(frameon=False)
    ax.set(xlabel=literal(column.name), ylabel=f"estimate, with {100 * level:g}% band")
    return ax


def effect_histogram(fit: Any, X: Any = None, *, ax: Any = None) -> Any:
    """Plot a histogram of the estimated effects.

    Parameters
    ----------
    fit : fitted estimator
        Its `predict` gives the estimates.
    X : table, optional
        The rows to estimate for. The default is the training rows.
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
    >>> plots.effect_histogram(forest).get_xlabel()
    'estimated effect'
    """
    return draw_histogram(fit.predict(X), ax)


def draw_histogram(estimates: Array, ax: Any) -> Any:
    ax = axes_or_new(ax)
    is_constant = np.ptp(estimates) <= 1e-12 * np.abs(estimates).max()
    ax.hist(estimates, bins=1 if is_constant else 40, color=BLUE if estimates.ndim == 1 else None)
    ax.set(xlabel="estimated effect", ylabel="rows")
    return ax


def overlap(fit: Any, *, ax: Any = None) -> Any:
    """Plot a histogram of each arm's propensities. Mass near 0 or 1 means that effects there rest on few rows.

    Parameters
    ----------
    fit : fitted estimator
        One with propensities, for a treatment with arms. An instrumental forest shows its instrument's.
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
    >>> plots.overlap(forest).get_xlabel()
    'estimated propensity'
    """
    _ = fit._fitted
    w, w_hat, weights = fit._assignment() if hasattr(fit, "_assignment") else np.empty((3, 0))
    if hasattr(fit, "arms_"):
        arms = [(w_hat[weights > 0, arm], literal(name), f"C{arm}") for arm, name in enumerate(fit.arms_)]
    elif len(w) and np.isin(w, (0, 1)).all():
        arms = [(w_hat[(w == arm) & (weights > 0)], *style) for arm, style in enumerate(_ARM_STYLES)]
    else:
        raise ValueError("An overlap plot needs a fit with propensities for a treatment with two values.")
    ax = axes_or_new(ax)
    for chances, label, colour in arms:
        ax.hist(chances.clip(0, 1), np.linspace(0, 1, 51), alpha=0.6, color=colour, label=label)
    ax.set(xlabel="estimated propensity", ylabel="rows", xlim=(0, 1))
    ax.legend(frameon=False)
    return ax


def common_support(fit: Any, rule: str | None = None, cut: float | None = None, *, ax: Any = None) -> Any:
    """Plot each row's uncertainty in the other arm against that in its own, with the limit of common support.

    Parameters
    ----------
    fit : CausalBart
        A fitted one.
    rule : {"sd", "chisq"}, optional
        As in its `common_support`.
    cut : float, optional
        As in its `common_support`.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on. Rows above their arm's line lack support, and are crosses.

    Examples
    --------
    >>> from twinforest import CausalBart, plots, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> fit = CausalBart(n_trees=20, n_chains=2, seed=1).fit(data.X, data.y, data.w)
    >>> plots.common_support(fit, "chisq").get_xlabel()
    'posterior standard deviation in its own arm'
    """
    if not hasattr(fit, "common_support"):
        raise ValueError(f"Common support is judged from the posterior of a CausalBart, not a {type(fit).__name__}.")
    table, ax = fit.common_support(rule, cut), axes_or_new(ax)
    for arm, (label, colour) in enumerate(_ARM_STYLES):
        rows = table[(fit._fitted.w == arm) & fit._fitted.has_weight].sort_values("sd_observed")
        for part, marker, name in ((rows["supported"], ".", label), (~rows["supported"], "x", f"{label}, unsupported")):
            if part.any():
                ax.plot(rows["sd_observed"][part], rows["sd_counterfactual"][part], marker, color=colour, label=name)
        ax.plot(rows["sd_observed"], rows["limit"], "--", color=colour, linewidth=1)
    ax.set(xlabel="posterior standard deviation in its own arm", ylabel="posterior standard deviation in the other arm")
    ax.legend(frameon=False)
    return ax


def importance(fit: Any, *, most: int = 15, ax: Any = None) -> Any:
    """Plot a bar for each of the most important covariates.

    Parameters
    ----------
    fit : fitted estimator
        One that has `variable_importance`.
    most : int, default 15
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
    >>> len(plots.importance(forest, most=3).patches)
    3
    """
    shares, ax = fit.variable_importance().nlargest(settings.whole_number("most", most))[::-1], axes_or_new(ax)
    ax.barh(range(len(shares)), shares, color=BLUE, tick_label=[literal(name) for name in shares.index])
    ax.set_xlabel("importance")
    return ax


def toc(result: RankAverage, *, ax: Any = None) -> Any:
    """Plot the targeting operator characteristic of each rule, with its pointwise band.

    In grf this is `plot` of a `rank_average_treatment_effect`.

    Parameters
    ----------
    result : RankAverage
        What `rank_average_treatment_effect` returned.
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
    >>> plots.toc(forest.rank_average_treatment_effect(data.X[:, 0])).get_xlabel()
    'share treated, by priority'
    """
    assert result.toc is not None
    ax = axes_or_new(ax)
    for name, curve in list(result.toc.groupby("priority", sort=False))[:2]:
        (line,) = ax.plot(curve["q"], curve["estimate"], label=literal(name))
        ax.fill_between(curve["q"], curve["lower"], curve["upper"], color=line.get_color(), alpha=0.2, linewidth=0)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="share treated, by priority", ylabel="effect above the average")
    ax.legend(frameon=False)
    return ax


def tree(shown: Tree, *, max_depth: int = 3, ax: Any = None) -> Any:
    """Draw the top of one tree. Rows for which a test holds go left.

    In grf this is `plot(get_tree(forest, index))`.

    Parameters
    ----------
    shown : Tree
        What a forest's `get_tree` returned.
    max_depth : int, default 3
        The number of levels of splits to draw, up to 12.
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
    >>> ax = plots.tree(forest.get_tree(0), max_depth=2)
    >>> ax.figure.savefig("tree.png")
    """
    return draw_tree(shown.nodes, shown.describe, settings.whole_number("max_depth", max_depth, most=12), ax)


def draw_tree(nodes: pd.DataFrame, describe: Callable[[int], str], max_depth: int, ax: Any) -> Any:
    ax, ends = axes_or_new(ax), list[int]()

    def draw(node: int, depth: int) -> float:
        children = [child for child in nodes.loc[node, ["left", "right"]] if child >= 0]
        label = describe(node).replace(" <=", "\n≤") if depth < max_depth or not children else "…"
        if children and depth < max_depth:
            below = [draw(child, depth + 1) for child in children]
            position = float(np.mean(below))
            ax.plot([below[0], position, below[1]], [-depth - 1, -depth, -depth - 1], color=GREY, linewidth=1)
        else:
            position = float(len(ends))
            ends.append(node)
        box = {"boxstyle": "round", "facecolor": "white" if children else "#dce8f5", "edgecolor": GREY}
        ax.text(position, -depth, literal(label), ha="center", va="center", fontsize=8, bbox=box)
        return position

    draw(0, 0)
    ax.set(xlim=(-0.6, len(ends) - 0.4), ylim=(-max_depth - 0.4, 0.4))
    ax.set_axis_off()
    return ax


def traces(fit: Any, name: str | None = None, *, ax: Any = None) -> Any:
    """Plot each chain's draws of one quantity, to see whether the chains have mixed.

    Parameters
    ----------
    fit : Bart, CausalBart or BayesianCausalForest
        A fitted model.
    name : str, optional
        One of the keys of `fit.traces()`. The default is the first.
    ax : matplotlib Axes, optional
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from twinforest import Bart, plots, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> fit = Bart(n_trees=20, n_chains=2, seed=1).fit(data.X, data.y)
    >>> len(plots.traces(fit, "sigma").lines)
    2
    """
    sampled, ax = fit.traces(), axes_or_new(ax)
    name = settings.one_of("name", name or next(iter(sampled)), sampled)
    ax.plot(sampled[name].T, linewidth=0.6)
    ax.set(xlabel="draw", ylabel=name.replace("_", " "))
    return ax
