import os
import pty
import signal

from tests.processes import run_python, start_python

FIT = """
import numpy as np, twinforest
rng = np.random.default_rng(0)
X, y = rng.normal(size=({rows}, 5)), rng.normal(size={rows})
twinforest.RegressionForest(num_trees={trees}, seed=1).fit(X, y)
"""


def test_the_first_compilation_is_announced_and_the_next_process_reuses_it(tmp_path):
    code = FIT.format(rows=200, trees=20)
    first, second = (run_python(code, {"TWINFOREST_CACHE_DIR": str(tmp_path)}) for _ in range(2))
    assert (first.returncode, second.returncode) == (0, 0)
    assert first.stderr.count("compiling") == 1
    assert second.stderr == ""


def test_native_code_needs_neither_r_nor_the_other_parts():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['rattler', 'rpy2', 'twinforest.bridge', 'twinforest.validation']))"
    result = run_python(blocked + FIT.format(rows=200, trees=20), {"TWINFOREST_R_HOME": "/nowhere", "PATH": ""})
    assert result.returncode == 0, result.stderr


def test_a_long_fit_shows_progress_on_a_terminal_and_stops_at_ctrl_c():
    screen, terminal = pty.openpty()
    process = start_python(FIT.format(rows=50_000, trees=20_000), {"TERM": "xterm"}, stderr=terminal)
    os.close(terminal)
    try:
        shown = b""
        while b"Growing trees" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"KeyboardInterrupt" not in shown:
            shown += os.read(screen, 4096)
        process.communicate(timeout=20)  # The fit itself would take minutes.
        assert process.returncode == -signal.SIGINT
    finally:
        process.kill()
        os.close(screen)
