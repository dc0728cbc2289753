"""The project, installed as users install it, runs outside the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.processes import run_python
from twinforest.bridge import install

PROJECT = Path(__file__).parents[1]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"], check=True)


def built_wheel(folder):
    pip("wheel", PROJECT, "--wheel-dir", folder)
    return next(folder.glob("twinforest-*.whl"))


def git_url(folder):
    shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns(".git", ".venv", "build", ".*_cache"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_installed_copy_fits_outside_the_checkout(tmp_path, source):
    install.install()
    site = tmp_path / "site"
    pip("install", source(tmp_path / "source"), "--target", site)

    def output(*command):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout

    assert output(sys.executable, "-c", "import twinforest; print(twinforest.__file__)").startswith(str(site))
    assert (site / "twinforest" / "py.typed").is_file()
    assert "Average effect" in output(site / "bin" / "twinforest", "fit", "--example", "attentionrct")


def test_pytest_and_hypothesis_come_with_the_documented_install_and_not_with_a_plain_one():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    assert "twinforest[checks]" in extras["r"]
    for name in ("pytest", "hypothesis"):
        assert any(each.startswith(name) for each in extras["checks"])
        assert not any(each.startswith(name) for each in project["dependencies"])


def test_all_but_the_property_checks_work_without_pytest_and_hypothesis(tmp_path):
    # Python runs this file at the start of every process, so the study's workers lack the packages too.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules.update(pytest=None, _pytest=None, hypothesis=None)"
    )
    finished = run_python(
        f"""
        import os
        import pandas as pd
        from twinforest import CausalForest, load, validation
        from twinforest.cli.main import main
        from twinforest.validation import *

        os.chdir({str(tmp_path)!r})
        data, forest = design("smooth", n=200).generate(1), CausalForest(num_trees=100, seed=1)
        assert compare(forest, data.X, data.y, data.w).agrees
        assert Study("smooth", {{"forest": forest}}, replications=2).run(workers=2).failures.empty
        forest.fit(data.X, data.y, data.w).save("forest.twinforest")
        assert Baseline.of(forest).differences(Baseline.of(load("forest.twinforest"))) == []
        pd.DataFrame(data.X).add_prefix("x").assign(y=data.y, w=data.w).to_csv("trial.csv", index=False)
        assert main(["fit", "trial.csv", "--outcome", "y", "--treatment", "w", "--out", "results"]) == 0
        assert main(["predict", "results", "trial.csv"]) == 0
        for needs_hypothesis in (lambda: check_estimator(forest), strategies.experiments):
            try:
                needs_hypothesis()
            except ImportError as error:
                print(error)
        """,
        {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(PROJECT)])},
    )
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("Install the project with its `checks` extra") == 2
