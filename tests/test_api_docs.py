"""Every public name has a full numpydoc docstring, whose example runs as it stands, with no names given to it."""

import doctest
import enum
import functools
import inspect

import pytest
from matplotlib import pyplot
from numpydoc.docscrape import NumpyDocString

from docs.public_api import function_of, public_members, public_names


def distinct(subjects, key):
    """Each under the first of its names, since many classes share a method and many methods an example."""
    first = {}
    for name, subject in subjects.items():
        first.setdefault(key(subject), pytest.param(subject, id=name))
    return list(first.values())


def docstring(subject):
    return inspect.cleandoc(subject.__doc__ or "")


def examples(subject):
    return tuple((each.source, each.want) for each in doctest.DocTestParser().get_examples(docstring(subject)))


def is_property(subject):
    return isinstance(subject, property | functools.cached_property)


def arguments(subject):
    """Enumerations and exceptions have Python's own constructors."""
    if inspect.isclass(subject) and issubclass(subject, enum.Enum | BaseException):
        return set()
    return set(inspect.signature(subject).parameters) - {"self", "cls"}


def described(entries):
    return {name.strip(" *\\") for entry in entries if entry.desc for name in entry.name.split(",")}


NAMED = {name: each for group in public_names().values() for name, each in group.items() if callable(each)}
MEMBERS = {
    f"{name}.{member_name}": member
    for name, owner in NAMED.items()
    if inspect.isclass(owner)
    for member_name, member in public_members(owner).items()
}
PROPERTIES = {name: member for name, member in MEMBERS.items() if is_property(member)}
CALLABLES = NAMED | {name: getattr(each, "__func__", each) for name, each in MEMBERS.items() if not is_property(each)}
WITH_EXAMPLES = {name: subject for name, subject in (CALLABLES | PROPERTIES).items() if examples(subject)}


def test_the_search_finds_our_names_and_not_those_of_scikit_learn():
    for name in ("CausalForest.fit", "AverageEffect.normal", "plots.toc", "bridge.R", "validation.plots.zip_plot"):
        assert f"twinforest.{name}" in CALLABLES
    assert "twinforest.validation.StudyResults.measures" in PROPERTIES
    assert "twinforest.CausalForest.set_fit_request" not in MEMBERS


@pytest.mark.parametrize("subject", distinct(CALLABLES, id))
def test_parameters_results_and_an_example_are_documented(subject):
    sections = NumpyDocString(docstring(subject))
    assert any(sections["Summary"])
    parameters = described(sections["Parameters"] + sections["Other Parameters"])
    assert parameters <= arguments(subject), "It describes a parameter that does not exist."
    # The fields of a result are arguments of its constructor, but users know them as attributes.
    assert arguments(subject) <= parameters | described(sections["Attributes"])
    if not inspect.isclass(subject) and inspect.signature(subject).return_annotation not in (None, "None"):
        assert sections["Returns"] or sections["Yields"]
    assert any(">>>" in line for line in sections["Examples"])


@pytest.mark.parametrize("subject", distinct(PROPERTIES, function_of))
def test_a_property_says_what_it_is(subject):
    assert any(NumpyDocString(docstring(subject))["Summary"])


@pytest.mark.parametrize("subject", distinct(WITH_EXAMPLES, examples))
def test_the_example_prints_what_it_shows(subject, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(docstring(subject), {"__name__": "__main__"}, "example", None, 0)
    runner, report = (
        doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE),
        [],
    )
    failed, _ = runner.run(example, out=report.append)
    pyplot.close("all")
    assert not failed, "".join(report)
