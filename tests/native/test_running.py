import os
import pty
import shutil
import signal
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

import twinforest
from tests.processes import run_python, start_python
from twinforest import CausalForest, bridge

FIT = """
import numpy as np, twinforest
rng = np.random.default_rng(0)
X, y = rng.normal(size=({rows}, 5)), rng.normal(size={rows})
estimator = twinforest.{estimator}
fit = estimator.fit(X, y, *[rng.random({rows}) < 0.5] * hasattr(estimator, "average_treatment_effect"))
"""
SMALL_FOREST = "RegressionForest(num_trees=20, seed=1)"


def test_native_code_needs_neither_r_nor_the_other_parts():
    absent = ["rattler", "rpy2", "twinforest.bridge", "twinforest.validation"]
    blocked = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    result = run_python(
        blocked + FIT.format(rows=200, estimator=SMALL_FOREST), {"TWINFOREST_R_HOME": "/nowhere", "PATH": ""}
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("estimator", "label"),
    [
        ("RegressionForest(num_trees=20_000)", b"Growing trees"),
        ("Bart(n_burn=10**6)", b"Sampling"),
        ("BayesianCausalForest(n_burn=10**6)", b"Sampling"),
    ],
)
def test_a_long_fit_shows_progress_on_a_terminal_and_stops_at_ctrl_c(estimator, label):
    screen, terminal = pty.openpty()
    process = start_python(FIT.format(rows=50_000, estimator=estimator), {"TERM": "xterm"}, stderr=terminal)
    os.close(terminal)
    try:
        shown = b""
        while label not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"KeyboardInterrupt" not in shown:
            shown += os.read(screen, 4096)
        process.communicate(timeout=20)  # The fit itself would take minutes.
        assert process.returncode == -signal.SIGINT
    finally:
        process.kill()
        os.close(screen)


@pytest.mark.parametrize("legacy_seed_threads", [None, 7])
def test_a_cluster_grows_the_same_forest(data, legacy_seed_threads):
    settings = {"num_trees": 300, "seed": 1, "legacy_seed_threads": legacy_seed_threads}
    expected = CausalForest(**settings).fit(data.X, data.y, data.w)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        forest = CausalForest(**settings).fit(data.X, data.y, data.w, client=client)
        assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
        with pytest.raises(ValueError, match="cannot use a cluster"):
            bridge.CausalForest().fit(data.X, data.y, data.w, client=client)
    assert forest.estimate().equals(expected.estimate())
    assert (forest.get_forest_weights() != expected.get_forest_weights()).nnz == 0


def test_a_read_only_install_without_a_writable_cache_works(tmp_path):
    # Permissions do not stop root, so a file stands wherever a folder would have to be made.
    package = shutil.copytree(
        Path(twinforest.__file__).parent, tmp_path / "twinforest", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__" / "cache")
    environment = {
        "PYTHONPATH": str(tmp_path),
        **dict.fromkeys(["HOME", "XDG_CACHE_HOME", "TWINFOREST_CACHE_DIR"], blocked),
    }
    before = sorted(tmp_path.rglob("*"))
    process = start_python(
        "import twinforest as t; print(t.__file__, t.RRandom(1).runif(1))", environment, cwd=tmp_path
    )
    assert process.communicate(timeout=600)[0] == f"{package / '__init__.py'} [0.26550866]\n"
    assert sorted(tmp_path.rglob("*")) == before


def test_a_processor_without_wide_vectors_grows_the_same_forest():
    code = FIT.format(rows=6000, estimator=SMALL_FOREST) + "print(fit.predict(X).tolist())"
    plain, native = run_python(code, {"NUMBA_CPU_NAME": "generic"}), run_python(code)
    assert plain.returncode == 0, plain.stderr
    assert plain.stdout == native.stdout


def test_importing_and_fitting_change_nothing_for_other_libraries():
    before = """
import sys, warnings, numba, numpy, pandas, sklearn.base
from numba.core import event
def state():
    listeners = {kind: list(found) for kind, found in event._registered.items() if found}
    return listeners, numba.config.CACHE_DIR, list(sys.meta_path), list(warnings.filters), numpy.geterr()
import scipy.linalg, scipy.optimize, scipy.special, joblib
before = state()
"""
    after = """
made = {}
exec("def double(x): return 2 * x", made)
print(numba.njit(made["double"])(4), state() == before)
"""
    result = run_python(before + FIT.format(rows=200, estimator=SMALL_FOREST) + after)
    assert result.stdout == "8 True\n", result.stderr


def test_after_a_fit_other_threads_can_still_limit_linear_algebra():
    code = """
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np, threadpoolctl, twinforest
    def limited():
        with threadpoolctl.threadpool_limits(3):
            return {each["num_threads"] for each in threadpoolctl.threadpool_info()}
    X = np.random.default_rng(0).normal(size=(100, 4))
    twinforest.CausalKNN().fit(X[:, :2], X[:, 2], X[:, 3] > 0)
    print(ThreadPoolExecutor().submit(limited).result())
    """
    assert run_python(code).stdout == "{3}\n"


def test_a_survival_forest_holds_only_the_curves_that_are_asked_for():
    rng, n = np.random.default_rng(0), 8000
    data = rng.random((n, 2)), rng.exponential(size=n), np.ones(n)
    twinforest.SurvivalForest(num_trees=40, seed=1).fit(*(each[:100] for each in data)).predict()
    tracemalloc.start()
    forest = twinforest.SurvivalForest(num_trees=40, seed=1).fit(*data)
    chances, peak = forest.predict(failure_times=[2, 0.5, 2]), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * n / 10
    np.testing.assert_allclose(chances.mean(axis=0), np.exp([-2, -0.5, -2]), atol=0.02)
