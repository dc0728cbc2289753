import gc
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.processes import is_running, run_python, start_python, wait_until
from twinforest import bridge
from twinforest.bridge import install
from twinforest.bridge.session import session_for
from twinforest.core.cache import cache_folder

CACHE = {"TWINFOREST_CACHE_DIR": str(cache_folder())}


def test_the_pinned_versions_run():
    assert bridge.versions().items() >= {"R": "4.5.3", "grf": "2.6.1", "dbarts": "0.9-33", "FNN": "1.1.4.1"}.items()


def test_what_r_prints_arrives_on_pythons_streams(capsys):
    bridge.run_r("print(1:2); cat(text); message('careful')", text="größe\n")
    assert capsys.readouterr() == ("[1] 1 2\ngröße\n", "careful\n")


def test_the_users_workspace_cannot_break_the_worker():
    bridge.run_r("for (f in c('plain', 'lapply')) assign(f, stop, globalenv()); NULL")
    assert bridge.run_r("rm(plain, lapply, envir = globalenv()); list(1)") == [1]


def test_r_works_in_pythons_working_folder(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "note.txt").write_text(f"{name}\n")
        monkeypatch.chdir(tmp_path / name)
        assert bridge.run_r("readLines('note.txt')") == [name]
    shutil.rmtree(tmp_path / "second")
    assert bridge.run_r("file.exists('note.txt')") == [False]


@pytest.mark.parametrize("is_own", [False, True])
def test_a_projects_start_up_files_and_a_space_in_tmpdir_do_not_reach_r(tmp_path, is_own):
    project, installed = tmp_path / "my project", install.install()
    (project / "library").mkdir(parents=True)
    (project / ".Rprofile").write_text("source('renv/activate.R')\n")
    (project / ".Renviron").write_text(f"R_LIBS='{project / 'library'}'\n")
    own = {"TWINFOREST_R_HOME": str(installed / "lib" / "R"), "TWINFOREST_R_PYTHON": str(installed / "bin" / "python")}
    code = f"import os; os.chdir({str(project)!r}); from twinforest import bridge; print(bridge.run_r('.libPaths()'))"
    result = run_python(code, {"TMPDIR": str(project), **(own if is_own else {"HOME": str(project), **CACHE})})
    assert result.stdout == f"{[str(installed.resolve() / 'lib' / 'R' / 'library')]}\n", result.stderr


def test_the_pinned_r_gets_the_users_variables_but_not_those_of_another_r(tmp_path):
    code = (
        "from twinforest import bridge; print(bridge.run_r('Sys.getenv(names, names = FALSE)', names=['DATA', "
        "'R_LIBS']))"
    )
    assert run_python(code, {"DATA": "here", "R_LIBS": str(tmp_path)}).stdout == "['here', '']\n"


def test_a_worker_that_quits_does_not_blame_memory():
    with pytest.raises(bridge.RWorkerDied, match="exited with status") as raised:
        bridge.run_r("quit(status = 3)")
    assert "memory" not in str(raised.value)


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


def models_held():
    return session_for().call("evaluate", code="length(ls(environment(sys.function(1))$models))")


def test_r_frees_a_model_when_python_does(data):
    gc.collect()
    held = models_held()
    forest = bridge.RegressionForest(num_trees=50, seed=1).fit(data.X, data.y)
    assert models_held() == held + 1
    del forest
    assert models_held() == held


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
