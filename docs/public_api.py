"""Finding every public name, for the API reference and for the tests of its docstrings."""

import functools
import inspect
import pkgutil
from typing import Any

MODULES = (
    "twinforest",
    "twinforest.plots",
    "twinforest.rmath",
    "twinforest.bridge",
    "twinforest.validation",
    "twinforest.validation.plots",
    "twinforest.validation.strategies",
)
# Users are handed these and never import them, so no `__all__` has them.
RESULT_CLASSES = (
    "twinforest.bridge.examples.Example",
    "twinforest.core.decisions.groups.GroupEffects",
    "twinforest.core.decisions.heterogeneity.HeterogeneityTest",
    "twinforest.core.decisions.shapley.ShapleyValues",
    "twinforest.core.forest.tree.Tree",
    "twinforest.core.forest.tuning.TuningOutput",
    "twinforest.core.ranking.RankAverage",
    "twinforest.core.results.FewEstimates",
    "twinforest.estimators.bart_sampler.SamplerDraws",
    "twinforest.estimators.qini.QiniCurve",
    "twinforest.estimators.shared.policies.LearnedPolicy",
    "twinforest.estimators.shared.seed_spread.SeedSpread",
    "twinforest.reporting.report.Report",
    "twinforest.reporting.summary.Summary",
    "twinforest.simulated.causal.CausalData",
    "twinforest.simulated.survival.CausalSurvivalData",
    "twinforest.validation.ports.causes.ScriptDifference",
    "twinforest.validation.pytest_plugin.BaselineFixture",
    "twinforest.validation.reading.Reading",
    "twinforest.validation.sides.Side",
    "twinforest.validation.studies.outcomes.Outcome",
)


def public_names() -> dict[str, dict[str, Any]]:
    """The classes, functions and constants by their full names, under a heading for each module."""
    groups = {module: _exported(module) for module in MODULES}
    return {**groups, "Other results": {name: pkgutil.resolve_name(name) for name in RESULT_CLASSES}}


def public_members(owner: type) -> dict[str, Any]:
    """The methods and properties that twinforest defines on a class or its ancestors, and not scikit-learn's."""
    members = {name: inspect.getattr_static(owner, name, None) for name in dir(owner) if not name.startswith("_")}
    return {
        name: member
        for name, member in members.items()
        if inspect.isfunction(function := function_of(member)) and function.__module__.startswith("twinforest")
    }


def function_of(member: Any) -> Any:
    """The function behind a property, a class method or a decorator."""
    if isinstance(member, functools.cached_property):
        return member.func
    return member.fget if isinstance(member, property) else inspect.unwrap(getattr(member, "__func__", member))


def _exported(module_name: str) -> dict[str, Any]:
    module = pkgutil.resolve_name(module_name)
    own = [name for name, each in vars(module).items() if getattr(each, "__module__", None) == module_name]
    found = {name: getattr(module, name) for name in getattr(module, "__all__", own) if not name.startswith("_")}
    return {f"{module_name}.{name}": found[name] for name in sorted(found) if not inspect.ismodule(found[name])}
