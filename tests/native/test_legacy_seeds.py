"""The seeds of grf before 2.4.0, which depended on the number of threads."""

import numpy as np
import pandas as pd
import pytest

import twinforest
from tests.data import assert_close, experiment
from tests.native.twins import assert_same, average, fit_both
from tests.storage.kinds import KINDS, X
from twinforest import CausalForest, RegressionForest, RRandom, bridge, find_legacy_seed_threads, merge_forests

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = experiment(n=150, p=3)
OLD = {"num_trees": 50, "seed": 11, "legacy_seed_threads": 6}
GRF_FORESTS = [name for name in KINDS if name.endswith("Forest") and hasattr(bridge, name)]
IN_R = """
before <- options(grf.legacy.seed = TRUE)
fit <- grf::causal_forest(X, y, w, num.trees = 50, seed = 11, num.threads = 6)
options(before)
"""


def in_r(answer):
    return np.asarray(bridge.run_r(f"{IN_R}unname({answer})", X=D.X, y=D.y, w=D.w))


def effect(fit):
    found = fit.average_treatment_effect()
    return found.estimate, found.std_error


@pytest.mark.parametrize("side", [twinforest, bridge])
@pytest.mark.parametrize("num_threads", [1, 3])
def test_the_forest_is_the_one_that_rs_option_gives_whatever_our_threads(side, num_threads):
    fit = side.CausalForest(**OLD, num_threads=num_threads).fit(D.X, D.y, D.w)
    np.testing.assert_array_equal(fit.predict(), in_r("predict(fit)$predictions"))


@pytest.mark.parametrize("name", GRF_FORESTS)
def test_every_forest_equals_grf(name):
    settings, columns = KINDS[name]
    settings = settings | ({"target": "survival_probability"} if "horizon" in settings else {}) | {"match_r": True}
    fits = fit_both(name, {**settings, "legacy_seed_threads": 7}, X, *columns)
    assert assert_same(fits, lambda fit: fit.predict(), 1e-9 * (name == "LocalLinearForest"))
    assert not np.allclose(fits[0].predict(), getattr(twinforest, name)(**settings).fit(X, *columns).predict())


@pytest.mark.parametrize(("seed", "threads"), [(2**32 - 3, 4), (0, 1), (5, 24), (5, 64)])
def test_seeds_near_the_end_and_more_threads_than_groups(seed, threads):
    fits = fit_both("RegressionForest", {**OLD, "seed": seed, "legacy_seed_threads": threads}, D.X, D.y)
    assert assert_same(fits, lambda fit: fit.predict())
    assert assert_same(fits, lambda fit: fit.get_forest_weights().toarray(), 1e-12)


def test_trial_forests_of_tuning_and_boosting_have_the_old_seeds():
    tuning = {"tune_parameters": ["min_node_size"], "tune_num_reps": 15, "tune_num_trees": 20}
    fits = fit_both("BoostedRegressionForest", OLD | tuning, D.X, 3 * D.X[:, 0] + D.y)
    assert assert_same(fits, lambda fit: [fit.tuning_output_.error, *fit.errors_], 1e-12)
    assert assert_same(fits, lambda fit: fit.predict())


def test_the_forests_behind_the_scores_have_the_old_seeds():
    old, size = OLD | {"match_r": True}, {"num_trees_for_weights": 60}
    doses = fit_both("CausalForest", old, D.X, D.y, D.w + D.X[:, 2] ** 2)
    assert assert_same(doses, lambda fit: fit.get_scores(**size), 1e-9)
    fits = fit_both("InstrumentalForest", old, D.X, D.y, D.w * (D.X[:, 2] > -1), D.w)
    assert assert_same(fits, average(**size), 1e-9)
    assert assert_same(fits, lambda fit: fit.best_linear_projection(D.X, **size).table, 1e-9)
    assert assert_same(fits, lambda fit: fit.rank_average_treatment_effect(D.X[:, 0], R=5, **size).table, 1e-9)


def test_the_bridge_leaves_rs_option_as_it_was_even_after_an_error():
    bridge.RegressionForest(**OLD).fit(D.X, D.y)
    with pytest.raises(bridge.RError):
        bridge.RegressionForest(**OLD | {"seed": 2**31, "tune_parameters": "all"}).fit(D.X, D.y)
    assert np.asarray(bridge.run_r('isTRUE(getOption("grf.legacy.seed"))')) == 0


@pytest.mark.parametrize("side", [twinforest, bridge])
def test_a_saved_forest_keeps_its_seeds(side, tmp_path):
    fit = side.CausalForest(**OLD).fit(D.X, D.y, D.w + D.X[:, 2] ** 2)
    fit.save(tmp_path / "model")
    copy = twinforest.load(tmp_path / "model")
    assert copy.legacy_seed_threads == 6
    assert assert_same([fit, copy], lambda each: each.get_scores(num_trees_for_weights=60))
    assert assert_same([fit, copy], lambda each: each.get_forest_weights().toarray())


def test_a_forest_that_r_saved_can_be_told_its_threads_for_its_scores(tmp_path):
    code = IN_R.replace("options(before)", "saveRDS(fit, path); scores <- grf::get_scores(fit); options(before)")
    path = str(tmp_path / "fit.rds")
    scores = np.asarray(bridge.run_r(f"{code}unname(scores)", X=D.X, y=D.y, w=D.w + D.X[:, 2] ** 2, path=path))
    assert_close(twinforest.read_rds(path, legacy_seed_threads=6).get_scores(), scores)


def test_merging_refuses_only_forests_whose_batches_share_a_seed(tmp_path):
    def merged(side, *changes):
        return merge_forests([side.RegressionForest(**OLD | change).fit(D.X, D.y) for change in changes])

    # Of 25 groups on six threads, the batches begin with the groups 0, 5, 9, 13, 17 and 21.
    for change in ({"seed": 20}, {"seed": 7}, {"legacy_seed_threads": 2}):
        with pytest.raises(ValueError, match="share trees"):
            merged(twinforest, {}, change)
    changes = {}, {"seed": 13}, {"legacy_seed_threads": None}
    merged(twinforest, *changes).save(tmp_path / "model")
    fits = [twinforest.load(tmp_path / "model"), merged(bridge, *changes)]
    assert assert_same(fits, lambda fit: fit.get_forest_weights().toarray(), 1e-12)
    with pytest.raises(ValueError, match="share trees"):
        merge_forests([fits[0], RegressionForest(**OLD | {"seed": 18}).fit(D.X, D.y)])


@pytest.mark.parametrize("wrong", [0, -1, 2.5, True, "6", 10**6])
def test_a_wrong_count_is_refused(wrong):
    with pytest.raises(ValueError, match="legacy_seed_threads must be a whole number"):
        RegressionForest(legacy_seed_threads=wrong).fit(D.X, D.y)


def search(**arguments):
    forest = arguments.pop("forest", CausalForest(num_trees=50, seed=11))
    return find_legacy_seed_threads(forest, D.X, D.y, D.w, **{"candidates": range(1, 13), **arguments})


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_count_is_found_from_predictions_or_from_a_rounded_figure():
    assert search(known=in_r("predict(fit)$predictions")) == 6
    estimate, std_error = in_r("grf::average_treatment_effect(fit)")
    assert search(known=[round(estimate, 4), round(std_error, 3)], result=effect, decimals=[4, 3]) == 6
    assert search(known=[1e9, np.nan, estimate], result=lambda fit: [1e9, 0, effect(fit)[0]]) == 6
    assert search(known=bridge.CausalForest(num_trees=50, seed=11).fit(D.X, D.y, D.w).predict()) is None


def test_known_predictions_are_matched_by_label_and_a_stream_is_left_where_it_was():
    frame, forest = D.frame.rename(index="r{}".format), RegressionForest(num_trees=50, seed=RRandom(3))
    fit = bridge.RegressionForest(num_trees=50, seed=RRandom(3), legacy_seed_threads=4).fit(frame, D.y)
    known = pd.Series(fit.predict(), frame.index).iloc[[70, 3, 41]]
    assert find_legacy_seed_threads(forest, frame, D.y, known=known, candidates=[2, 4, 8]) == 4
    assert forest.seed.runif(1) == RRandom(3).runif(1)
    with pytest.raises(ValueError, match="the labels 'stranger'"):
        find_legacy_seed_threads(forest, frame, D.y, known=known.rename({"r3": "stranger"}))


def test_the_search_says_when_no_count_fits_or_several_do_or_one_could_by_chance():
    estimate = in_r("grf::average_treatment_effect(fit)")[0]
    of_estimate = {"result": lambda fit: effect(fit)[0]}
    with pytest.raises(ValueError, match=r"No thread count among the 12 .* nearest is legacy_seed_threads=6"):
        search(known=estimate + 1e-6, **of_estimate)
    with pytest.raises(ValueError, match=r"Several values .* 6,"):
        search(known=round(estimate, 1), decimals=1, **of_estimate)
    with pytest.warns(UserWarning, match="Only legacy_seed_threads=6 fits, but .* by chance"):
        assert search(known=round(estimate, 3), decimals=3, **of_estimate) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"forest": CausalForest()}, "needs R's seed"),
        ({"forest": CausalForest}, "must be one of grf's forests"),
        ({"forest": twinforest.CausalKNN()}, "must be one of grf's forests"),
        ({"known": "about one"}, "known must be a number"),
        ({"known": [np.nan]}, "at least one finite number"),
        ({"known": [1.0, 2.0]}, r"known has the shape \(2,\), but the result has \(150,\)"),
        ({"result": "predict"}, "result must be a function"),
        ({"result": lambda fit: fit}, "The result must be a number"),
        ({"decimals": [2, 3]}, "decimals has 2 values"),
        ({"decimals": 0.01}, "decimals must be a whole number"),
        ({"candidates": 8}, "candidates must list"),
        ({"candidates": []}, "candidates must list"),
        ({"candidates": range(8)}, "from 1 to"),
    ],
)
def test_a_bad_search_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        search(**{"known": 1.0, **arguments})
