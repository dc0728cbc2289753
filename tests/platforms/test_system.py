"""What differs between operating systems: encodings, line ends, paths, open files, processes and interrupts."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from tests.platforms.cases import FORESTS, NEW_ROWS, W, X, Y
from tests.processes import is_running, run_python, start_python, wait_until
from tests.validation.estimators import Difference
from twinforest import load, read_table, validation
from twinforest.core.cache import cache_folder
from twinforest.core.export import replacing_together, write_text
from twinforest.native.jit.cache import _SOURCES_DIGEST
from twinforest.validation.studies.provenance import digest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# Windows-1252 has only the first of these names.
NAMES = ["Größe", "wiek_ż", "年齢", "δ", "доход"]
TABLE = pd.DataFrame(X, columns=NAMES).assign(y=Y, w=W, id=[f"Łódź {row}" for row in range(len(X))])
FIT = ["--outcome", "y", "--treatment", "w", "--id", "id", "--num-trees", 60, "--seed", 1]


def start_command(*arguments):
    """Its streams have the encoding that Windows gives to redirected output."""
    return subprocess.Popen(
        [sys.executable, "-m", "twinforest", *map(str, arguments)],
        env={**os.environ, "PYTHONIOENCODING": "cp1252"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def command(*arguments, status=0):
    process = start_command(*arguments)
    output, messages = process.communicate(timeout=600)
    assert process.returncode == status, messages
    assert b"\r" not in output + messages
    return output.decode("utf-8"), messages.decode("utf-8")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The data file, the folder of results, and what the command printed."""
    folder = tmp_path_factory.mktemp("fit") / "données 試験"
    folder.mkdir()
    TABLE.to_csv(folder / "próba.csv", index=False)
    printed, _ = command("fit", folder / "próba.csv", *FIT, "--out", folder / "wyniki ż")
    return folder / "próba.csv", folder / "wyniki ż", printed


def test_fit_prints_and_writes_utf8_with_line_feeds(fitted):
    _, results, printed = fitted
    written = {name: (results / name).read_bytes() for name in ("effects.csv", "summary.json", "report.html")}
    assert [name for name, contents in written.items() if b"\r" in contents] == []
    for text in (printed, written["report.html"].decode("utf-8")):
        assert [name for name in NAMES if name not in text] == []
    assert json.loads(written["summary.json"])["variable_importance"].keys() == set(NAMES)
    assert pd.read_csv(results / "effects.csv")["id"].tolist() == TABLE["id"].tolist()


def test_predict_prints_the_models_scores_with_their_labels(fitted):
    data, results, _ = fitted
    printed, _ = command("predict", results, data, "--id", "id")
    scores = pd.read_csv(io.StringIO(printed), dtype=str)
    assert scores["id"].tolist() == TABLE["id"].tolist()
    np.testing.assert_array_equal(
        list(map(float, scores["estimate"])), load(results / "model.twinforest").predict(read_table(data)[NAMES])
    )


def test_an_error_keeps_the_letters_of_a_name(fitted):
    assert "結果" in command("fit", fitted[0], "--outcome", "結果", "--treatment", "w", status=2)[1]


def test_a_reader_that_leaves_early_is_no_error(fitted):
    data, results, _ = fitted
    with start_command("predict", results, data) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("csv", lambda table, path: table.to_csv(path, index=False)),
        ("xlsx", lambda table, path: table.to_excel(path, index=False)),
        ("parquet", pd.DataFrame.to_parquet),
        ("sav", pyreadstat.write_sav),
    ],
)
def test_a_data_file_can_have_any_name_and_is_closed_after_reading(tmp_path, suffix, write):
    write(TABLE[["y", "id"]], tmp_path / f"plain.{suffix}")
    path = (tmp_path / f"plain.{suffix}").rename(tmp_path / f"試験 ż.{suffix}")
    table = read_table(path)
    path.unlink()
    assert table["id"].tolist() == TABLE["id"].tolist()


def test_a_model_can_be_saved_over_the_file_of_one_that_is_in_use(tmp_path):
    first, second = FORESTS["causal"](), FORESTS["regression"]()
    first.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    second.save(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(NEW_ROWS), first.predict(NEW_ROWS))
    np.testing.assert_array_equal(load(tmp_path / "model").predict(NEW_ROWS), second.predict(NEW_ROWS))
    assert os.listdir(tmp_path) == ["model"]


def replace_one(folder):
    write_text("new", folder / "b")


def replace_both(folder):
    with replacing_together(folder) as new:
        for name in "ab":
            write_text("new", new / name)


@pytest.mark.parametrize("replace", [replace_one, replace_both])
def test_a_file_that_is_open_is_replaced_or_else_named_and_nothing_is_lost(tmp_path, replace):
    for name in "ab":
        write_text("old", tmp_path / name)
    with open(tmp_path / "b", "rb"):
        if sys.platform == "win32":
            with pytest.raises(PermissionError, match=r"Cannot replace .*\\b\. .* open in another program"):
                replace(tmp_path)
            assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old", b"old"]
        else:
            replace(tmp_path)
            assert (tmp_path / "b").read_bytes() == b"new"


def test_a_file_can_have_the_longest_name_that_the_system_allows(tmp_path):
    write_text("text", tmp_path / ("n" * 255))
    assert os.listdir(tmp_path) == ["n" * 255]


def test_the_kernel_cache_leaves_most_of_a_windows_path_to_its_folder():
    """Windows allows 259 characters."""
    FORESTS["causal"]()
    kernels = (cache_folder() / "kernels" / _SOURCES_DIGEST).iterdir()
    assert max(len(str(path.relative_to(cache_folder()))) for path in kernels) <= 70


def test_a_store_knows_text_data_by_the_same_digest_everywhere():
    assert digest(np.array(NAMES)) == "9a3990f40cce2857"


def test_a_study_with_two_workers_is_stored_resumed_and_rewritten(tmp_path):
    def run(replications, store, **options):
        estimators = {"różnica": Difference(jitter=1.0)}
        return validation.Study("smooth", estimators, replications=replications, store=store).run(**options)

    store = tmp_path / "試験.sqlite"
    run(4, store, workers=2)
    run(6, store, workers=2)
    resumed = validation.load_study(store)
    run(6, store, workers=1, rerun=True)
    expected = validation.Baseline.of(run(6, None, workers=1))
    for results in (resumed, validation.load_study(store)):
        assert (len(results.fits), len(results.failures)) == (6, 0)
        assert expected.differences(validation.Baseline.of(results), 0) == []
    store.unlink()
    assert os.listdir(tmp_path) == []


def test_a_busy_worker_ends_with_its_killed_parent(tmp_path):
    note = tmp_path / "pid"
    parent = start_python(f"""
        import os, pathlib, time
        from twinforest.validation.studies.processes import Processes

        def work(_):
            pathlib.Path({str(note)!r}).write_text(str(os.getpid()))
            time.sleep(120)

        processes = Processes(work, 1)
        processes.submit(None)
        processes.next_finished()
        """)
    with parent:
        wait_until(lambda: note.exists() and note.read_text())
        assert is_running(int(note.read_text()))
        parent.kill()
        wait_until(lambda: not is_running(int(note.read_text())), seconds=20)


def test_an_interrupt_that_is_no_signal_ends_the_wait_for_a_worker():
    """This is how a notebook interrupts on Windows, where not even Ctrl-C wakes a thread that waits for a lock."""
    finished = run_python("""
        import _thread, contextlib, signal, threading, time
        from twinforest.validation.studies.processes import Processes

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
        with contextlib.closing(Processes(time.sleep, 1)) as processes:
            processes.submit(60)
            started = time.monotonic()
            try:
                threading.Timer(0.5, _thread.interrupt_main).start()
                processes.next_finished()
            except KeyboardInterrupt:
                print(time.monotonic() - started)
        """)
    assert float(finished.stdout) < 30
