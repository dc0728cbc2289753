"""Plots of fits and of their analyses. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from twinforest.reporting.analysis_plots import balance, group_effects, qini, shap_values
from twinforest.reporting.fit_plots import (
    common_support,
    effect_histogram,
    effects,
    importance,
    overlap,
    toc,
    traces,
    tree,
)

__all__ = [
    "balance",
    "common_support",
    "effect_histogram",
    "effects",
    "group_effects",
    "importance",
    "overlap",
    "qini",
    "shap_values",
    "toc",
    "traces",
    "tree",
]
