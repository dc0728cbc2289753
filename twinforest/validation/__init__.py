"""Checks that estimators are right and that two implementations agree: comparisons, studies, properties, baselines."""

import importlib
from typing import Any

# Names load on first use, because pytest imports this package, for its plugin, in every run.
_HOMES = {
    "compare": "comparison",
    "Comparison": "comparison",
    "compare_scripts": "ports.comparison",
    "ScriptComparison": "ports.comparison",
    "assert_same": "sameness",
    "r_twin": "twins",
    "DESIGNS": "designs",
    "Dataset": "designs",
    "Design": "designs",
    "design": "designs",
    "grid": "designs",
    "Method": "studies.methods",
    "summarise": "studies.external",
    "Study": "studies.study",
    "StudyResults": "studies.results",
    "load_study": "studies.results",
    "Agreement": "agreement.verdicts",
    "Margins": "agreement.equivalence",
    "check_identical": "agreement.levels",
    "check_seed_noise": "agreement.levels",
    "check_equivalence": "agreement.levels",
    "check_estimator": "properties",
    "Baseline": "baselines",
}
_MODULES = ("plots", "strategies")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
