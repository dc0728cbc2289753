"""The project, installed as users install it, runs outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from twinforest.bridge import install

PROJECT = Path(__file__).parents[1]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"], check=True)


def built_wheel(folder):
    pip("wheel", PROJECT, "--wheel-dir", folder)
    return next(folder.glob("twinforest-*.whl"))


def git_url(folder):
    shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache"))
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
    assert "Average effect" in output(site / "bin" / "twinforest", "fit", "--example", "attentionrct")
