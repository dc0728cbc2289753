"""How a model file holds a fit that R made: as the seeded call that makes it again."""

import zlib
from typing import Any

import numpy as np

from twinforest.bridge.dbarts import DbartsPosterior
from twinforest.bridge.grf import GrfForest, in_r_terms
from twinforest.bridge.model import MAKERS, RModel
from twinforest.bridge.runtime import R
from twinforest.bridge.sampler import DbartsSampler
from twinforest.bridge.simple import FnnNeighbours
from twinforest.core.engines import NeighboursSpec
from twinforest.storage.models.bart import POSTERIOR_DRAWS
from twinforest.storage.models.fits import FOREST_SPEC, NUISANCES, TUNING, EngineFormat, per_row
from twinforest.storage.models.schema import (
    REAL,
    TEXT,
    WHOLE,
    ArrayOf,
    Context,
    Derived,
    Each,
    Field,
    Maybe,
    Record,
    Value,
    earlier,
    require,
    require_within,
)
from twinforest.storage.models.values import stream_from

_GZIP = b"\x1f\x8b"


class _ChoiceOfR(Field):
    """The version of grf, or "own". A file must not choose which programs run, and its paths are another machine's."""

    def write(self, value: R, context: Context) -> str:
        return value.grf_version if value.home is None else "own"

    def read(self, stored: Any, context: Context) -> R:
        return R.from_environment() if stored == "own" else R(grf_version=TEXT.read(stored, context))


def _check_model(model: RModel, context: Context) -> None:
    require(model.maker in MAKERS, f"it asks R to run {model.maker!r}")
    if (contents := model.arguments.get("contents", b"")).startswith(_GZIP):
        stream = zlib.decompressobj(wbits=31)  # saveRDS compresses by gzip, which has a checksum and a length.
        stream.decompress(contents)
        require(stream.eof and not stream.unused_data, "the object that R saved is not whole")


def _check_arguments(arguments: dict[str, Any], expected: dict[str, ArrayOf], context: Context) -> None:
    for name in (name for name in expected if arguments.get(name) is not None):
        expected[name].checked(arguments[name], context.sizes)


def _check_grf(forest: GrfForest, context: Context) -> None:
    expected = {"X": ArrayOf(np.float64, "rows", "columns"), "sample.weights": per_row()}
    expected["clusters"] = ArrayOf(np.int64, "rows")
    for name, values in {**forest.spec.task.columns, **forest.nuisances}.items():
        if values is not None:
            expected[name.capitalize().replace("_", ".")] = ArrayOf(values.dtype, *values.shape)
    models = [forest.model]
    for model in models:  # The list grows by the parts of merged forests.
        models += model.parts
        if model.maker == "forest_fit":
            require(model.arguments["maker"] == forest.spec.task.grf_function, "it asks R for another kind of forest")
            _check_arguments(model.arguments["arguments"], expected, context)
    # The parts of a merged forest can differ in their settings.
    given = forest.model.arguments.get("arguments", {})
    for name, value in in_r_terms(forest.spec.task.settings).items():
        if isinstance(value, np.ndarray) and name in given:
            is_same = given[name].dtype == value.dtype and np.array_equal(given[name], value)
            require(is_same, f"R would be given another {name}")


def _check_dbarts(posterior: DbartsPosterior, context: Context) -> None:
    arguments, columns = posterior.model.arguments, "sampler columns"
    used = context.earlier["matrix"].used
    rows = context.sizes["rows"] if used is None else int(used.sum())
    expected = {name: ArrayOf(np.float64, rows, finite=True) for name in ("y", "weights", "offset")}
    expected |= {"X": ArrayOf(np.float64, rows, columns, finite=True), "clusters": ArrayOf(np.int64, rows)}
    require(arguments.get("prior", "gamma") in ("cauchy", "gamma"), "it asks R for an unknown prior")
    expected |= {
        "chi": ArrayOf(np.float64, 2),
        "n_cuts": ArrayOf(np.int64, columns),
        "split_probs": ArrayOf(np.float64, columns),
    }
    _check_arguments({**arguments, **arguments.get("s", {})}, expected, context)
    if arguments.get("clusters") is not None:
        require_within(arguments["clusters"], 0, rows, "the clusters")
    if arguments.get("stream") is not None:
        stream_from(arguments["stream"])


def _check_sampler(sampler: DbartsSampler, context: Context) -> None:
    require(sampler.model.maker == "sampler_start", "it asks R for another kind of model")
    require(isinstance(sampler.model.arguments["steps"], dict), "its steps are missing")


class _Part(Field):
    """A model within a model."""

    def write(self, value: RModel, context: Context) -> Any:
        return _MODEL.write(value, context)

    def read(self, stored: Any, context: Context) -> Any:
        return _MODEL.read(stored, context)


_MODEL = Record(
    RModel, _check_model, r=_ChoiceOfR(), maker=TEXT, arguments=Value(dict), parts=Each(_Part(), list), seconds=REAL
)
_ARMS = Record(
    NeighboursSpec,
    X=Derived(lambda values: values["sample"].X),
    y=per_row(),
    w=per_row(),
    k=WHOLE,
    match_r=earlier("match_r"),
)

BY_R = EngineFormat(
    "r",
    parts={
        "forest": Record(
            GrfForest,
            _check_grf,
            spec=FOREST_SPEC,
            model=_MODEL,
            nuisances=NUISANCES,
            tuning=TUNING,
            step_errors=Maybe(ArrayOf(np.float64, None)),
        ),
        "bart": Record(
            DbartsPosterior,
            _check_dbarts,
            model=_MODEL,
            **POSTERIOR_DRAWS,
            departures=Derived(lambda _: ()),
        ),
        "bart_sampler": Record(
            DbartsSampler,
            _check_sampler,
            model=_MODEL,
            options=earlier("options"),
            shape=Derived(lambda values: (values["sample"].num_rows, len(values["layout"].sources))),
            departures=Derived(lambda _: set()),
        ),
        "neighbours": Record(FnnNeighbours, r=Maybe(_ChoiceOfR()), spec=_ARMS),
    },
    settings={"r": Maybe(_ChoiceOfR())},
)
