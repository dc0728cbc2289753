"""Writing results loses nothing."""

import html
import json
import os

import pytest

from twinforest.core import export

OPTIONS = ["--outcome", "y", "--treatment", "w", "--num-trees", 60]


def contents(folder):
    return {path.name: path.read_bytes() if path.is_file() else None for path in folder.iterdir()}


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("victim", ["clean.csv", "model.twinforest"])
def test_predict_overwrites_neither_its_input_nor_the_model(run, csv, tmp_path, victim, link):
    run("fit", csv, *OPTIONS, "--out", tmp_path)
    if link:
        link(tmp_path / victim, tmp_path / "scores.csv")
    before = contents(tmp_path)
    result = run("predict", tmp_path, csv, "--out", tmp_path / ("scores.csv" if link else victim))
    assert (result.status, contents(tmp_path)) == (2, before)
    assert "--out would overwrite" in result.err


@pytest.mark.parametrize(("command", "name"), [("fit", "effects.csv"), ("compare", "comparison.csv")])
def test_a_result_folder_does_not_overwrite_the_input(run, csv, tmp_path, command, name):
    source = csv.rename(tmp_path / name)
    (tmp_path / "alias").symlink_to(tmp_path)
    before = contents(tmp_path)
    assert "--out would overwrite" in run(command, source, *OPTIONS, "--out", tmp_path / "alias").err
    assert contents(tmp_path) == before


def test_a_refit_that_fails_late_leaves_the_old_results(run, csv, tmp_path):
    run("fit", csv, *OPTIONS, "--out", tmp_path)
    before = contents(tmp_path)
    assert run("fit", csv, *OPTIONS, "--set", "ci_group_size=1", "--out", tmp_path).status == 2
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing_move", range(5))
def test_files_are_replaced_all_together_or_not_at_all(tmp_path, monkeypatch, failing_move):
    for name in ("a", "b", "notes"):
        (tmp_path / name).write_text("old")
    before, moves, move = contents(tmp_path), iter(range(9)), os.replace

    def unreliable(source, target):
        if next(moves) == failing_move:
            raise KeyboardInterrupt
        move(source, target)

    def write():
        with export.replacing_together(tmp_path) as folder:
            for name in "abc":
                (folder / name).write_text("new")

    monkeypatch.setattr(os, "replace", unreliable)
    with pytest.raises(KeyboardInterrupt):
        write()
    assert contents(tmp_path) == before
    monkeypatch.undo()
    write()
    assert contents(tmp_path) == {"a": b"new", "b": b"new", "c": b"new", "notes": b"old"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("command", "stem", "page"), [("fit", "summary", "report"), ("compare", "comparison", "comparison")]
)
def test_every_warning_reaches_the_files(run, table, tmp_path, command, stem, page):
    table = table.drop(columns="city").assign(e=[0.01, 0.99] + [0.5] * 398)
    table.loc[400] = table.sum()
    table.to_csv(tmp_path / "data.csv", index=False)
    options = [*OPTIONS, "--propensity", "e", "--set", "min_node_size=200", "--out", tmp_path]
    printed = run(command, tmp_path / "data.csv", *options).err.split("twinforest: warning: ")[1:]
    saved = json.loads((tmp_path / f"{stem}.json").read_text())["warnings"]
    assert saved == [line.splitlines()[0] for line in printed]
    for kind in ("held totals", "No tree could split", "Poor overlap"):
        assert next(text for text in saved if kind in text) in html.unescape((tmp_path / f"{page}.html").read_text())
