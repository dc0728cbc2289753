import json
from types import SimpleNamespace

import pytest

from twinforest.cli.main import main


@pytest.fixture
def run(capsys):
    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=json.loads(out) if out.startswith("{") else None)

    return run_command


@pytest.fixture
def table(data):
    """A tidy table with a text column, missing values and whole numbers."""
    table = data.frame.round(3).assign(city=data.rng.choice(["Oslo", "Köln", "None"], 400), y=data.y.round(4))
    table.loc[::9, "x2"] = None
    return table.assign(w=data.w.astype(int))


@pytest.fixture
def csv(table, tmp_path):
    table.to_csv(tmp_path / "clean.csv", index=False)
    return tmp_path / "clean.csv"
