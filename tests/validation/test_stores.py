"""Resuming a stored study: what has changed, what is added, and what is damaged."""

import importlib
import shutil
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.validation.estimators import Difference, Unreliable
from twinforest import CausalKNN, bridge
from twinforest.validation import Design, Method, Study, assert_same, design, grid, load_study

SMALL = design("smooth", n=200, test_points=7, name="small")


def normal(rng, n=20):
    return {"x": rng.normal(size=n), "truth": {"mean": 0.0}}


MEAN = Method(lambda data, seed: data["x"].mean() + seed % 7 / 100)


def assert_same_results(ours, theirs):
    assert_same(ours.estimates, theirs.estimates, tolerance=0)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "study.sqlite"


HELPER = """
from tests.validation.estimators import Difference

class Base(Difference):
    def fit(self, X, y, w):
        super().fit(X, {factor} * y, w)  # {comment}
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_change_in_a_base_class_of_another_module_is_found_and_a_comment_is_not(workers, store, monkeypatch):
    def run(factor, comment="", **options):
        (store.parent / "study_helper.py").write_text(HELPER.format(factor=factor, comment=comment))
        shutil.rmtree(store.parent / "__pycache__", ignore_errors=True)
        sys.modules.pop("study_helper", None)
        importlib.invalidate_caches()

        class Mine(importlib.import_module("study_helper").Base):
            pass

        return Study(SMALL, {"mine": Mine, "other": Difference}, replications=6, store=store).run(
            workers=workers, **options
        )

    monkeypatch.syspath_prepend(store.parent)
    first, contents = run(1), store.read_bytes()
    assert_same(run(1, "a new comment").fits, first.fits)
    with pytest.raises(ValueError, match=r"(?s)Estimator 'mine': replication \d .* differs.*rerun=True"):
        run(5)
    assert store.read_bytes() == contents
    again = run(5, rerun=True)
    assert_same(again.estimates["estimate"][:42], 5 * first.estimates["estimate"][:42])
    assert_same(again.fits[6:], first.fits[6:])  # Even the times, so the other estimator kept its results.


def test_a_change_in_a_closure_or_a_sourced_r_file_is_found(store):
    script, factor = store.with_name("helper.R"), [1]
    estimators = {
        "closure": Method(lambda data, seed: {"average": factor[0] * data["y"].mean()}),
        "function": bridge.RFunction(
            f"source('{script}'); function(X, y, w, X_new) list(estimate = f(X_new[, 1]), std_error = X_new[, 2])"
        ),
        "method": Method(f"source('{script}'); function(data, seed) list(average = f(mean(data$y)))"),
    }
    study = Study(SMALL, estimators, replications=4, store=store)
    script.write_text("f <- function(y) y")
    assert study.run(workers=1).failures.empty
    script.write_text("f <- function(y) 5 * y")
    factor[0] = 5
    with pytest.raises(ValueError, match=r"(?s)Estimator 'closure'.*Estimator 'function'.*Estimator 'method'"):
        study.run(workers=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"level": 0.9}, "level was"),
        ({"designs": design("smooth", n=201, test_points=7, name="small")}, "Design 'small': n was 200 and is now 201"),
        ({"designs": Design("small", lambda rng: SMALL.generate(5))}, "Design 'small': it generates other data"),
        ({"designs": Design("small", lambda rng: 1 / 0)}, "Design 'small': .* ZeroDivisionError"),
        ({"estimators": {"a": Difference(bias=1.0)}}, "Estimator 'a': bias was 0.0 and is now 1.0"),
        ({"estimators": {"a": Difference(scale=2.0)}}, "in 'std_error'"),
        ({"estimators": {"a": Unreliable()}}, "Estimator 'a': .* now fails with"),
    ],
)
def test_a_changed_study_is_refused_until_it_is_rerun(store, change, message):
    settings = {"designs": SMALL, "estimators": {"a": Difference()}, "replications": 3}
    Study(**settings, store=store).run(workers=1)
    with pytest.raises(ValueError, match=message):
        Study(**settings | change, store=store).run(workers=1)
    assert len(Study(**settings | {"replications": 5}, store=store).run(workers=1).fits) == 5
    Study(**settings | change, store=store).run(workers=1, rerun=True)
    assert_same_results(load_study(store), Study(**settings | change).run(workers=1))


def test_a_setting_that_matters_in_few_replications_is_found_and_one_that_never_does_is_accepted(store):
    def run(**parameters):
        method = Method(lambda data, seed, limit, verbose: min(data["x"].max(), limit), parameters)
        return Study(normal, {"capped": method}, replications=200, store=store).run()

    assert 0 < (run(limit=3.2, verbose=False).estimates["estimate"] == 3.2).sum() < 5
    run(limit=3.2, verbose=True)
    with pytest.raises(ValueError, match=r"limit was 3\.2 and is now 3\.3"):
        run(limit=3.3, verbose=True)


def test_a_store_grows_and_nothing_else_is_run_again(store):
    calls = Counter()

    def counted(name):
        return Method(lambda data, seed: calls.update([(name, len(data["x"]))]) or MEAN.function(data, seed))

    def run(names, sizes, replications, store=store):
        calls.clear()
        return Study(
            grid(normal, n=sizes), {name: counted(name) for name in names}, replications=replications, store=store
        ).run()

    run("a", [10], 20)
    grown = run("ab", [10, 30], 25)
    assert calls == {("a", 10): 5 + 3, ("b", 10): 25, ("a", 30): 25, ("b", 30): 25}  # Three are replays.
    assert_same_results(grown, run("ab", [10, 30], 25, store=None))

    # A method keeps its seeds wherever it is listed, and one that is left out stays in the store.
    assert_same(run("b", [30], 25).estimates["estimate"].to_numpy(), grown.estimates["estimate"][-25:])
    assert calls == {("b", 30): 3}
    replayed = Study(grid(normal, n=[30]), {"b": MEAN}, store=store).replay("normal n=30", "b", 24)[0]
    assert replayed == grown.estimates["estimate"].iloc[-1]
    assert_same_results(load_study(store), grown)


def test_failures_are_run_again_once_their_cause_is_mended(store):
    key = ["typo"]
    study = Study(normal, {"a": Method(lambda data, seed: data[key[0] if seed % 2 else "x"].mean())}, store=store)
    assert len(study.run().failures) == len(study.run().failures) > 50
    key[0] = "x"
    assert study.run().failures.empty


def test_a_method_that_ignores_its_seed_resumes_only_on_trust(store):
    study = Study(normal, {"unseeded": Method(lambda data, seed: np.random.default_rng().normal())}, store=store)
    first = study.run()
    with pytest.raises(ValueError, match="ignore its seed"):
        study.run()
    assert_same_results(study.run(trust=["unseeded"]), first)
    assert not np.isin(study.run(rerun=["unseeded"]).estimates["estimate"], first.estimates["estimate"]).any()


def test_versions_are_recorded_and_named_when_results_change(store, monkeypatch):
    def run(version):
        (store.parent / "study_package.py").write_text(f"__version__ = '{version}'")
        monkeypatch.delitem(sys.modules, "study_package", raising=False)
        method = Method(lambda data, seed: float(importlib.import_module("study_package").__version__))
        return Study(normal, {"a": method}, replications=4, store=store).run(workers=2)

    monkeypatch.syspath_prepend(store.parent)
    run("1.0")
    versions = load_study(store).versions
    assert (versions["study_package"], versions["numpy"]) == ("1.0", np.__version__)
    with pytest.raises(ValueError, match=r"study_package was 1\.0 and is now 2\.25"):
        run("2.25")


def damaged_copies(contents):
    for start in range(0, len(contents), 512):
        yield contents[:start] + bytes(512) + contents[start + 512 :]
    for place in np.random.default_rng(0).integers(len(contents), size=40):
        yield contents[:place] + bytes([contents[place] ^ 4]) + contents[place + 1 :]
    yield from (contents[: len(contents) * share // 4] for share in (1, 2, 3))


@pytest.mark.filterwarnings("ignore:.*is damaged")
@pytest.mark.parametrize(
    ("points", "replications"), [(1, 150), (150, 5)], ids=["short rows", "rows longer than a page"]
)
def test_damage_is_refused_on_loading_and_repaired_on_resuming(points, replications, store):
    calls = []
    method = Method(lambda data, seed: calls.append(seed) or data["x"])
    vector = Design("vector", lambda rng: {"x": rng.normal(size=points), "truth": np.zeros(points)})
    study = Study(vector, {"a": method}, replications=replications, store=store)
    whole, refused, reruns = study.run(), 0, []
    for contents in damaged_copies(store.read_bytes()):
        store.write_bytes(contents)
        try:
            loaded = load_study(store)
        except ValueError as error:
            refused += "is damaged" in str(error)
        else:
            assert_same_results(loaded, whole)
        calls.clear()
        assert_same_results(study.run(), whole)
        assert_same_results(load_study(store), whole)
        reruns.append(len(calls))
    assert refused > len(reruns) / 2
    assert np.median(reruns) <= 3 + replications / 5


def test_a_damaged_file_is_kept_beside_the_repaired_one(store):
    study = Study(normal, {"a": MEAN}, replications=10, store=store)
    study.run()
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE fits SET seconds = 1 WHERE replication = 4")
    contents = store.read_bytes()
    with pytest.warns(UserWarning, match="it has 1 damaged result. 9 fits could be saved"):
        study.run()
    assert store.with_name("study.sqlite.damaged").read_bytes() == contents


@pytest.mark.parametrize("is_database", [False, True])
def test_a_file_that_is_no_study_is_left_alone(store, is_database):
    if is_database:
        with closing(sqlite3.connect(store)) as database:
            database.execute("CREATE TABLE study (patient, dose)")
    else:
        store.write_text("precious " * 100)
    contents = store.read_bytes()
    with pytest.raises(ValueError, match="cannot be used as a twinforest study"):
        Study(normal, {"a": MEAN}, store=store).run()
    assert [path.read_bytes() for path in store.parent.iterdir()] == [contents]


def test_a_format_1_store_is_checked_by_replay_and_keeps_its_results_when_it_grows(store):
    shutil.copy(Path(__file__).parents[1] / "storage" / "format1" / "study.sqlite", store)
    old, contents, designs = load_study(store), store.read_bytes(), design("smooth", n=60, test_points=3)
    with pytest.raises(ValueError, match="Estimator 'knn'"):
        Study(designs, {"knn": CausalKNN(k=3)}, replications=4, store=store).run(workers=1)
    assert store.read_bytes() == contents
    Study(designs, {"new": Difference(), "knn": CausalKNN()}, replications=4, store=store).run(workers=1)
    assert_same(load_study(store).fits.loc[:3, old.fits.columns], old.fits, tolerance=0)
    assert load_study(store).estimators == ["knn", "new"]
