"""The tutorials' commands run, and their Python prints what they show."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot

from twinforest.cli.main import main

PROJECT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "made"), [("experiment", ["qini.png"]), ("observational", ["results/report.html", "paper/policy.pdf"])]
)
def test_the_tutorial_runs_as_it_stands(name, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (PROJECT / "docs" / f"tutorial-{name}.md").read_text()
    for program, *arguments in map(shlex.split, re.findall(r"```sh\n(.*)\n", text)):
        if program == "python":
            runpy.run_path(PROJECT / arguments[0])
        else:
            assert main(arguments) == 0
    session = doctest.DocTestParser().get_doctest(text.replace("```", "\n"), {}, name, None, 0)
    report = []
    failed, tried = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(
        session, out=report.append
    )
    pyplot.close("all")
    assert tried > 10
    assert not failed, "".join(report)
    assert all((tmp_path / path).stat().st_size > 1000 for path in made)
