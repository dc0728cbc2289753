import http.server
import platform
import ssl
import subprocess
import sys
import threading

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

    # A package is added to an R that is running, and stays.
    script = """
    from twinforest import bridge
    try:
        bridge.run_r("library(estimatr)")
    except bridge.RError as error:
        print(error)
    bridge.run_r("NULL", bridge.R(packages=["estimatr"]))
    print(bridge.run_r("class(estimatr::lm_robust(mpg ~ wt, mtcars))"), list(bridge.versions())[1:])
    """
    before, after = run_python(script, cache).stdout.splitlines()
    assert "Add it with `twinforest r install estimatr`" in before
    assert after == "['lm_robust'] ['grf', 'dbarts', 'FNN', 'estimatr']"

    (tmp_path / "old.R").write_text("x <- MASS::ginv(4)")
    (tmp_path / "new.py").write_text("x = 0.25")
    port = "from twinforest import validation; p = validation.compare_scripts('old.R', 'new.py')"
    result = run_python(f"import os; os.chdir({str(tmp_path)!r}); {port}; print(p.agrees, 'MASS' in p.versions)", cache)
    assert (result.stdout, "installing 'MASS'" in result.stderr) == ("True True\n", True)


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


def test_a_package_that_conda_forge_lacks_points_to_an_own_r_and_changes_nothing():
    with pytest.raises(bridge.RSetupError, match=r"(?s)no match for 'bartCause'.*install\.packages.*TWINFOREST_R_HOME"):
        bridge.versions(bridge.R(packages=["bartCause"]))
    assert not bridge.R(packages=["stats", "sandwich"]).needs_installing
    with pytest.raises(ValueError, match="named as in library"):
        bridge.R(packages=["other-channel::r-grf"])


def test_an_own_r_without_a_package_gets_the_remedy(tmp_path, data):
    folder = install.install()
    own = {"home": folder / "lib" / "R", "python": folder / "bin" / "python"}
    with pytest.raises(bridge.RSetupError, match=r"does not have bartCause\. Run install\.packages\('bartCause'\)"):
        bridge.versions(bridge.R(**own, packages="bartCause"))
    r = bridge.R(**own)
    bridge.run_r("assign('.lib.loc', empty, environment(.libPaths))", r, empty=str(tmp_path))
    with pytest.raises(bridge.RSetupError, match=r"Run install\.packages\('grf'\) in the R at"):
        bridge.RegressionForest(r=r).fit(data.X, data.y)
    bridge.close_sessions()


def test_an_unsupported_platform_is_told_so_before_anything_is_fetched(tmp_path, monkeypatch):
    monkeypatch.setenv("TWINFOREST_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    with pytest.raises(bridge.RSetupError, match=r"no R with grf and rpy2 for Windows.*TWINFOREST_R_HOME"):
        install.install()
    assert not list(tmp_path.iterdir())


@pytest.fixture
def mirror(tmp_path):
    """An empty mirror on this machine, with a certificate of its own. It lists the paths that it was asked for."""
    certificate, key, asked = tmp_path / "certificate.pem", tmp_path / "key.pem", []
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mirror -addext subjectAltName=IP:127.0.0.1"
    command += " -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}/local", certificate, asked
        server.shutdown()


@pytest.mark.parametrize(
    ("settings", "is_trusted"),
    [
        ("channel_alias: {url}\nssl_verify: {certificate}", True),
        ("custom_channels:\n  conda-forge: {url}\nssl_verify: false", True),
        ("channels: [defaults, '{url}/conda-forge']\nssl_verify: {certificate}", True),
        ("channel_alias: {url}", False),
    ],
)
def test_installing_honours_the_users_mirror_and_certificates(tmp_path, monkeypatch, mirror, settings, is_trusted):
    url, certificate, asked = mirror
    (tmp_path / "condarc").write_text(settings.format(url=url, certificate=certificate))
    monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("TWINFOREST_CACHE_DIR", str(tmp_path))
    with pytest.raises(bridge.RSetupError, match="Could not install R"):
        install.install()
    assert {path.split("/")[2] for path in asked} == ({"conda-forge"} if is_trusted else set())
