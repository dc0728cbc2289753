import sys

import numpy as np
import pytest

from tests.processes import run_python, start_python, wait_until
from twinforest import CausalForest, bridge
from twinforest.bridge import install

ASK_R = "from twinforest import bridge; print(bridge.run_r('library(grf); 6 * 7').item())"


def test_two_installs_at_once_repair_an_interrupted_one(tmp_path):
    cache = {"TWINFOREST_CACHE_DIR": str(tmp_path)}
    folder = tmp_path / "r" / "grf-2.6.1"
    interrupted = start_python(ASK_R, cache)
    wait_until(lambda: (folder / "lib").exists() or interrupted.poll() is not None, seconds=600)
    interrupted.kill()
    assert "installing R with grf 2.6.1" in interrupted.communicate()[1]
    assert not (folder / "twinforest-complete").exists()

    outputs = [racer.communicate(timeout=600) for racer in [start_python(ASK_R, cache) for _ in range(2)]]
    assert [stdout for stdout, _ in outputs] == ["42.0\n"] * 2, outputs
    assert sum("R is installed" in stderr for _, stderr in outputs) == 1


def test_a_home_with_a_space_says_what_to_set(tmp_path):
    home = {"HOME": str(tmp_path / "my home"), "XDG_CACHE_HOME": "", "TWINFOREST_CACHE_DIR": ""}
    assert "Set TWINFOREST_CACHE_DIR to a folder whose path has no spaces" in run_python(ASK_R, home).stderr


def test_an_unwritable_cache_says_what_to_set(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TWINFOREST_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(bridge.RSetupError, match="Set TWINFOREST_CACHE_DIR to a writable folder"):
        install.install()


def test_without_the_installer_the_message_names_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TWINFOREST_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(bridge.RSetupError, match=r"needs py-rattler.*TWINFOREST_R_HOME"):
        install.install()


def test_another_grf_version_runs_beside_the_pinned_one(data):
    older = bridge.R(grf_version="2.4.0")
    assert (bridge.versions(older)["grf"], bridge.versions()["grf"]) == ("2.4.0", "2.6.1")
    fits = [
        forest.fit(data.X, data.y, data.w)
        for forest in (CausalForest(num_trees=50, seed=1), bridge.CausalForest(num_trees=50, seed=1, r=older))
    ]
    np.testing.assert_array_equal(*(fit.predict() for fit in fits))


def test_a_version_that_does_not_exist_is_reported():
    with pytest.raises(bridge.RSetupError, match=r"Could not install R with grf 0\.0\.1"):
        bridge.versions(bridge.R(grf_version="0.0.1"))
    with pytest.raises(ValueError, match="must look like"):
        bridge.versions(bridge.R(grf_version="../x"))


def test_users_can_point_at_their_own_r(tmp_path):
    folder = install.install()
    own = {
        "TWINFOREST_CACHE_DIR": str(tmp_path),
        "TWINFOREST_R_HOME": str(folder / "lib" / "R"),
        "TWINFOREST_R_PYTHON": str(folder / "bin" / "python"),
    }
    result = run_python(ASK_R, own)
    assert result.stdout == "42.0\n", result.stderr
    assert not (tmp_path / "r").exists()


def test_an_own_r_that_cannot_start_says_what_to_set(tmp_path):
    with pytest.raises(bridge.RSetupError, match="R RHOME"):
        bridge.versions(bridge.R(home=tmp_path))
    with pytest.raises(bridge.RSetupError, match="TWINFOREST_R_PYTHON"):
        bridge.versions(bridge.R(home=install.install() / "lib" / "R", python=tmp_path / "python"))
