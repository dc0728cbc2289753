"""A model file: a zip archive of `model.json` and numbered arrays."""

import functools
import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np

import twinforest
from twinforest.core.export import replacing
from twinforest.core.storage.classes import name_of
from twinforest.core.storage.encoding import Encoder, decode
from twinforest.core.typing import Array

FORMAT_VERSION = 2
_KIND = "twinforest model"
_CONTENTS = "model.json"


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    if name_of(type(estimator)) is None:
        raise ValueError(f"{type(estimator).__name__} is your own class, which a file cannot name. Use pickle.")
    encoder = Encoder()
    contents = {
        "kind": _KIND,
        "format": FORMAT_VERSION,
        "written_by": twinforest.__version__,
        "model": encoder.encode(estimator),
    }
    with (
        replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_CONTENTS, json.dumps(contents, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            contents = json.loads(archive.read(_CONTENTS))
            if contents["kind"] != _KIND:
                raise ValueError("it is of another kind")
            if contents["format"] <= FORMAT_VERSION:
                arrays = functools.cache(functools.partial(_read_array, archive))
                return decode(contents["model"], arrays, contents["format"])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        advice = " For a forest saved in R, use read_rds." * str(path).lower().endswith(".rds")
        raise ValueError(f"{path} is not a twinforest model, or is damaged or cut short ({error}).{advice}") from None
    raise ValueError(
        f"{path} was written by the newer twinforest {contents.get('written_by')}, in format {contents['format']}. "
        f"This version reads up to format {FORMAT_VERSION}, so upgrade."
    )


def _read_array(archive: zipfile.ZipFile, number: int) -> Array:
    with archive.open(f"arrays/{number}.npy") as member:
        return np.lib.format.read_array(member, allow_pickle=False)
