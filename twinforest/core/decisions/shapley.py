"""Shapley values of an effect: the result, and their estimate for a model that can only be asked for predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.progress import Progress
from twinforest.core.typing import Array

_CELLS_PER_CALL = 1_000_000
_MOST_CANDIDATES = 4096


@dataclass(frozen=True, repr=False, eq=False)
class ShapleyValues:
    """Each covariate's part in each row's effect, as `shap_values` returns it. `plots.shap_values` draws it.

    Attributes
    ----------
    values : array
        Rows × covariates. A row's values and its base value add up to its predicted effect.
    base_values : array
        For each row, the effect that is predicted when no covariate is known.
    data : DataFrame
        The rows' covariates, with dates as days since 1970.

    Examples
    --------
    >>> from twinforest import CausalForest, validation
    >>> data = validation.design("smooth", n=400).generate(1)
    >>> found = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w).shap_values(data.X[:3])
    >>> found.values.shape, found.feature_names
    ((3, 5), ['x0', 'x1', 'x2', 'x3', 'x4'])
    """

    values: Array
    base_values: Array
    data: pd.DataFrame

    @property
    def feature_names(self) -> list[str]:
        """The covariates' names."""
        return self.data.columns.tolist()

    @property
    def importance(self) -> pd.Series:
        """Each covariate's mean absolute value, with the largest first."""
        return self.to_frame().abs().mean().sort_values(ascending=False, kind="stable").rename("importance")

    def to_frame(self) -> pd.DataFrame:
        """Give the values as a table.

        Returns
        -------
        DataFrame
            With the rows' index and the covariates' names.

        Examples
        --------
        >>> from twinforest import CausalForest, validation
        >>> data = validation.design("smooth", n=400).generate(1)
        >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
        >>> forest.shap_values(data.X[:3]).to_frame().shape
        (3, 5)
        """
        return pd.DataFrame(self.values, self.data.index, self.data.columns, copy=True)

    def to_shap(self) -> Any:
        """Convert the values for the plots of the `shap` package, which must be installed.

        Returns
        -------
        shap.Explanation
            For `shap.plots.beeswarm`, `waterfall`, `scatter` and the rest.

        Examples
        --------
        >>> from twinforest import CausalForest, validation
        >>> data = validation.design("smooth", n=400).generate(1)
        >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
        >>> forest.shap_values(data.X[:3]).to_shap()[0].values.shape
        (5,)
        """
        import shap

        shown = self.data.to_numpy()
        numbers = self.data.apply(lambda each: each if each.dtype.kind == "f" else pd.factorize(each, sort=True)[0])
        return shap.Explanation(
            self.values, self.base_values, numbers.to_numpy(float), display_data=shown, feature_names=self.feature_names
        )

    def __repr__(self) -> str:
        means = self.importance.to_string(float_format="{:.4g}".format)
        return f"Mean absolute Shapley values of the effect, in {len(self.values):,} rows\n{means}"


def typical_rows(effects_at: Callable[[Array], Array], inputs: Array, weights: Array, count: int) -> Array:
    """Rows at even steps along the predicted effect, so that a few have nearly the mean effect of all."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_MOST_CANDIDATES]
    rows = rows[np.argsort(effects_at(inputs[rows]), kind="stable")]
    shares = np.cumsum(weights[rows]) / weights[rows].sum()
    return inputs[rows[np.searchsorted(shares, (np.arange(count) + 0.5) / count)]]


def sampled_values(
    effects_at: Callable[[Array], Array], points: Array, background: Array, players: Array
) -> tuple[Array, float]:
    """Points × players, and the base value. `players` numbers the covariate of each column.

    From each background row a path leads to the point, one covariate at a time, in a random order and in its reverse.
    A covariate gets the mean change at its step. The two orders together are exact for interactions of pairs.
    """
    num_players, rng = players.max() + 1, np.random.default_rng(0)
    turns = rng.permuted(np.tile(np.arange(num_players), (len(background), 1)), axis=1)
    turns, starts = np.vstack([turns, num_players - 1 - turns]), np.tile(effects_at(background), 2)
    # paths × steps between the ends × columns
    is_replaced = turns[:, None, players] < np.arange(1, num_players)[:, None]
    origins, values = np.vstack([background, background])[:, None], np.zeros((len(points), num_players))
    size = max(1, _CELLS_PER_CALL // max(1, is_replaced.size))
    with Progress("Explaining", len(points)) as progress:
        for first in range(0, len(points), size):
            block = points[first : first + size]
            mixed = np.where(is_replaced, block[:, None, None], origins).reshape(-1, points.shape[1])
            found = effects_at(np.vstack([block, mixed]))
            along = np.empty((len(block), len(turns), num_players + 1))
            along[..., 0], along[..., -1] = starts, found[: len(block), None]
            along[..., 1:-1] = found[len(block) :].reshape(along[..., 1:-1].shape)
            values[first : first + size] = np.take_along_axis(np.diff(along), turns[None], axis=2).mean(axis=1)
            progress.advance(len(block))
    return values, float(starts.mean())
