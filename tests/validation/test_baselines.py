import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from twinforest import CausalForest, bridge
from twinforest.validation import Baseline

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
    assert record.stat().st_size < 6000
    assert run_pytest(tmp_path, TWINFOREST_R_HOME="/nowhere").returncode == 0
    drifted = run_pytest(tmp_path, TWINFOREST_R_HOME="/nowhere", SIZE="6")
    assert drifted.returncode == 1
    for part in ("recorded: bridge.CausalForest, R 4.5.3, grf 2.6.1", "recorded numbers moved", "]: was "):
        assert part in drifted.stdout
    assert "nuisances:" not in drifted.stdout


def test_two_grf_versions_can_be_compared(data):
    def record(estimator):
        return Baseline.of(estimator.fit(data.X, data.y, data.w), data.X[:50])

    older = record(bridge.CausalForest(num_trees=60, seed=1, r=bridge.R(grf_version="2.4.0")))
    assert "grf 2.4.0" in older.source
    assert older.differences(record(bridge.CausalForest(num_trees=60, seed=1))) == []
    assert older.differences(record(CausalForest(num_trees=60, seed=2))) != []


def test_a_change_in_any_value_or_in_shape_shows(tmp_path):
    values = np.random.default_rng(0).normal(size=5000)
    Baseline.of({"x": values, "odd": [np.nan, np.inf]}).save(tmp_path / "b.json")
    recorded = Baseline.load(tmp_path / "b.json")

    def differences(**arrays):
        return "\n".join(recorded.differences(Baseline.of({"odd": [np.nan, np.inf], **arrays})))

    assert differences(x=values * (1 + 1e-12)) == ""
    assert "checksum: was" in differences(x=values + 1e-3 * (np.arange(5000) == 7))
    assert "checksum: was" in differences(x=values[np.r_[0, 2, 1, 3:5000]])
    assert differences(x=values[1:]) == "x: had 5000 values, and now has 4999"
    assert differences(y=1) == "x: is gone\ny: is new"
    assert "odd: 1 of 2" in differences(x=values, odd=[0, np.inf])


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
