"""A model file: a zip archive of `model.json` and numbered arrays."""

import functools
import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

import twinforest
from twinforest.core.export import replacing
from twinforest.core.messages import quoted
from twinforest.core.typing import Array
from twinforest.storage.models.bart import BART_FITS
from twinforest.storage.models.bcf import BCF_FITS
from twinforest.storage.models.fits import FITS
from twinforest.storage.models.format1 import Migration
from twinforest.storage.models.policy import POLICY_FITS
from twinforest.storage.models.schema import ANY, Context, require
from twinforest.storage.models.values import Encoder, decode

FORMAT_VERSION = 2
_FITS = FITS | BART_FITS | BCF_FITS | POLICY_FITS
_KIND = "twinforest model"
_CONTENTS = "model.json"
# What the archive, the JSON, an array's header or a part of the wrong type can raise.
_DAMAGE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, RuntimeError, SyntaxError)
_MISMATCH = (ArithmeticError, AttributeError, ImportError, LookupError, TypeError, ValueError)

ClassFinder = Callable[[str, str], Any]
"""From the names of an estimator and its engine to its class."""


def write_model(estimator: Any, path: str | os.PathLike[str]) -> None:
    encoder = Encoder(_document)
    if (model := _document(estimator, encoder.encode)) is None:
        raise ValueError(f"{type(estimator).__name__} is your own class, which a file cannot name. Use pickle.")
    contents = {"kind": _KIND, "format": FORMAT_VERSION, "written_by": twinforest.__version__, "model": model}
    contents["arrays"] = [_described(array) for array in encoder.arrays]
    with (
        replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_CONTENTS, json.dumps(contents, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_model(path: str | os.PathLike[str], find_class: ClassFinder) -> Any:
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            contents = json.loads(archive.read(_CONTENTS))
            require(contents["kind"] == _KIND, "it is of another kind")
            if contents["format"] <= FORMAT_VERSION:
                return _read_contents(archive, contents, find_class)
        except (*_DAMAGE, *_MISMATCH) as error:
            advice = " For a forest saved in R, use read_rds." * str(path).lower().endswith(".rds")
            raise ValueError(
                f"{path} is not a twinforest model, or is damaged or cut short ({error}).{advice}"
            ) from None
    raise ValueError(
        f"{path} was written by the newer twinforest {contents.get('written_by')}, in format {contents['format']}. "
        f"This version reads up to format {FORMAT_VERSION}, so upgrade."
    )


def _read_contents(archive: zipfile.ZipFile, contents: dict[str, Any], find_class: ClassFinder) -> Any:
    @functools.cache
    def read_array(number: int) -> Array:
        with archive.open(f"arrays/{number}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            # Reaching the end tests the checksum.
            require(not member.read(1), f"array {number} is longer than it says")
        require(
            contents["format"] == 1 or _described(array) == contents["arrays"][number], f"array {number} was changed"
        )
        return array

    def convert(stored: Any) -> Any:
        return decode(stored, readers)

    readers: dict[str, Callable[[Any], Any]] = {"array": read_array}
    if contents["format"] == 1:
        migration = Migration(functools.partial(_migrated_estimator, find_class=find_class))
        readers["object"] = lambda old: migration.read_object(old[0], {key: convert(old[1][key]) for key in old[1]})
        estimator = convert(contents["model"])
    else:
        readers["estimator"] = lambda document: _estimator(document, convert, find_class)
        estimator = readers["estimator"](contents["model"])
    require(hasattr(estimator, "_fit"), "it holds no fit")
    return estimator


def _described(array: Array) -> list[Any]:
    return [array.dtype.str, *array.shape]


def _document(value: Any, encode: Callable[[Any], Any]) -> dict[str, Any] | None:
    """The JSON of one of our own estimators, or None for any other value."""
    if not (hasattr(value, "_stored_as") and type(value).__module__.startswith("twinforest.")):
        return None
    engine, settings = value._engine_format(), value.get_params(deep=False)
    context = Context(encode, engine.parts)
    return {
        "estimator": value._stored_as,
        "engine": engine.name,
        "settings": {name: engine.settings.get(name, ANY).write(settings[name], context) for name in settings},
        "warnings": getattr(value, "warnings_", ()),
        "fit": _FITS[value._stored_as].write(value._fit, context) if hasattr(value, "_fit") else None,
    }


def _estimator(document: dict[str, Any], convert: Callable[[Any], Any], find_class: ClassFinder) -> Any:
    kind, settings = find_class(document["estimator"], document["engine"]), document["settings"]
    engine, differing = kind._engine_format(), settings.keys() ^ set(kind._get_param_names())
    require(not differing, f"its settings lack or should not have {quoted(sorted(differing))}")
    context = Context(convert, engine.parts)
    estimator = kind._with_settings(
        **{name: engine.settings.get(name, ANY).read(settings[name], context) for name in settings}
    )
    if document["fit"] is not None:
        estimator._keep(_FITS[kind._stored_as].read(document["fit"], context))
        estimator.warnings_ = tuple(map(str, document.get("warnings", ())))
    return estimator


def _migrated_estimator(document: dict[str, Any], find_class: ClassFinder) -> Any:
    """Format 1 is decoded from the inside out, so a migrated document holds values and no longer their JSON."""
    names, settings = find_class(document["estimator"], document["engine"])._get_param_names(), document["settings"]
    own_attributes = {name: settings.pop(name) for name in settings.keys() - names}  # It kept any that a user had set.
    estimator = _estimator(document, lambda value: value, find_class)
    vars(estimator).update(own_attributes)
    return estimator
