"""Average effects in groups, and the tests of their differences."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from twinforest.core.data import Sample
from twinforest.core.decisions.grouping import Grouping
from twinforest.core.decisions.scored import Scored
from twinforest.core.departures import Departure
from twinforest.core.results import INTERVAL_COLUMNS, Estimates
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, mean_with_error

MOST_GROUPS = 200
_FEWEST_IN_AN_ARM = 2


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GroupEffects(Estimates):
    """The average effect in each group, as `group_effects` returns it. `plots.group_effects` draws it.

    Attributes
    ----------
    title : str
        What the rows were grouped by.
    table : DataFrame
        For each group, `estimate`, `std_error`, `lower` and `upper`; the `p_value` for an effect of 0, and
        `p_adjusted`, which allows for the number of groups by Holm's method; and `n`, the number of rows. A group has
        only `n` if it lies in one cluster, or has under two rows in an arm.
    departures : tuple of Departure
        Those of the fit and of its averages.
    differences : DataFrame
        The same, without `n`, for each later group less each earlier one. `p_adjusted` allows for the number of pairs.
    joint_p_value : float
        For the hypothesis that all groups have one effect.
    covariate_means : DataFrame
        Groups × encoded covariates.
    groups : Series
        Each row's group.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=400).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> forest.group_effects(0, num_groups=2).differences["estimate"].round(1).tolist()
    [1.2]
    """

    differences: pd.DataFrame
    joint_p_value: float
    covariate_means: pd.DataFrame
    groups: pd.Series

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self._verdict}"

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}<p>{self._verdict}</p>"

    @property
    def _verdict(self) -> str:
        return f"Joint test of equal effects: p = {self.joint_p_value:.3g}"


def estimate_groups(scored: Scored, contrast: int, grouping: Grouping, sample: Sample, level: float) -> GroupEffects:
    (codes, labels), scores, departures = grouping, scored.scores[:, contrast], list(scored.departures)
    estimates, std_errors, degrees = np.full((3, len(labels)), np.nan)
    is_usable = _are_usable(scored, contrast, grouping)
    for group in np.flatnonzero(is_usable):
        rows = scored.units.take(members := np.flatnonzero(codes == group))
        average = mean_with_error(rows, scores[members])
        estimates[group], std_errors[group], degrees[group] = average.estimate, average.std_error, rows.num_units - 1
        departures += [Departure.FEW_CLUSTERS] * (average.degrees_of_freedom is not None)
    table = _tested(estimates, std_errors, degrees, level, labels).assign(n=np.bincount(codes))

    # Groups that share clusters have correlated errors.
    influences = _by_unit_and_group(scored.units, codes, np.nan_to_num(scores - estimates[codes]))
    products = (influences.T @ influences).toarray()
    sizes = np.sqrt(np.diag(products))
    scales = np.divide(std_errors, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    later, earlier = np.nonzero(np.tril(np.outer(is_usable, is_usable), -1))
    covariances = products[later, earlier] * scales[later] * scales[earlier]
    errors = np.sqrt(np.maximum(std_errors[later] ** 2 + std_errors[earlier] ** 2 - 2 * covariances, 0))
    pairs = pd.MultiIndex.from_arrays([labels[later], labels[earlier]], names=[labels.name, "less"])
    fewer_degrees = np.minimum(degrees[later], degrees[earlier])
    effect = "Average effects" if len(scored.contrasts) == 1 else f"Average effects of {scored.contrasts[contrast]}"
    return GroupEffects(
        f"{effect} by {labels.name} (AIPW)",
        table,
        tuple(dict.fromkeys(departures)),
        differences=_tested(estimates[later] - estimates[earlier], errors, fewer_degrees, level, pairs),
        joint_p_value=joint_p_value(scored, contrast, grouping),
        covariate_means=_covariate_means(sample, scored, grouping),
        groups=pd.Series(pd.Categorical.from_codes(codes, labels), sample.index[scored.rows], name=labels.name),
    )


def joint_p_value(scored: Scored, contrast: int, grouping: Grouping) -> float:
    """A score test, whose variance is taken about the common mean. It is NaN with too few groups or clusters.

    Wald's test takes each group's own variance, and rejects too often when some groups or the clusters are few.
    """
    kept = np.flatnonzero(_are_usable(scored, contrast, grouping)[grouping.codes])
    present, codes = np.unique(grouping.codes[kept], return_inverse=True)
    rows, scores = scored.units.take(kept), scored.scores[kept, contrast]
    if len(present) < 2 or rows.num_units <= len(present):
        return np.nan
    deviations = scores - np.average(scores, weights=rows.weights)
    sums = _by_unit_and_group(rows, codes, deviations / (np.abs(deviations).max() or 1))
    # Each unit's sums, less each group's share of the unit's total, allow for the estimation of the common mean.
    centring = (np.eye(len(present)) - np.bincount(codes, rows.weights) / rows.weights.sum())[:, 1:]
    total, variance = sums.sum(axis=0) @ centring, centring.T @ (sums.T @ sums).toarray() @ centring
    explained = total @ np.linalg.lstsq(variance, total)[0] / rows.num_units
    return float(special.betainc((rows.num_units - len(present)) / 2, len(total) / 2, np.clip(1 - explained, 0, 1)))


def holm(p_values: Array) -> Array:
    """Adjusted so that the chance of any false rejection stays within the level. NaN counts as no test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _are_usable(scored: Scored, contrast: int, grouping: Grouping) -> Array:
    """Without rows of both arms, a group's scores would only repeat the model, with a false precision."""
    codes, count, clusters = grouping.codes, len(grouping.labels), scored.units.clusters
    units = codes if clusters is None else np.unique(clusters * count + codes) % count
    is_usable = np.bincount(units, minlength=count) >= 2
    if scored.arms is not None:
        for arm in (0, scored.arm_of(contrast)):
            is_usable &= np.bincount(codes[scored.arms == arm], minlength=count) >= _FEWEST_IN_AN_ARM
    return is_usable


def _by_unit_and_group(rows: Weighted, codes: Array, values: Array) -> sparse.csr_array:
    """The weighted sums, as units × groups."""
    units = np.arange(len(codes)) if rows.clusters is None else rows.clusters
    return sparse.csr_array((rows.weights * values, (units, codes)))


def _tested(estimates: Array, std_errors: Array, degrees: Array, level: float, index: pd.Index) -> pd.DataFrame:
    margins = -special.stdtrit(degrees, (1 - level) / 2) * std_errors
    with np.errstate(all="ignore"):
        p_values = 2 * special.stdtr(degrees, -np.abs(estimates / std_errors))
    columns = estimates, std_errors, estimates - margins, estimates + margins, p_values, holm(p_values)
    return pd.DataFrame(np.column_stack(columns), index, [*INTERVAL_COLUMNS, "p_value", "p_adjusted"])


def _covariate_means(sample: Sample, scored: Scored, grouping: Grouping) -> pd.DataFrame:
    X, codes = sample.X[scored.rows], grouping.codes
    members = sparse.csr_array((scored.units.weights, (codes, np.arange(len(codes)))))
    is_known = np.isfinite(X)
    sums, weights = (pd.DataFrame(members @ each) for each in (np.where(is_known, X, 0), 1.0 * is_known))
    means = (sums / weights).set_axis(grouping.labels).set_axis(sample.schema.encoded_names, axis=1)
    dates = (column.name for column in sample.schema.columns if column.dates)
    return means.assign(**{name: pd.to_datetime(means[name], unit="D").dt.round("s") for name in dates})
