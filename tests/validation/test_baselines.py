import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.data import changed
from tests.validation.estimators import Difference
from tests.validation.planted import BUGS, BaggedLeastSquares
from twinforest import CausalForest, bridge
from twinforest.validation import Baseline, Study, design

USERS_TEST = """
import os
import numpy as np
from twinforest import CausalForest, bridge

def fit(kind, **settings):
    X, y = np.random.default_rng(0).normal(size=(300, 3)), np.random.default_rng(1).normal(size=300)
    return kind(num_trees=60, seed=1, **settings).fit(X, y, np.arange(300) % 2)

def test_forest(baseline):
    ours = fit(CausalForest, min_node_size=int(os.environ.get("SIZE", 5)))
    baseline.check(ours, record_from=lambda: fit(bridge.CausalForest))
"""


def run_pytest(folder, *arguments, **environment):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env={**os.environ, **environment}, capture_output=True, text=True)


def test_a_baseline_recorded_from_r_is_checked_without_r(tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TEST)
    assert "Record it with `pytest --update-baselines`" in run_pytest(tmp_path).stdout
    assert run_pytest(tmp_path, "--update-baselines").returncode == 0
    record = tmp_path / "baselines" / "test_mine" / "test_forest.json"
    assert record.stat().st_size < 400 * 300  # Every value is kept, for 300 rows.
    assert run_pytest(tmp_path, TWINFOREST_R_HOME="/nowhere").returncode == 0
    drifted = run_pytest(tmp_path, TWINFOREST_R_HOME="/nowhere", SIZE="6")
    assert drifted.returncode == 1
    for part in (
        "recorded: bridge.CausalForest, R 4.5.3, grf 2.6.1",
        "predictions: first at [0]",
        "300 of 300 values differ",
    ):
        assert part in drifted.stdout
    assert "nuisances:" not in drifted.stdout


def test_two_grf_versions_can_be_compared(data):
    def record(estimator):
        return Baseline.of(estimator.fit(data.X, data.y, data.w), data.X[:50])

    older = record(bridge.CausalForest(num_trees=60, seed=1, r=bridge.R(grf_version="2.4.0")))
    assert "grf 2.4.0" in older.source
    assert older.differences(record(bridge.CausalForest(num_trees=60, seed=1))) == []
    assert older.differences(record(CausalForest(num_trees=60, seed=2))) != []


VALUES = np.random.default_rng(0).normal(size=1000)
TABLE = pd.DataFrame({"large": VALUES * 1e12, "small": VALUES, "site": "a"}, index=np.arange(1000) * 3)


def drift(tmp_path, before, after):
    Baseline.of(before).save(tmp_path / "b.json")
    json.loads((tmp_path / "b.json").read_text(), parse_constant=pytest.fail)
    assert Baseline.load(tmp_path / "b.json").differences(Baseline.of(before), tolerance=0) == []
    return "\n".join(Baseline.load(tmp_path / "b.json").differences(Baseline.of(after)))


@pytest.mark.parametrize("odd", [0, np.nan, np.inf])
def test_a_change_of_any_one_value_beyond_the_tolerance_shows(odd, tmp_path):
    values = changed(VALUES, 500, odd)
    assert drift(tmp_path, {"x": values}, {"x": values * (1 + 9e-9)}) == ""
    recorded = Baseline.load(tmp_path / "b.json")
    for place in range(1000):
        moved = changed(values, place, VALUES[place] + 1.1e-8 * np.abs(VALUES).max())
        assert f"first at [{place}]" in recorded.differences(Baseline.of({"x": moved}))[0]


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (VALUES, VALUES.reshape(500, 2), "the shape is (500, 2), against (1000,)"),
        (VALUES, VALUES[np.r_[:3, 713, 4:713, 3, 714:1000]], "first at [3]"),
        (TABLE, TABLE.set_axis(["small", "large", "site"], axis=1), "row 0, column 'large'"),
        (TABLE, TABLE.assign(small=2 * VALUES), "row 0, column 'small'"),
        (np.c_[VALUES * 1e12, VALUES], np.c_[VALUES * 1e12, 2 * VALUES], "first at [0, 1]"),
        (TABLE, TABLE.assign(site="b"), "'b' against 'a'"),
        (TABLE, TABLE.reset_index(drop=True), "are missing"),
        ({"a": 1}, {"b": 1}, "x / a: is gone\nx / b: is new"),
    ],
    ids=["reshape", "two values", "labels", "small column", "small column of an array", "text", "rows", "names"],
)
def test_shapes_labels_and_small_columns_are_part_of_the_record(before, after, message, tmp_path):
    assert message in drift(tmp_path, {"x": before}, {"x": after})


@pytest.mark.parametrize("bug", BUGS)
def test_every_planted_bug_shows_in_a_fits_baseline(bug, tmp_path):
    data = design("observational").generate(0)
    sound, faulty = (
        Baseline.of(BaggedLeastSquares(each).fit(data.X, data.y, data.w), data.X_test) for each in (None, bug)
    )
    sound.save(tmp_path / "b.json")
    assert Baseline.load(tmp_path / "b.json").differences(faulty)


def test_a_new_estimator_in_a_study_is_drift_and_a_new_measure_is_not():
    def record(names, **options):
        return Baseline.of(
            Study("smooth", dict.fromkeys(names, Difference()), replications=4, **options).run(workers=1)
        )

    assert record("a").differences(record("a", measures={"mine": lambda table: table["estimate"]})) == []
    assert "smooth n=500 p=5 / b / rows / bias: is new" in record("a").differences(record("ab"))


def test_a_format_1_baseline_still_finds_drift_and_says_where_it_is_blind(tmp_path):
    values = np.arange(41.0)
    entry = {"size": 41, **{f"[{k}]": k for k in [*range(39), 40]}, "mean": 20, "root mean square": np.sqrt(540)}

    def differences(recorded, now):
        contents = {"kind": "twinforest baseline", "format": 1, "source": "", "quantities": {"x": recorded}}
        (tmp_path / "b.json").write_text(json.dumps(contents))
        return Baseline.load(tmp_path / "b.json").differences(Baseline.of({"x": now}))

    entry["checksum"] = values @ np.cos(values) / np.sqrt(41)
    assert differences(entry, values) == []
    assert "row 'mean'" in differences(entry, changed(values, 39, 0))[0]
    assert differences(entry, values[1:]) == ["x: had 41 values, and now has 40"]
    with pytest.warns(UserWarning, match="holds only 40 of the 41 values"):
        differences(entry | dict.fromkeys(["mean", "root mean square", "checksum"], "nan"), changed(values, 39, np.nan))


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"kind": "twinforest baseline", "format": 99}', "newer"), ("[1, 2]", "TypeError"), ('{"ki', "JSON")],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "b.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        Baseline.load(tmp_path / "b.json")


def test_the_example_of_an_own_estimator_passes():
    result = run_pytest(Path(__file__).parents[2], "examples/test_own_estimator.py")
    assert "2 passed" in result.stdout, result.stdout
