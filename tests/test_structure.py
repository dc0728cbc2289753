"""The shape that keeps estimators easy to find and to add to. import-linter checks the order of imports."""

import inspect
from pathlib import Path

import pytest

import twinforest
from tests.processes import run_python
from tests.storage.kinds import KINDS
from twinforest import bridge, validation
from twinforest.bridge import install
from twinforest.bridge.dbarts import DbartsPosterior
from twinforest.bridge.grf import GrfForest
from twinforest.core.bart.engine import Posterior
from twinforest.core.forest.engine import FittedForest
from twinforest.native.bart.posterior import SampledPosterior
from twinforest.native.forest.engine import NativeForest


@pytest.mark.parametrize("name", KINDS)
def test_an_estimator_is_one_shallow_class_that_shows_its_settings_and_its_fit(name):
    kind = getattr(twinforest, name)
    assert kind.__module__.rpartition(".")[0] == "twinforest.estimators"
    assert "fit" in vars(kind)
    assert kind().get_params().keys() <= inspect.get_annotations(kind).keys()
    twin = getattr(bridge, name, kind)
    assert issubclass(twin, kind)
    assert sum(each.__module__.startswith("twinforest.") for each in twin.__mro__) <= (
        5 if name.endswith("Bart") else 4
    )


@pytest.mark.parametrize(
    ("protocol", "engines"),
    [(FittedForest, [NativeForest, GrfForest]), (Posterior, [SampledPosterior, DbartsPosterior])],
)
def test_a_protocol_declares_every_question_that_its_engines_answer(protocol, engines):
    def questions(kind):
        return {name for name, _ in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")}

    assert [questions(engine) for engine in engines] == [questions(protocol)] * 2


def test_an_estimator_that_r_computes_is_not_its_own_twin():
    with pytest.raises(ValueError, match="has no twin"):
        validation.r_twin(bridge.CausalForest())


def test_no_estimator_of_the_bridge_runs_a_kernel(tmp_path):
    """They inherit from the native ones, and a comparison would prove nothing if they shared a computation."""
    (tmp_path / "r").symlink_to(install.install().parent)
    code = """
    from tests.storage.kinds import NAMES, answers, fitted
    for name in NAMES:
        if name.startswith("bridge."):
            answers(fitted(name))
    """
    result = run_python(code, {"TWINFOREST_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[1])})
    assert result.returncode == 0, result.stderr
    assert "compiling" not in result.stderr
