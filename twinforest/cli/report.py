"""The HTML page of `twinforest fit`."""

from typing import Any

import numpy as np

from twinforest import plots
from twinforest.cli.analysis import Analysis
from twinforest.cli.methods import accepts_propensity
from twinforest.core.results import AverageEffect
from twinforest.reporting.figures import panels
from twinforest.reporting.page import Page
from twinforest.reporting.summary import Summary

_COVARIATES_SHOWN = 6


def fit_page(fit: Any, summary: Summary, analysis: Analysis, average: AverageEffect | None) -> Page:
    page = Page(analysis.headline()).text(str(average or "This method gives no average effect."))
    page.text("\n".join([summary.title, analysis.covariates_line(), *summary.lines]))
    for heading, table in summary.tables.items():
        page.heading(heading).table(table)

    drawings = [plots.effect_histogram]
    drawings += [plots.importance] * hasattr(fit, "variable_importance")  # type: ignore[list-item]
    drawings += [plots.overlap] * (getattr(fit, "w_hat_", None) is not None and fit.treated_ is not None)  # type: ignore[list-item]
    drawings += [plots.traces] * hasattr(fit, "traces")  # type: ignore[list-item]
    figure, axes = panels(len(drawings), columns=2 if len(drawings) == 4 else 3, size=(3.7, 3.2))
    for draw, ax in zip(drawings, axes, strict=True):
        draw(fit, ax=ax)
    page.heading("Plots").figure(figure, "The estimates for the training rows, and what lies behind them.")

    schema = fit._sample.schema
    shares = fit.variable_importance().to_numpy() if hasattr(fit, "variable_importance") else None
    names = sorted(
        (column.name for column in schema.columns),
        key=lambda name: 0 if shares is None else -shares[schema.find(name)[1]].sum(),
    )
    names = [name for name in names if schema.find(name)[0].varies(fit._sample.X[:, schema.find(name)[1]])][
        :_COVARIATES_SHOWN
    ]
    figure, axes = panels(len(names), sharey=True)
    # A supplied propensity is one of BART's covariates, so it is held at its median too.
    held = {"w_hat": np.median(fit.w_hat_)} if "w_hat" in analysis.columns and accepts_propensity(fit) else {}
    for name, ax in zip(names, axes, strict=True):
        plots.effects(fit, name, ax=ax, **held)
    return page.figure(figure, "The effect along each covariate, with the others at their median or commonest level.")
