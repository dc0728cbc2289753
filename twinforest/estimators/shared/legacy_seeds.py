"""Finding how many threads an old version of grf had, from one of its results."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from twinforest.core import settings
from twinforest.core.forest.options import check_legacy_seed_threads
from twinforest.core.messages import counted, quoted, warn
from twinforest.core.progress import Progress
from twinforest.core.typing import Array
from twinforest.estimators.shared.docstrings import documented

# Variances and averages agree with grf's to this share of their size.
_AGREEMENT = 1e-9
_TOLERABLE_CHANCE = 0.05


@documented
def find_legacy_seed_threads(
    forest: Any,
    *data: Any,
    known: Any,
    result: Callable[[Any], Any] | None = None,
    decimals: int | list[int] | None = None,
    candidates: Iterable[int] = range(1, 65),
    **fit_arguments: Any,
) -> int | None:
    """Find the `legacy_seed_threads` with which a forest gives a result that is known from R.

    Before 2.4.0, grf's trees depended on the number of threads, which was by default all that the machine had. This
    fits the forest under `match_r=True` for each candidate, and once with today's seeds. It warns if `known` has so few
    digits that the one count that fits could do so by chance.

    Parameters
    ----------
    forest : one of grf's forests
        With the seed and the settings that R had. It is left as it is.
    data : tables and vectors
        The arguments of its `fit`, such as X, y and w.
    known : number, list or table
        What R gave, with NaN for what is not known. A pandas object is matched by label to a result that has labels,
        and can then hold only some rows.
    result : function
        From a fitted forest to the numbers that `known` holds. By default they are the out-of-bag predictions.
    decimals : int or list of int
        The decimal places to which `known` was rounded, for all its numbers or for each. By default it has all digits.
    candidates : list of int
        The thread counts to try.
    fit_arguments : keywords
        Further arguments of `fit`, such as `clusters`.

    Returns
    -------
    int or None
        The value for `legacy_seed_threads`. It is None if the result came from the seeds of grf 2.4.0 and later.

    Raises
    ------
    ValueError
        If no count fits, or several do. The message gives the nearest, or lists them.

    Examples
    --------
    $data
    >>> forest = twinforest.CausalForest(num_trees=200, seed=11)
    >>> def average(fit):
    ...     found = fit.average_treatment_effect()
    ...     return found.estimate, found.std_error
    >>> published = [2.6657, 0.1096]
    >>> twinforest.find_legacy_seed_threads(forest, X, y, w, known=published, result=average, decimals=4)
    6
    """
    counts = _check_search(forest, result, candidates)
    wanted = _as_numbers(known, "known")
    if not np.isfinite(wanted).any():
        raise ValueError(f"known must hold at least one finite number, not {known!r}.")
    allowed = _rounding(decimals, wanted.shape) + _AGREEMENT * np.abs(wanted)
    results = []
    with Progress("Trying thread counts", len(counts)) as progress:
        for count in counts:
            fit = clone(forest).set_params(legacy_seed_threads=count, match_r=True).fit(*data, **fit_arguments)
            results.append(_like_known((result or _predictions)(fit), known, wanted.shape))
            progress.advance()
    is_known = np.isfinite(wanted)
    return _choose(counts, np.array(results)[:, is_known], wanted[is_known], allowed[is_known])


def _check_search(forest: Any, result: Any, candidates: Iterable[int]) -> list[int | None]:
    if isinstance(forest, type) or not hasattr(forest, "legacy_seed_threads"):
        raise ValueError(f"forest must be one of grf's forests, such as CausalForest(seed=1), not {forest!r}.")
    if forest.seed is None:
        raise ValueError("The forest needs R's seed: seed=42 for seed = 42, or seed=RRandom(42) after set.seed(42).")
    if result is not None and not callable(result):
        raise ValueError(f"result must be a function from a fitted forest to numbers, not {result!r}.")
    counts = list(candidates) if pd.api.types.is_list_like(candidates) else []
    if not counts:
        raise ValueError(f"candidates must list thread counts, as range(1, 129) does, not {candidates!r}.")
    return list(dict.fromkeys([*map(check_legacy_seed_threads, counts), None]))


def _as_numbers(values: Any, name: str) -> Array:
    try:
        return np.atleast_1d(np.squeeze(np.asarray(values, dtype=np.float64)))
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number, or a list or table of numbers, not {values!r}.") from None


def _rounding(decimals: Any, shape: tuple[int, ...]) -> Array:
    """How far rounding can have moved each number."""
    if decimals is None:
        return np.zeros(shape)
    places = np.array([settings.whole_number("decimals", each, -300, 300) for each in np.ravel(decimals).tolist()])
    if len(places) not in (1, shape[-1]):
        raise ValueError(f"decimals has {counted(len(places), 'value')}, but known has the shape {shape}.")
    return np.broadcast_to(10.0**-places / 2, shape)


def _predictions(fit: Any) -> Any:
    predictions, sample = fit.predict(), fit._sample
    return pd.DataFrame(predictions, sample.index, fit._fitted.labels) if sample.has_user_index else predictions


def _like_known(found: Any, known: Any, shape: tuple[int, ...]) -> Array:
    labelled = pd.Series | pd.DataFrame
    if isinstance(found, labelled) and isinstance(known, labelled):
        if len(unknown := known.index.difference(found.index)):
            raise ValueError(f"known has the labels {quoted(unknown)}, which the result lacks.")
        found = found if found.index.equals(known.index) else found.loc[known.index]
        if found.ndim == known.ndim == 2 and known.columns.isin(found.columns).all():
            found = found[known.columns]
    numbers = _as_numbers(found, "The result")
    if numbers.shape != shape:
        raise ValueError(
            f"known has the shape {shape}, but the result has {numbers.shape}. "
            "Pass a result that picks the known numbers, such as result=lambda fit: fit.predict()[:6]."
        )
    return numbers


def _choose(counts: list[int | None], results: Array, known: Array, allowed: Array) -> int | None:
    """`results` is counts × numbers."""
    gaps = np.nan_to_num(np.abs(results - known), nan=np.inf)
    fitting = [count for count, gap in zip(counts, gaps, strict=True) if (gap <= allowed).all()]
    if not fitting:
        nearest = gaps.max(axis=1).argmin()
        raise ValueError(
            f"No thread count among the {len(counts) - 1:,} candidates gives the known result, nor do today's seeds. "
            f"The nearest is legacy_seed_threads={counts[nearest]}, which is off by {gaps[nearest].max():.2g}. "
            "Check the data, the seed, the settings and decimals, or try more candidates."
        )
    if len(fitting) > 1:
        raise ValueError(
            f"Several values of legacy_seed_threads give the known result: {quoted(fitting, most=20)}. "
            "Give more numbers or more decimals, or fewer candidates."
        )
    # Counts act as seeds do, so each number is about normal across them. This is the chance of a hit at its centre.
    widths = np.maximum(2 * allowed, math.sqrt(2 * math.pi) * np.nan_to_num(np.std(results, axis=0)))
    chance = 1 - (1 - np.prod(np.divide(2 * allowed, widths, out=np.ones(len(known)), where=widths > 0))) ** len(counts)
    if chance > _TOLERABLE_CHANCE:
        warn(
            f"Only legacy_seed_threads={fitting[0]} fits, but with so few digits one would fit by chance up to "
            f"{chance:.0%} of the time, even on the wrong data. Confirm it with another number.",
            UserWarning,
        )
    return fitting[0]
