"""The methods that ask whether effects vary, and in which groups."""

from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.cross_fitting import own_seed
from twinforest.core.data import Sample
from twinforest.core.decisions.grouping import QUARTERS, Grouping, by_column, by_rank
from twinforest.core.decisions.groups import MOST_GROUPS, GroupEffects, estimate_groups
from twinforest.core.decisions.heterogeneity import HeterogeneityTest, judge_predictions
from twinforest.core.decisions.scored import Scored, position_of
from twinforest.core.messages import quoted
from twinforest.core.ranking import is_made_from
from twinforest.core.subsets import on_rows, select_rows
from twinforest.core.tables import as_series
from twinforest.core.typing import Array, Vector
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.refitting import cross_predict, earlier_folds, kept_with_the_fit, two_folds_before


@documented
def test_heterogeneity(self: Any, *, subset: Vector | None = None) -> HeterogeneityTest:  # noqa: PT028
    """Test whether the effect varies with the covariates at all.

    The rows, in whole clusters, are dealt into five folds. Each fold's effects are predicted by a fit to the folds
    before it, and the test asks whether higher predictions go with higher doubly robust scores.

    Returns
    -------
    HeterogeneityTest
        One `p_value`, and the two tests behind it.

    Examples
    --------
    $forest
    >>> forest.test_heterogeneity().table["p_value"].round(2).to_dict()
    {'AUTOC': 0.0, 'calibration': 0.0}
    """
    scored = self._scored(select_rows(self._sample, subset))
    folds, effects = (each[scored.rows] for each in cross_predict(self, earlier_folds))
    if scored.units.take(folds > 0).num_units < 2:
        raise ValueError("subset has too few rows or clusters for a test.")
    return judge_predictions(scored, effects, folds)


@documented
def group_effects(
    self: Any,
    by: str | int | Vector | None = None,
    *,
    num_groups: int | None = None,
    contrast: str | int | None = None,
    subset: Vector | None = None,
    level: float = 0.95,
) -> GroupEffects:
    """Give the doubly robust average effect in each group, and test whether the groups differ.

    Parameters
    ----------
    by : str, int or vector
        A covariate's name or position, or a value for each row that was known before the treatment. By default, or
        with "effect", rows go by their predicted effect, from fits that did not see them.
    num_groups : int
        The number of quantiles. By default there are 4, and numbers with up to 10 values get a group for each.

    Returns
    -------
    GroupEffects
        The groups' effects, their differences, a joint test, and their mean covariates.

    Examples
    --------
    $forest
    >>> forest.group_effects(0).estimate.round(1).tolist()
    [1.6, 2.6, 3.0, 3.6]
    """
    sample, level = self._sample, settings.confidence_level(level)
    scored = self._scored(select_rows(sample, subset))
    place = position_of(scored.contrasts, contrast)
    if num_groups is not None:
        num_groups = settings.whole_number("num_groups", num_groups, least=2, most=MOST_GROUPS)
    if by is None or (isinstance(by, str) and by == "effect" and by not in sample.schema.names):
        folds, effects = (each[scored.rows] for each in cross_predict(self, two_folds_before))
        weights, seed = scored.units.weights, own_seed(self._fitted.seed)
        grouping = by_rank(effects[:, place], folds, num_groups or QUARTERS, weights, seed)
    else:
        grouping = group_by(by, sample, scored, num_groups)
        _check_groups(grouping)
        if not isinstance(by, str | int | np.integer):
            _refuse_hindsight(self, scored, grouping.codes)
    found = estimate_groups(scored, place, grouping, sample, level)
    if found.estimate.isna().all():
        raise ValueError(
            f"No group of {grouping.labels.name!r} has rows of both arms, in two clusters or more. The groups must not "
            "follow the treatment or the clusters."
        )
    return found


def group_by(by: str | int | Vector, sample: Sample, scored: Scored, num_groups: int | None = None) -> Grouping:
    if isinstance(by, list | tuple) and len(by) < len(scored.rows) and set(map(str, by)) <= set(sample.schema.names):
        raise ValueError("by takes one covariate. For combinations of several, pass a label for each row.")
    if not isinstance(by, str | int | np.integer):
        values = as_series(on_rows(sample, by, "by", scored.rows), "by")
        name = values.name if isinstance(values.name, str) else "group"
        return by_column(values, name, num_groups, scored.units.weights)
    column, block = sample.schema.find(by if isinstance(by, str) else int(by))
    values = pd.Series(column.decode(sample.X[scored.rows, block]))
    if column.levels is not None:
        values = values.astype(pd.CategoricalDtype(pd.Index(column.levels, tupleize_cols=False)))
    elif column.dates:
        values = pd.to_datetime(values.where(np.isfinite(values)), unit="D").dt.round("s")
    return by_column(values, column.name, num_groups, scored.units.weights)


def _check_groups(grouping: Grouping) -> None:
    labels = grouping.labels
    if not 2 <= len(labels) <= MOST_GROUPS:
        raise ValueError(
            f"by must make from 2 to {MOST_GROUPS} groups, but {labels.name!r} makes {len(labels):,}: {quoted(labels)}."
        )


def _refuse_hindsight(model: Any, scored: Scored, codes: Array) -> None:
    """Groups that were made from these rows' outcomes differ in their scores, even if the effect is constant."""
    X = model._sample.X[scored.rows]
    suspects = {
        "the outcome, which the treatment changes. Group by something that was known before it": scored.outcomes,
        "this fit's own predictions. Leave out by, to have them ranked by fits that did not see them": (
            _own_predictions(model)[scored.rows]
        ),
    }
    for what, columns in suspects.items():
        for values in columns.T:
            known = ~np.isnan(values)
            ranks = pd.Series(values[known]).groupby(codes[known]).transform("mean").to_numpy()
            if is_made_from(ranks, values[known], X[known]):
                raise ValueError(f"The groups would differ even if the effect were constant, since by follows {what}.")


@kept_with_the_fit
def _own_predictions(model: Any) -> Array:
    """Those of the training rows, and those of the same rows if they are passed as new ones."""
    inputs = model._inputs()
    is_possible = getattr(model, "use_ranef", True)  # Otherwise new rows need their clusters.
    return np.column_stack([model.predict(), *([model._effects_at(inputs)] if is_possible else [])])
