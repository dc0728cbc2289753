import os
import signal
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from tests.processes import is_running, start_python, wait_until
from tests.validation.estimators import Difference, Logged, Unreliable, logged_fits
from twinforest import CausalBart, CausalForest, bridge, validation
from twinforest.core.machine import thread_count
from twinforest.validation import Study, design
from twinforest.validation.subjects import distant_seed

SMALL = design("smooth", n=200, test_points=7, name="small")


def numbers(results):
    return results.fits.drop(columns="seconds")


def test_measures_and_their_errors_equal_the_formulas_written_out():
    study = Study(SMALL, {"forest": CausalForest(num_trees=50)}, replications=12, level=0.8)
    measures = study.run(workers=1).measures.set_index(["target", "measure"])
    replays = [study.replay("small", "forest", number) for number in range(12)]
    for target, tables, truth in (
        ("rows", [fit.estimate(data.X_test, 0.8) for fit, data in replays], replays[0][1].effects),
        (
            "average",
            [fit.average_treatment_effect(level=0.8).to_frame() for fit, _ in replays],
            replays[0][1].average_effect,
        ),
    ):
        estimate, std_error, lower, upper = np.array(tables).transpose(2, 0, 1)
        by_point = {
            "bias": estimate - truth,
            "mse": (estimate - truth) ** 2,
            "coverage": (lower <= truth) & (truth <= upper),
            "width": upper - lower,
        }
        expected = {name: (v.mean(), v.mean(axis=1).std(ddof=1) / np.sqrt(12)) for name, v in by_point.items()}
        if target == "average":
            rate = expected["coverage"][0]
            expected["coverage"] = rate, np.sqrt(rate * (1 - rate) / 12)
        else:
            biases = [np.abs(by_point["bias"][np.arange(12) != k].mean(axis=0)).mean() for k in range(13)]
            expected["mean_absolute_bias"] = biases[-1], np.sqrt(11 * np.var(biases[:-1]))
        kept = [np.arange(12) != left_out for left_out in range(13)]
        *ratios, ratio = [np.mean(std_error[rows] ** 2) / estimate[rows].var(axis=0, ddof=1).mean() for rows in kept]
        expected["variance_ratio"] = ratio, np.sqrt(11 * np.var(ratios))
        for name, pair in expected.items():
            assert measures.loc[(target, name), ["value", "mcse"]].tolist() == pytest.approx(pair)


def test_results_are_the_same_for_any_number_of_workers():
    estimators = {"forest": lambda seed: CausalForest(num_trees=50, seed=seed), "bart": CausalBart.classic(n_trees=5)}
    study = Study([SMALL, "confounding"], estimators, replications=4)
    pd.testing.assert_frame_equal(numbers(study.run(workers=1)), numbers(study.run(workers=3)), check_exact=True)


def test_workers_do_not_oversubscribe_the_cores():
    class CountsThreads(Difference):
        def fit(self, X, y, w):
            raise RuntimeError(thread_count(None))

    results = Study(SMALL, {"a": CountsThreads()}, replications=max(2, thread_count(None))).run()
    assert set(results.failures["message"]) == {"RuntimeError: 1"}


def test_estimators_see_the_same_data_with_distant_seeds():
    class Overwrites(Difference):
        def fit(self, X, y, w):
            super().fit(X, y, w)
            y[:] = 0

    fits = (
        Study(SMALL, {"a": Overwrites(), "b": Difference()}, replications=5).run(workers=1).fits.set_index("estimator")
    )
    assert fits.loc["a", "rows_mse"].tolist() == fits.loc["b", "rows_mse"].tolist()
    assert fits["rows_mse"].nunique() == 5
    assert np.diff(np.sort(fits["seed"])).min() > 10**6
    for seeds in ([distant_seed(3, k) for k in range(10_000)], [distant_seed(3, 0, k) for k in range(10_000)]):
        assert np.diff(np.sort(seeds)).min() >= 75_000


def test_failed_fits_are_counted_and_can_be_replayed():
    study = Study([SMALL, "clustered"], {"flaky": Unreliable()}, replications=24)
    results = study.run(workers=1)
    fits = results.fits[results.fits["design"] == "small"]
    assert (fits["status"] == "failed").tolist() == (fits["seed"] % 4 < 2).tolist()
    assert set(results.failures["message"].str[:10]) == {"Arithmetic", "ValueError"}
    assert set(results.measures["failed"] + results.measures["replications"]) == {24}
    assert results.table()["bias"].iloc[1] == "not available"
    with pytest.raises(ArithmeticError):
        study.replay("small", "flaky", fits["replication"][fits["seed"] % 4 == 0].iloc[0])


def test_a_users_design_may_score_its_training_rows():
    def mine(rng, n):
        X, w = rng.normal(size=(n, 2)), rng.integers(2, size=n)
        return {"X": X, "y": X[:, 0] * w + rng.normal(size=n), "w": w, "effects": X[:, 0]}

    results = Study(validation.Design("mine", mine, {"n": 300}), {"f": CausalForest(num_trees=80)}, replications=4).run(
        workers=1
    )
    rows = results.measures[results.measures["target"] == "rows"].set_index("measure")["value"]
    assert rows["mse"] < 0.5
    assert "variance_ratio" not in rows


def test_a_users_r_function_runs_in_a_study():
    code = """function(X, y, w, X_new) {
      fit <- t.test(y[w == 1], y[w == 0])
      effect <- -diff(fit$estimate)
      list(estimate = rep(effect, nrow(X_new)), std_error = rep(fit$stderr, nrow(X_new)),
           average = effect, average_std_error = fit$stderr)
    }"""
    estimators = {"r": bridge.RFunction(code), "python": Difference(), "broken": bridge.RFunction("function(...) 1")}
    results = Study([SMALL, validation.design("clustered", name="clustered")], estimators, replications=3).run(
        workers=1
    )
    fits = results.fits.set_index(["design", "estimator"]).sort_index()
    np.testing.assert_allclose(*(fits.loc[[("small", name)]].filter(regex="rows|average") for name in ("r", "python")))
    assert "must return a list" in fits.loc[[("small", "broken")]]["message"].iloc[0]
    assert set(fits.loc[[("clustered", "r")]]["status"]) == {"not available"}


def test_a_killed_study_resumes_and_loses_nothing(tmp_path):
    log, store = tmp_path / "log", tmp_path / "study.sqlite"
    process = start_python(
        f"""
        from tests.validation.estimators import Logged
        from twinforest.validation import Study
        Study("smooth", {{"a": Logged({str(log)!r})}}, replications=80, store={str(store)!r}).run(workers=2)
        """,
        cwd=Path(__file__).parents[2],
        stdout=None,
        stderr=None,
    )
    wait_until(lambda: len(logged_fits(log)) > 25)
    process.kill()
    process.wait()
    wait_until(lambda: not any(is_running(pid) for pid, _ in logged_fits(log)), seconds=20)
    stored, before = set(validation.load_study(store).fits["seed"]), len(logged_fits(log))
    assert 5 < len(stored) < 80

    resumed = Study("smooth", {"a": Logged(log)}, replications=80, store=store).run(workers=1)
    again = [seed for _, seed in logged_fits(log)[before:]]
    assert set(again[:3]) < stored  # These are the replays.
    assert sorted([*stored, *again[3:]]) == sorted(resumed.fits["seed"])
    unbroken = Study("smooth", {"a": Difference(jitter=1.0)}, replications=80).run(workers=1)
    pd.testing.assert_frame_equal(numbers(resumed), numbers(unbroken), check_exact=True)


def test_a_dask_cluster_survives_a_killed_worker(tmp_path):
    log = tmp_path / "log"

    def kill_one():
        wait_until(lambda: len(logged_fits(log)) > 10)
        os.kill(logged_fits(log)[-1][0], signal.SIGKILL)

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        killer = threading.Thread(target=kill_one)
        killer.start()
        results = Study(SMALL, {"a": Logged(log)}, replications=100).run(client=client)
        killer.join()
    expected = Study(SMALL, {"a": Difference(jitter=1.0)}, replications=100).run(workers=1)
    pd.testing.assert_frame_equal(numbers(results), numbers(expected), check_exact=True)
    assert os.getpid() not in {pid for pid, _ in logged_fits(log)}


def test_the_page_needs_no_other_file_and_keeps_text_as_text(tmp_path):
    results = Study(SMALL, {"<script>$\\x$": Unreliable(), "=b": Difference()}, replications=20).run(workers=1)
    results.to_html(tmp_path / "page.html", [results.agreement(*results.estimators)])
    page = (tmp_path / "page.html").read_text()
    assert page.count('<img src="data:image/png') == page.count("src=") == 3
    assert "<script>" not in page
    assert "&lt;b&gt;no luck" in page
    results.to_csv(tmp_path / "measures.csv")
    assert ",'=b," in (tmp_path / "measures.csv").read_text()


class HalfBroken(Difference):
    def __init__(self, broken, seed=0):
        super().__init__(seed)
        setattr(self, broken, lambda *_, **__: 1 / 0)


@pytest.mark.parametrize(("broken", "kept"), [("estimate", "average"), ("average_treatment_effect", "rows")])
def test_a_target_that_raises_leaves_the_others_results(broken, kept):
    results = Study(SMALL, {"half": HalfBroken(broken), "whole": Difference()}, replications=5).run(workers=1)
    assert set(results.measures.query("estimator == 'half'")["target"]) == {kept}
    half, whole = results.measure("mse", kept)[["value", "replications", "failed"]].to_numpy().tolist()
    assert half == whole
    assert len(results.failures) == 5
    assert "5 fits of half failed. The first, in replication 0 of small: ZeroDivisionError" in str(results)
