import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.processes import is_running, run_python, start_python, wait_until
from twinforest import bridge
from twinforest.bridge.session import session_for


def test_the_pinned_versions_run():
    assert bridge.versions() == {"R": "4.5.3", "grf": "2.6.1", "dbarts": "0.9-33", "FNN": "1.1.4.1"}


def test_arrays_and_text_arrive_unchanged():
    matrix = np.array([[np.pi, np.nan, 5e-324], [-np.inf, 2.0**60, -0.0]])
    text = ['"); quit("no', "größe `x` \\"]
    result = bridge.run_r("list(same = x, row = x[1, ], text = text, gap = NA_integer_)", x=matrix, text=text)
    assert result["same"].tobytes() == matrix.tobytes()
    np.testing.assert_array_equal(result["row"], matrix[0])
    assert result["text"] == text
    assert np.isnan(result["gap"]).all()


def test_errors_and_warnings_arrive_as_pythons_and_the_worker_lives_on():
    before = bridge.run_r("cat('printing is harmless\n'); Sys.getpid()")
    with pytest.warns(bridge.RWarning, match="careful"), pytest.raises(bridge.RError, match="broken"):
        bridge.run_r("warning('careful'); stop('broken')")
    assert bridge.run_r("Sys.getpid()") == before


def test_a_killed_worker_is_a_clear_error_and_earlier_fits_still_answer(data):
    forest = bridge.CausalForest(num_trees=50, seed=1).fit(data.X, data.y, data.w)
    before = forest.predict(data.X)
    threading.Timer(0.2, os.kill, (session_for().worker_pid, signal.SIGKILL)).start()
    with pytest.raises(bridge.RWorkerDied, match=r"killed by signal 9.*next call starts a new one"):
        bridge.run_r("Sys.sleep(60)")
    np.testing.assert_array_equal(forest.predict(data.X), before)


def test_r_frees_a_model_when_python_does(data):
    gc.collect()
    held = bridge.run_r("length(ls(models))")
    forest = bridge.RegressionForest(num_trees=50, seed=1).fit(data.X, data.y)
    assert bridge.run_r("length(ls(models))") == held + 1
    del forest
    assert bridge.run_r("length(ls(models))") == held


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda x: bridge.run_r("2 * x", x=x).item(), range(40))) == list(range(0, 80, 2))


def start_busy_parent(tmp_path):
    busy = tmp_path / "busy"
    parent = start_python(f"""
        from twinforest import bridge
        print(int(bridge.run_r("Sys.getpid()").item()), flush=True)
        try:
            bridge.run_r("file.create(path); repeat grf::regression_forest(matrix(rnorm(1e5), 1e4), rnorm(1e4))",
                         path={str(busy)!r})
        except KeyboardInterrupt:
            print(bridge.run_r("6 * 7").item())
    """)
    worker = int(parent.stdout.readline())
    wait_until(busy.exists)
    return parent, worker


def test_a_busy_worker_does_not_outlive_a_killed_parent(tmp_path):
    parent, worker = start_busy_parent(tmp_path)
    parent.kill()
    parent.communicate()
    wait_until(lambda: not is_running(worker), seconds=20)


def test_ctrl_c_stops_r_and_the_next_call_works(tmp_path):
    parent, worker = start_busy_parent(tmp_path)
    parent.send_signal(signal.SIGINT)
    assert parent.communicate(timeout=60)[0] == "42.0\n"
    assert not is_running(worker)


def test_a_forked_child_has_its_own_worker():
    result = run_python("""
        import os
        from twinforest import bridge
        ours = bridge.run_r("Sys.getpid()")
        if not os.fork():
            print(bridge.run_r("Sys.getpid()") != ours)
        else:
            os.wait()
            print(bridge.run_r("Sys.getpid()") == ours)
    """)
    assert result.stdout == "[ True]\n[ True]\n", result.stderr
