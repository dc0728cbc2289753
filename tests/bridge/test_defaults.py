"""Our defaults are R's, and R is never told them."""

import dataclasses
import inspect

import numpy as np
import pandas as pd
import pytest

import twinforest
from tests.test_docs import NAMES, ROWS, quoted
from twinforest import Bart, CausalForest, bridge, validation

FORMALS = """
of_predict <- if (nzchar(kind)) formals(getS3method("predict", kind, envir = asNamespace("grf")))
arguments <- c(formals(eval(str2lang(name))), of_predict)
given <- Filter(function(default) !identical(default, quote(expr = )), arguments[!duplicated(names(arguments))])
values <- lapply(given, function(default) tryCatch(eval(default, baseenv()), error = function(condition) NULL))
Filter(Negate(isS4), values)
"""
# It sets only the band of R's plot. Our level is 0.95 in every method, as docs/migrating.md says.
WITHOUT_A_LIKE_DEFAULT = {"plquants"}
FUNCTIONS = [name for name, (ours, _) in ROWS.items() if not ours.startswith("missing")]


def our_defaults(function):
    path = quoted(ROWS[function][0])[0].split(".")
    owner = getattr(twinforest, path[0])
    if hasattr(owner, "fit") and (len(path) == 1 or path[1] == "classic"):
        made = owner.classic() if len(path) == 2 else owner()
        functions, settings = [owner.predict, owner.fit], made.get_params()
    else:
        functions, settings = [getattr(owner, path[1]) if len(path) == 2 else owner], {}
    parameters = [given for each in functions for given in inspect.signature(each).parameters.values()]
    return {given.name: given.default for given in parameters if given.default is not given.empty} | settings


def is_given(default):
    """R's NA leaves the choice to the caller, and a prior such as `cauchy` has no value outside dbarts."""
    return default is not None and not pd.isna(np.ravel(default)).any()


def like_defaults(function):
    """Pairs of our default and R's. None stands for one that depends on the data, which the fits below compare."""
    kind = function[5:] if function.startswith("grf") and function.endswith("forest") else ""
    ours = our_defaults(function)
    for name, theirs in (bridge.run_r(FORMALS, name=function, kind=kind) or {}).items():
        if name not in WITHOUT_A_LIKE_DEFAULT and ours.get(NAMES.get(name)) is not None and is_given(theirs):
            is_text = isinstance(ours[NAMES[name]], str)
            yield name, ours[NAMES[name]], theirs[0].replace(".", "_") if is_text else theirs


def test_every_default_equals_the_one_in_rs_formals():
    pairs = {f"{function}, {name}": pair for function in FUNCTIONS for name, *pair in like_defaults(function)}
    assert len(pairs) > 200
    assert {
        name: pair for name, pair in pairs.items() if np.ravel(pair[0]).tolist() != np.ravel(pair[1]).tolist()
    } == {}


@pytest.mark.parametrize("name", [name for name in bridge.__all__ if name in twinforest.NATIVE_NAMES])
def test_the_twins_have_the_same_defaults(name):
    ours, theirs = (inspect.signature(getattr(side, name)).parameters for side in (twinforest, bridge))
    assert {key: theirs[key].default for key in ours if key in theirs} == {
        key: ours[key].default for key in ours if key in theirs
    }


@pytest.mark.parametrize(
    ("kind", "settings", "name", "wrong"),
    [
        (CausalForest, {"num_trees": 50}, "min_node_size", 10),
        (CausalForest, {"num_trees": 50}, "stabilize_splits", False),
        (Bart, {"n_burn": 5, "n_samples": 5}, "n_trees", 20),
        (Bart, {"n_burn": 5, "n_trees": 5}, "n_samples", 7),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_wrong_default_of_ours_shows_as_a_difference_from_r(kind, settings, name, wrong, data, monkeypatch):
    arrays = (data.X, data.y, data.w)[: 3 if kind is CausalForest else 2]
    assert validation.compare(kind(**settings, **{name: wrong}, seed=1), *arrays).agrees
    for side in (kind, getattr(bridge, kind.__name__)):
        monkeypatch.setitem(side.__init__.__kwdefaults__, name, wrong)
    assert not validation.compare(kind(**settings, seed=1), *arrays).agrees


def test_a_default_of_a_users_subclass_counts_as_given(data):
    @dataclasses.dataclass(kw_only=True, eq=False, repr=False)
    class Coarse(bridge.CausalForest):
        min_node_size: int = 20

    fits = (
        each.fit(data.X, data.y, data.w)
        for each in (Coarse(num_trees=50, seed=1), CausalForest(num_trees=50, seed=1, min_node_size=20))
    )
    validation.assert_same(*(fit.predict() for fit in fits), tolerance=0)
