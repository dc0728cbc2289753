"""Reading a study from a TOML file. docs/studies.md describes the format."""

import importlib
import inspect
import sys
import tomllib
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import twinforest
from twinforest import bridge
from twinforest.core import settings
from twinforest.core.messages import quoted
from twinforest.estimators.names import METHODS
from twinforest.validation.agreement.equivalence import Margins
from twinforest.validation.designs import Design, grid
from twinforest.validation.studies.methods import Method
from twinforest.validation.studies.outcomes import describe_error
from twinforest.validation.studies.study import Study
from twinforest.validation.subjects import accepts, as_factory

_STUDY_KEYS = ("replications", "seed", "level", "same_seeds")
_SOURCES = ("method", "python", "r_function", "function")


@dataclass(frozen=True)
class StudyFile:
    study: Study
    pairs: list[tuple[str, str, Margins, list[str] | None]]
    """The arguments of each `StudyResults.agreement`."""


@dataclass(frozen=True)
class _Code:
    """A name such as "mine.py:Estimator". It is looked up when called, and so in whichever process runs it."""

    reference: str
    folder: str

    def find(self) -> Any:
        module, _, name = self.reference.rpartition(":")
        path = Path(self.folder, module)
        folder, module = (str(path.parent), path.stem) if module.endswith(".py") else (self.folder, module)
        if folder not in sys.path:
            sys.path.insert(0, folder)
        try:
            return getattr(importlib.import_module(module), name)
        except (Exception, SystemExit) as error:
            if place := _place_in(folder, error):
                raise ValueError(f"{self.reference!r} cannot be loaded. {describe_error(error)}{place}") from None
            raise ValueError(
                f'{self.reference!r} must name Python code, as in "mine.py:MyEstimator": {error}'
            ) from None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.find()(*arguments, **keywords)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.find())


def _place_in(folder: str, error: BaseException) -> str:
    """The last line of the user's own files through which the error passed."""
    ours = str(Path(twinforest.__file__).parent)
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        each for each in frames if each.filename.startswith(folder) and not each.filename.startswith((ours, sys.prefix))
    ]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""


@dataclass(frozen=True)
class _OwnEstimator:
    code: _Code
    settings: dict[str, Any]

    def __call__(self, seed: int) -> Any:
        maker = self.code.find()
        if not isinstance(maker, type):
            return maker(seed, **self.settings)
        return maker(**self.settings, seed=seed) if accepts(maker, "seed") else as_factory(maker(**self.settings))(seed)


def read_study(path: Path, store: Path | None = None) -> StudyFile:
    try:
        contents = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _refuse_unknown(contents, (*_STUDY_KEYS, "designs", "estimators", "measures", "agreement"))
        folder = str(path.resolve().parent)
        designs = [each for given in _tables(contents, "designs") for each in _designs(dict(given), folder)]
        estimators = {
            name: _estimator(name, given, folder) for name, given in dict(contents.get("estimators", {})).items()
        }
        measures = {name: _Code(str(code), folder).find() for name, code in dict(contents.get("measures", {})).items()}
        shared = {key: contents[key] for key in _STUDY_KEYS if key in contents}
        study = Study(designs, estimators, store=store, measures=measures, **shared)
        for name, method in study.estimators.items():
            try:
                method.configured()
            except Exception as error:
                raise ValueError(
                    f"[estimators.{name}] cannot be made. {describe_error(error)}{_place_in(folder, error)}"
                ) from None
        return StudyFile(study, [_pair(dict(given), study) for given in _tables(contents, "agreement")])
    except (ValueError, TypeError) as error:  # Python reports an unknown keyword as a TypeError.
        raise ValueError(f"{path}: {error}") from None


def _tables(contents: dict[str, Any], key: str) -> list[dict[str, Any]]:
    given = contents.get(key, [])
    listed = given if isinstance(given, list) else [given]
    return [entry if isinstance(entry, dict) else {"kind": entry} for entry in listed]


def _refuse_unknown(table: dict[str, Any], known: tuple[str, ...]) -> None:
    if unknown := [key for key in table if key not in known]:
        raise ValueError(f"{quoted(unknown)} is not a setting. The settings are {quoted(known, most=20)}.")


def _designs(given: dict[str, Any], folder: str) -> list[Design]:
    """A list of values makes a design for each."""
    name, function = given.pop("name", None), given.pop("function", None)
    if function is None and "kind" not in given:
        raise ValueError('Each design needs a kind, such as kind = "smooth", or a function.')
    if function is not None:
        return grid(_Code(str(function), folder), name=name or str(function).rpartition(":")[2], **given)
    kinds = given.pop("kind")
    if not isinstance(kinds, list):
        return grid(str(kinds), name=name, **given)
    return [each for kind in kinds for each in grid(str(kind), name=name and f"{name} kind={kind}", **given)]


def _estimator(name: str, given: Any, folder: str) -> Any:
    sources = [key for key in _SOURCES if isinstance(given, dict) and key in given]
    if len(sources) != 1:
        raise ValueError(f"[estimators.{name}] needs exactly one of {quoted(_SOURCES)}.")
    given = dict(given)
    source = str(given.pop(sources[0]))
    if "seed" in given:
        raise ValueError(f"[estimators.{name}] cannot have a seed: the study gives each fit its own.")
    if sources == ["python"]:
        return _OwnEstimator(_Code(source, folder), given)
    if sources == ["function"] and not source.lower().endswith(".r"):
        return Method(_Code(source, folder), given)
    in_r = sources != ["method"] or settings.one_of("engine", given.pop("engine", "native"), ("native", "r")) == "r"
    if in_r and "grf_version" in given:
        given["r"] = bridge.R(grf_version=given.pop("grf_version"))
    if sources == ["function"]:
        r = given.pop("r") if isinstance(given.get("r"), bridge.R) else None
        return Method(Path(folder, source), given, r=r)
    if sources == ["r_function"]:
        return bridge.RFunction(Path(folder, source).read_text(encoding="utf-8-sig"), **given)
    class_name = METHODS[settings.one_of("method", source, METHODS)]
    if in_r and not hasattr(bridge, class_name):
        raise ValueError(f"method {source!r} has no twin in R.")
    return getattr(bridge if in_r else twinforest, class_name)().set_params(**given)


def _pair(given: dict[str, Any], study: Study) -> tuple[str, str, Margins, list[str] | None]:
    candidate, reference = (
        settings.one_of(key, given.pop(key, None), study.estimators) for key in ("candidate", "reference")
    )
    if candidate == reference:
        raise ValueError(f"{candidate!r} would be compared with itself. Name two estimators.")
    targets = given.pop("targets", None)
    return candidate, reference, Margins(**given), targets
