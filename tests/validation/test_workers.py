"""Studies and forests on workers that share a process, die, are replaced, or have another version."""

import ctypes
import os
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tests.clusters import DiesOnce, OtherVersion, is_first_time, kill_workers, local_cluster
from tests.processes import run_python, wait_until
from twinforest import CausalForest
from twinforest.validation import Design, Method, Study, design

DATA = design("smooth", n=300).generate(1)


def normal(rng, **_):
    return {"x": rng.normal(size=10), "truth": 0.0}


def mean(data, seed):
    return data["x"].mean()


def study_of(replications=12, **functions):
    return Study(normal, {name: Method(each) for name, each in functions.items()}, replications=replications)


def assert_same_fits(ours, theirs):
    pd.testing.assert_frame_equal(ours.drop(columns="seconds"), theirs.drop(columns="seconds"), check_exact=True)


def fit_forest(**arguments):
    return CausalForest(num_trees=100, seed=1).fit(DATA.X, DATA.y, DATA.w, **arguments).estimate()


def run_study(**arguments):
    return study_of(mean=mean).run(**arguments).estimates


@pytest.fixture(scope="module")
def threaded():
    with local_cluster(threads=2) as client:
        yield client


@pytest.fixture(params=["processes", "dask"])
def elsewhere(request):
    if request.param == "processes":
        return {"workers": 2}
    client = request.getfixturevalue("threaded")
    client.wait_for_workers(1)
    return {"client": client}


def test_fits_in_a_threaded_worker_keep_their_own_warnings_and_random_numbers(threaded):
    def noisy(data, seed):
        np.random.seed(seed)  # noqa: NPY002
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            time.sleep(seed % 17 / 1000)
        time.sleep(seed % 11 / 1000)
        warnings.warn(f"from {seed}", stacklevel=1)
        time.sleep(seed % 13 / 1000)
        return np.random.normal()  # noqa: NPY002

    study = study_of(40, noisy=noisy)
    fits = study.run(client=threaded).fits
    assert (fits["message"] != "from " + fits["seed"].astype(str)).sum() == 0
    assert_same_fits(fits, study.run(workers=1).fits)


def test_fits_in_a_threaded_worker_have_one_blas_thread_and_leave_the_process_as_it_was(threaded):
    def blas_threads(*_):
        time.sleep(0.02)
        return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    def allow_two_threads():
        # The thread that sets a lasting limit keeps all others from setting one for as long as it lives.
        with ThreadPoolExecutor() as passing:
            passing.submit(threadpool_limits, 2).result()

    def state():
        return blas_threads(), repr(warnings.filters), warnings.showwarning.__module__

    run_study(client=threaded)  # Libraries add filters of their own when they are imported.
    threaded.run(allow_two_threads)
    before = threaded.run(state)
    assert [threads for threads, *_ in before.values()] == [2]
    results = study_of(40, threads=lambda data, seed: blas_threads()).run(client=threaded)
    assert set(results.estimates["estimate"]) == {1}
    assert threaded.run(state) == before


@pytest.mark.parametrize("die", [lambda: os._exit(0), lambda: ctypes.string_at(0)], ids=["exit", "segfault"])
def test_a_fit_that_kills_its_worker_fails_alone(elsewhere, die):
    expected = study_of(before=mean, deadly=mean, after=mean).run(workers=1).fits
    doomed = (expected["estimator"] == "deadly") & (expected["replication"] == 7)
    fatal_seed = expected["seed"][doomed].item()

    def deadly(data, seed):
        return die() if seed == fatal_seed else mean(data, seed)

    fits = study_of(before=mean, deadly=deadly, after=mean).run(**elsewhere).fits
    assert_same_fits(fits[~doomed], expected[~doomed])
    assert fits["status"][doomed].item() == "failed"
    assert "worker process died" in fits["message"][doomed].item()


def test_a_worker_that_dies_once_fails_no_fit(elsewhere, tmp_path):
    def unlucky(data, seed):
        return os._exit(1) if is_first_time(tmp_path / "died") else mean(data, seed)

    assert_same_fits(study_of(a=unlucky).run(**elsewhere).fits, study_of(a=mean).run(workers=1).fits)


def test_a_stored_crash_is_not_run_again_in_the_users_process(tmp_path):
    finished = run_python(
        f"""
        import os
        from twinforest.validation import Method, Study
        methods = {{"a": Method(lambda data, seed: os._exit(3))}}
        study = Study(lambda rng: {{"truth": 0}}, methods, replications=1, store={str(tmp_path / "s.sqlite")!r})
        print(len(study.run(workers=2).failures), len(study.run().failures))
        """
    )
    assert finished.stdout == "1 1\n", finished.stderr


class Traveller:
    """Data that notes in a file each time that it is pickled or unpickled."""

    def __init__(self, log, values):
        self.log, self.values = log, values

    def __getstate__(self):
        with self.log.open("a") as log:
            log.write("sent\n")
        return vars(self)

    def __setstate__(self, state):
        vars(self).update(state)
        with self.log.open("a") as log:
            log.write("received\n")


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_designs_data_is_sent_once(elsewhere, tmp_path):
    def resampled(rng, population):
        return {"x": rng.choice(population.values, 10), "truth": 0.0}

    population = Traveller(tmp_path / "log", np.random.default_rng(0).normal(size=2_500_000))
    study = Study(Design("large", resampled, {"population": population}), {"mean": Method(mean)}, replications=30)
    fits = study.run(**elsewhere).fits
    journeys = population.log.read_text().split()
    assert journeys.count("sent") == 1
    assert journeys.count("received") <= 2
    assert_same_fits(fits, study.run(workers=1).fits)


def test_code_that_a_worker_cannot_load_is_an_error_and_no_crash(elsewhere):
    class Unloadable:
        def __reduce__(self):
            return int, ("no number",)

    with pytest.raises(ValueError, match="no number"):
        Study(Design("d", normal, {"extra": Unloadable()}), {"mean": Method(mean)}).run(**elsewhere)


def test_a_forest_outlives_all_its_workers(tmp_path):
    with local_cluster() as client:
        client.register_plugin(DiesOnce(tmp_path / "died"))
        found = fit_forest(client=client)
    assert (tmp_path / "died").exists()
    assert found.equals(fit_forest())


def test_a_local_cluster_waits_for_its_dead_workers_during_a_study(tmp_path):
    def unlucky(data, seed):
        return os._exit(1) if is_first_time(tmp_path / "died") else mean(data, seed)

    impatient = {"distributed.deploy.lost-worker-timeout": "300ms"}
    with ThreadPoolExecutor() as aside, dask.config.set(impatient), local_cluster() as client:
        running = aside.submit(study_of(a=unlucky).run, client=client)
        wait_until(running.done)
        assert dask.config.get("distributed.deploy.lost-worker-timeout") == "300ms"
    assert_same_fits(running.result().fits, study_of(a=mean).run(workers=1).fits)


@pytest.mark.parametrize("replace", [kill_workers, lambda client: client.restart()], ids=["killed", "restarted"])
def test_a_study_outlives_all_its_workers(replace, tmp_path):
    def held_up(data, seed):
        (tmp_path / "begun").touch()
        wait_until((tmp_path / "replaced").exists)
        return mean(data, seed)

    def upset():
        wait_until((tmp_path / "begun").exists)
        replace(client)
        (tmp_path / "replaced").touch()

    with local_cluster(workers=2) as client:
        upsetter = threading.Thread(target=upset)
        upsetter.start()
        fits = study_of(a=held_up).run(client=client).fits
        upsetter.join()
    assert_same_fits(fits, study_of(a=mean).run(workers=1).fits)


@pytest.mark.parametrize("run", [fit_forest, run_study])
@pytest.mark.parametrize("joins_later", [False, True])
def test_a_worker_with_another_version_is_refused(run, joins_later, tmp_path):
    with local_cluster() as client:
        client.register_plugin(OtherVersion(spared=client.run(os.getpid).values() if joins_later else ()))
        if joins_later:
            client.register_plugin(DiesOnce(tmp_path / "died"))
        with pytest.raises(ValueError, match=r"A Dask worker has twinforest 0\.0\.7, but this process has twinforest"):
            run(client=client)
