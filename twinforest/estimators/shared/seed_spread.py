"""How much a reported figure owes to the seed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.messages import silenced
from twinforest.core.progress import Progress
from twinforest.core.results import Estimates
from twinforest.estimators.shared.docstrings import documented

_NUM_SEEDS = 2**31 - 1
# With more, neighbouring seeds would lie within the span of one large forest.
_MOST_RUNS = 10_000


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SeedSpread(Estimates):
    """The spread of some figures over distant seeds, as `seed_spread` returns it.

    Attributes
    ----------
    title : str
        It gives the number of seeds.
    table : DataFrame
        For each figure, its `mean`, `sd`, `smallest` and `largest`.
    departures : tuple of Departure
        It is empty.
    runs : DataFrame
        Seeds × figures.

    Examples
    --------
    >>> import twinforest
    >>> twinforest.seed_spread(lambda seed: {"parity": seed % 2}).runs.shape
    (10, 1)
    """

    runs: pd.DataFrame


@documented
def seed_spread(analysis: Callable[[int], Any], *, num_seeds: int = 10) -> SeedSpread:
    """Repeat any analysis with seeds that lie far apart, and give the spread of its figures.

    Seeds 1, 2 and 3 cannot show that, since forests with neighbouring seeds share nearly all their trees.

    Parameters
    ----------
    analysis : callable
        From a seed to a number, an array, a dict, a table or any of our results.

    Returns
    -------
    SeedSpread
        Each figure's mean, standard deviation and range.

    Examples
    --------
    $data
    >>> def analysis(seed):
    ...     return twinforest.CausalForest(num_trees=200, seed=seed).fit(X, y, w).average_treatment_effect()
    >>> twinforest.seed_spread(analysis).table.loc["estimate"].round(2).to_dict()
    {'mean': 2.68, 'sd': 0.02, 'smallest': 2.64, 'largest': 2.7}
    """
    count = settings.whole_number("num_seeds", num_seeds, least=2, most=_MOST_RUNS)
    runs = {}
    with Progress("Trying seeds", count) as progress:
        for seed in ((2 * number + 1) * _NUM_SEEDS // (2 * count) for number in range(count)):
            runs[seed] = _figures(analysis(seed))
            progress.advance()
    table = pd.DataFrame(list(runs.values()), pd.Index(list(runs), name="seed"))
    spread = table.agg(["mean", "std", "min", "max"]).set_axis(["mean", "sd", "smallest", "largest"]).T
    return SeedSpread(f"Spread over {count} distant seeds", spread, runs=table)


@documented
def of_a_fit(self: Any, figure: Callable[[Any], Any] | None = None, *, num_seeds: int = 10) -> SeedSpread:
    """Fit again with seeds that lie far apart, and give the spread of any figure.

    Seeds 1, 2 and 3 cannot show that, since forests with neighbouring seeds share nearly all their trees.

    Parameters
    ----------
    figure : callable
        From a fit to a number, an array, a dict, a table or any of our results. By default it is the average effect,
        or if there is none the training rows' estimates.

    Returns
    -------
    SeedSpread
        Each figure's mean, standard deviation and range.

    Examples
    --------
    $forest
    >>> forest.seed_spread(lambda fit: fit.variable_importance()).table["sd"].round(1).tolist()
    [0.0, 0.0, 0.0, 0.0, 0.0]
    """
    rows = np.arange(self._sample.num_rows)
    figure = figure or getattr(type(self), "average_treatment_effect", type(self).predict)

    def analysis(seed: int) -> Any:
        with silenced():
            refit = self._refit(rows, seed, is_quick=False)
        return figure(refit)

    return seed_spread(analysis, num_seeds=num_seeds)


def _figures(result: Any) -> pd.Series:
    """The numbers in a result, each under its own label."""
    if isinstance(result, dict):
        parts = {name: _figures(part) for name, part in result.items()}
        return pd.concat([_labelled(name, part) for name, part in parts.items()])
    if isinstance(result, pd.Series):
        return result.astype(float).set_axis([_joined(label) for label in result.index])
    overall = {
        name: vars(result)[name] for name in ("p_value", "joint_p_value") if name in getattr(result, "__dict__", ())
    }
    table = result.to_frame() if hasattr(result, "to_frame") else result
    if isinstance(table, pd.DataFrame):
        table = table.select_dtypes(["number", "bool"])
        cells = _figures(table.iloc[0]) if len(table) == 1 else _figures(dict(table.iterrows()))
        return pd.concat([_figures(overall), cells]) if overall else cells
    if np.asarray(result).dtype.kind not in "fiub":
        raise ValueError(f"A figure must be made of numbers, not {result!r:.80}.")
    return pd.Series(np.ravel(result).astype(float), ["figure"] if np.ndim(result) == 0 else None)


def _labelled(name: Any, figures: pd.Series) -> pd.Series:
    return figures.set_axis([_joined(name if label == "figure" else (name, label)) for label in figures.index])


def _joined(label: Any) -> Any:
    return ": ".join(str(_joined(part)) for part in label) if isinstance(label, tuple) else label
