"""The page that maps R's names to ours, held against R's own exports and our signatures."""

import functools
import inspect
import re
from pathlib import Path

import pytest

import twinforest
from twinforest import bridge

PROJECT = Path(__file__).parents[1]
FUNCTIONS, ARGUMENTS = (PROJECT / "docs" / "migrating.md").read_text().split("## Functions")[1].split("## Arguments")


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def table(text):
    return [line.strip("|").split("|") for line in text.splitlines() if line.startswith("| `")]


ROWS = {quoted(name)[0]: (ours.strip(), quoted(missing)) for name, ours, missing in table(FUNCTIONS)}
NAMES = {name: name.replace(".", "_") for name in quoted(ARGUMENTS.split("These change")[0])}
NAMES |= {name: quoted(ours)[0] for names, ours in table(ARGUMENTS) for name in quoted(names)}


def parameters(*functions):
    return {name for function in functions for name in inspect.signature(function).parameters}


def test_every_export_has_a_row():
    exports = {
        f"{package}::{name}"
        for package in ("grf", "dbarts")
        for name in bridge.run_r("getNamespaceExports(package)", package=package)
    }
    assert {name for name in exports if "::." not in name} == ROWS.keys()


@pytest.mark.parametrize("function", [name for name, (ours, _) in ROWS.items() if not ours.startswith("missing")])
def test_every_argument_exists_or_is_listed_as_missing(function):
    ours, missing = ROWS[function]
    path = quoted(ours)[0].split(".")
    owner, offered = getattr(twinforest, path[0]), parameters(functools.reduce(getattr, path, twinforest))
    arguments = set(bridge.run_r(f"names(formals({function}))") or ())
    if inspect.isclass(owner) and (len(path) == 1 or function.startswith("dbarts")):
        offered |= parameters(owner, getattr(owner, "fit", owner), owner.predict)
    if function.startswith("grf") and inspect.isclass(owner) and len(path) == 1:
        of_predict = bridge.run_r(
            "names(formals(getS3method('predict', kind, envir = asNamespace('grf'))))", kind=function[5:]
        )
        arguments |= set(of_predict) - {"estimate.variance", "drop"}
    assert {name for name in arguments - {"..."} if not {NAMES.get(name), name} & offered} <= set(missing) <= arguments


def test_links_between_pages_lead_somewhere():
    for page in [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_no_function_of_dbarts_is_missing():
    assert [name for name, (ours, _) in ROWS.items() if name.startswith("dbarts") and ours.startswith("missing")] == []
