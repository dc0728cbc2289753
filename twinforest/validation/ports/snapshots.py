"""What is compared of a variable, in one form for both languages."""

import dataclasses
import math
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from twinforest.core.departures import Departure
from twinforest.core.fits import BartFit, Fit, ForestFit, SamplerFit
from twinforest.core.ranking import RankAverage
from twinforest.core.results import Estimates
from twinforest.core.tables import as_frame, is_polars
from twinforest.validation.sameness import Cells

_DEEPEST = 6
_MOST_PARTS = 10_000
_MOST_CELLS = 10**8
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d*[1-9])?$"


@dataclass(frozen=True, eq=False)
class Snapshot:
    kind: str
    """ "array", "list" (tables too), "forest", "bart", "regression", or "other" for what cannot be compared."""
    cells: Cells | None = None
    parts: dict[str, "Snapshot"] = field(default_factory=dict)
    inputs: dict[str, "Snapshot"] = field(default_factory=dict)
    """A fit's data and settings, which only serve to explain a difference."""
    description: str = ""
    departures: tuple[Departure, ...] = ()

    @property
    def labels(self) -> list[str]:
        """Of its parts, or of its columns."""
        return list(self.parts if self.cells is None or self.cells.columns is None else self.cells.columns)

    @property
    def is_model(self) -> bool:
        return self.kind in ("forest", "bart", "regression")


# A fit's record never changes, and its predictions can take long.
_OF_FITS: weakref.WeakKeyDictionary[Fit, Snapshot] = weakref.WeakKeyDictionary()


def array_snapshot(value: Any) -> Snapshot:
    """A copy of a number, vector or matrix. Its text is made alike where the two languages only spell it otherwise."""
    if isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        series = pd.Series(value)
        is_labelled = series.index.nlevels == 1 and not isinstance(series.index, pd.RangeIndex)
        return Snapshot("array", replace(_cells(series), rows=series.index if is_labelled else None))
    if isinstance(value, pd.DataFrame):
        rows = None if value.index.dtype.kind in "iu" else value.index.map(str)
        columns = None if isinstance(value.columns, pd.RangeIndex) else value.columns.map(str)
        return Snapshot("array", replace(_cells(value.to_numpy()), rows=rows, columns=columns))
    if np.ma.isMaskedArray(value):
        value = np.ma.filled(value.astype(object), np.nan)
    return Snapshot("array", _cells(np.asarray(value, object if isinstance(value, list | tuple) else None)))


def _cells(values: Any) -> Cells:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        return Cells(np.array(values, np.float64))
    flat = values if values.ndim == 1 else values.ravel()
    if pd.api.types.infer_dtype(flat) == "string":
        found = _text_cells(
            pa.array(flat.astype(object) if flat.dtype.kind == "U" else flat, pa.large_string(), from_pandas=True)
        )
    else:
        codes, distinct = pd.factorize(flat)
        known = Cells.of(np.array([*map(_plain_cell, pd.Index(distinct, tupleize_cols=False)), None], object))
        if known.text is not None:
            spelled = _text_cells(pa.array(known.text, pa.large_string()))
            known = Cells(np.fmin(known.numbers, spelled.numbers), spelled.text)
        found = known.rearranged(lambda array: array[codes])
    return found.rearranged(lambda array: array.reshape(values.shape))


def _text_cells(texts: Any) -> Cells:
    """R's factors hold numbers as text, and its `read.csv` keeps dates as text, and padding and blanks too."""
    texts = pc.replace_substring_regex(pc.utf8_trim_whitespace(texts), " 00:00:00$", "")
    is_number = pc.match_substring_regex(texts, _PLAIN_NUMBER)
    numbers = pc.if_else(is_number, texts, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    words = pc.if_else(pc.or_(is_number, pc.equal(texts, "")), None, texts)
    return Cells(numbers, words.to_numpy(zero_copy_only=False) if words.null_count < len(words) else None)


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, pd.Interval):
        return str(cell).replace(" ", "")  # This is how R's `cut` names its levels.
    return cell.tz_localize(None) if isinstance(cell, pd.Timestamp) else cell


def python_snapshot(value: Any, earlier: Snapshot | None = None, depth: int = 0) -> Snapshot | None:
    """None stands for what is no result, such as a function or an unfitted estimator.

    Whatever has not changed since the `earlier` snapshot is that one's own object.
    """
    found = _snapshot(value, earlier, depth)
    if (
        found is None
        or earlier is None
        or found.kind in ("forest", "bart")
        or (found.kind, found.description) != (earlier.kind, earlier.description)
    ):
        return found
    has_same_parts = list(found.parts.items()) == list(earlier.parts.items())
    return earlier if has_same_parts and are_same(found.cells, earlier.cells) else found


def are_same(first: Cells | None, second: Cells | None) -> bool:
    if first is None or second is None:
        return first is second
    labelled = ((getattr(first, name), getattr(second, name)) for name in ("text", "rows", "columns"))
    return np.array_equal(first.numbers, second.numbers, equal_nan=True) and all(
        np.array_equal(*pair) for pair in labelled
    )


def _snapshot(value: Any, earlier: Snapshot | None, depth: int) -> Snapshot | None:
    def parts_of(named: Mapping[Any, Any]) -> dict[str, Snapshot]:
        before = earlier.parts if earlier else {}
        found = {str(name): python_snapshot(part, before.get(str(name)), depth + 1) for name, part in named.items()}
        return {name: part for name, part in found.items() if part is not None}

    other = Snapshot("other", description=f"of the type {type(value).__name__}")
    if callable(value) or type(value).__name__ in ("module", "RRandom"):
        return None
    if depth > _DEEPEST or isinstance(getattr(value, "_fit", None), SamplerFit):
        return other
    if hasattr(value, "get_params") and hasattr(value, "fit"):
        return _estimator_snapshot(value, parts_of, other)
    if type(value).__module__.startswith("statsmodels") and hasattr(value, "bse"):
        return Snapshot("regression", parts=parts_of({"estimate": value.params, "std_error": value.bse}))
    departures = tuple(getattr(value, "departures", ())) if type(value).__module__.startswith("twinforest") else ()
    if (named := _named_parts(value)) is not None:
        return Snapshot("list", parts=parts_of(named), departures=departures) if len(named) <= _MOST_PARTS else other
    if (
        math.prod(value.shape) if sparse.issparse(value) else len(value) if isinstance(value, range) else 0
    ) > _MOST_CELLS:
        return other
    if is_polars(value) or sparse.issparse(value):
        value = value.toarray() if sparse.issparse(value) else value.to_numpy()
    try:
        return array_snapshot([] if value is None else value)
    except (ValueError, TypeError):
        return other


def _named_parts(value: Any) -> Mapping[Any, Any] | None:
    if is_polars(value) and hasattr(value, "get_columns"):
        value = as_frame(value, "The table")
    if isinstance(value, Estimates):
        return {**value.table, **({"toc": value.toc} if isinstance(value, RankAverage) else {})}
    if isinstance(value, pd.DataFrame):
        value = value.reset_index(drop=True) if value.index.dtype.kind in "iu" else value  # R numbers rows otherwise.
        names = [".".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in value]
        counts = pd.Series(names, dtype=object).groupby(names).cumcount() if names else []
        return {
            f"{name}.{count}" if count else name: cells
            for name, count, (_, cells) in zip(names, counts, value.items(), strict=True)
        }
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        names = getattr(value, "_fields", None) or [each.name for each in dataclasses.fields(value)]
        return {name: getattr(value, name, None) for name in names}
    if isinstance(value, list | tuple) and not all(pd.api.types.is_scalar(each) for each in value):
        return {f"[[{place}]]": each for place, each in enumerate(value, start=1)}
    return None


def _estimator_snapshot(estimator: Any, parts_of: Any, other: Snapshot) -> Snapshot | None:
    if hasattr(estimator, "coef_") and hasattr(estimator, "intercept_"):
        intercept = np.ravel(estimator.intercept_ if getattr(estimator, "fit_intercept", True) else [])
        return Snapshot("regression", parts=parts_of({"estimate": np.r_[intercept, np.ravel(estimator.coef_)]}))
    if not any(name.endswith("_") for name in vars(estimator)):
        return None
    fit = getattr(estimator, "_fitted", None)
    if isinstance(fit, ForestFit | BartFit) and fit in _OF_FITS:
        return _OF_FITS[fit]
    if isinstance(fit, ForestFit):
        kind, results, inputs = "forest", _forest_results(estimator, fit), _forest_inputs(estimator, fit)
    elif isinstance(fit, BartFit):
        kind, results, inputs = "bart", _bart_results(estimator, fit), {}
    else:
        return other
    inputs["has_seed"] = estimator.seed is not None
    found = {name: array_snapshot(each) for name, each in inputs.items() if each is not None}
    return _OF_FITS.setdefault(fit, Snapshot(kind, None, parts_of(results), found, departures=fit.departures))


def _forest_results(forest: Any, fit: ForestFit) -> dict[str, Any]:
    found = {
        name: np.asarray(each)
        for name in ("y_hat", "w_hat", "z_hat")
        if (each := getattr(forest, f"{name}_", None)) is not None
    }
    try:
        return found | {"estimate": np.asarray(forest.predict())}
    except ValueError:
        return found


def _forest_inputs(forest: Any, fit: ForestFit) -> dict[str, Any]:
    spec, tuning = fit.forest.spec, getattr(forest, "tuning_output_", None)
    return {
        "X": spec.sample.X,
        **{name: spec.task.columns.get(name) for name in ("y", "w", "z")},
        "sample_weight": 0 if spec.sample.weights is None else spec.sample.weights,
        **dataclasses.asdict(spec.options),
        **(tuning.params if tuning else {}),
        **{f"tuned {name}": True for name in (tuning.params if tuning else ())},
        "is_tuned": tuning is not None,
        "num_trees": fit.num_trees,
        "has_clusters": spec.sample.clusters is not None,
        "has_old_seeds": getattr(forest, "legacy_seed_threads", None) is not None,
    }


def _bart_results(bart: Any, fit: BartFit) -> dict[str, Any]:
    """In the sampler's own columns, and without any intercepts in the fit, as R has them."""
    posterior = fit.posterior
    found = {"split_counts": posterior.split_counts().mean(axis=(0, 1))}
    found["fitted"] = posterior.means(replace(fit.training_query("latent", fit.used, 1), clusters=None))
    if posterior.tau is not None and posterior.intercepts is not None:
        found |= {"ranef": posterior.intercepts.mean(axis=(0, 1)), "tau": posterior.tau.mean()}
    return found | ({"sigma": bart.sigma_.mean()} if fit.event is None else {})
