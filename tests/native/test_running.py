import os
import pty
import signal

import pytest

from tests.processes import run_python, start_python

FIT = """
import numpy as np, twinforest
rng = np.random.default_rng(0)
X, y = rng.normal(size=({rows}, 5)), rng.normal(size={rows})
twinforest.{estimator}.fit(X, y)
"""
SMALL_FOREST = "RegressionForest(num_trees=20, seed=1)"


def test_the_first_compilation_is_announced_and_the_next_process_reuses_it(tmp_path):
    code = FIT.format(rows=200, estimator=SMALL_FOREST)
    first, second = (run_python(code, {"TWINFOREST_CACHE_DIR": str(tmp_path)}) for _ in range(2))
    assert (first.returncode, second.returncode) == (0, 0)
    assert first.stderr.count("compiling") == 1
    assert second.stderr == ""


def test_native_code_needs_neither_r_nor_the_other_parts():
    absent = ["rattler", "rpy2", "twinforest.bridge", "twinforest.validation"]
    blocked = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    result = run_python(
        blocked + FIT.format(rows=200, estimator=SMALL_FOREST), {"TWINFOREST_R_HOME": "/nowhere", "PATH": ""}
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("estimator", "label"),
    [("RegressionForest(num_trees=20_000)", b"Growing trees"), ("Bart(n_burn=10**6)", b"Sampling")],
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
