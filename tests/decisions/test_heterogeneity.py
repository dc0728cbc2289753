import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import twinforest
from tests.data import assert_close
from tests.decision_designs import analyses, trial
from tests.decisions.fits import CLUSTERS, FOREST, WEIGHTS, WITH_SCORES, N, W, X, Y, contrast_of, fitted
from twinforest import CausalForest, validation
from twinforest.core.decisions.groups import holm
from twinforest.core.decisions.heterogeneity import _autoc_weights
from twinforest.estimators.shared.refitting import cross_predict, earlier_folds, two_folds_before

pytestmark = pytest.mark.filterwarnings("ignore::twinforest.MixingWarning")


@pytest.mark.parametrize("name", [*WITH_SCORES, "dose"])
def test_every_estimator_finds_the_covariate_that_drives_the_effect(name):
    fit, contrast = fitted(name), contrast_of(name)
    assert fit.test_heterogeneity().p_value < 0.01
    ranked, by_x1, by_x3 = (fit.group_effects(by, **contrast) for by in (None, "x1", "x3"))
    assert max(ranked.joint_p_value, by_x1.joint_p_value) < 0.01 < by_x3.joint_p_value
    assert ranked.covariate_means["x1"].is_monotonic_increasing
    weights = pd.Series(WEIGHTS if name == "clustered" else np.ones(N), X.index).groupby(by_x1.groups).sum()
    average = fit.average_treatment_effect().to_frame()["estimate"].iloc[0]
    assert np.average(by_x1.estimate, weights=weights) == pytest.approx(average)


@pytest.mark.parametrize("name", ["forest", "clustered"])
def test_a_groups_effect_is_grfs_average_over_that_subset(name):
    fit = fitted(name)
    found = fit.group_effects("city")
    assert list(found.table.index) == ["Köln", "Lyon", "Oslo"]
    for city, row in found.table.iterrows():
        average = fit.average_treatment_effect(subset=X["city"] == city)
        assert_close(row[["estimate", "std_error", "n"]], [average.estimate, average.std_error, sum(X["city"] == city)])


def test_differences_and_the_joint_test_are_those_of_a_regression_with_clusters():
    fit = fitted("clustered")
    found, slopes = fit.group_effects("city"), fit.best_linear_projection(X[["city"]], vcov_type="HC0").table
    differences = found.differences.xs("Köln", level="less")
    assert_close(differences["estimate"], slopes["estimate"].iloc[1:])
    assert_close(differences["std_error"], slopes["std_error"].iloc[1:], 1e-3)
    halves = fit.group_effects(X["x3"] > 0)
    assert halves.joint_p_value == pytest.approx(halves.differences["p_value"].item(), rel=0.1)
    row = found.differences.iloc[0]
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(abs(row["estimate"] / row["std_error"]), 58), rel=0.01)


def test_holms_adjustment():
    assert_close(holm(np.array([0.04, 0.01, 0.03, 0.9])), [0.09, 0.04, 0.09, 0.9])
    assert holm(np.array([np.nan, 0.2]))[1] == 0.2


def test_the_autoc_is_grfs():
    rng = np.random.default_rng(0)
    priorities = rng.normal(size=5000).round(1)
    scores = priorities + rng.normal(size=5000)
    wanted = twinforest.rank_average_treatment_effect(scores, priorities, R=0).estimate
    assert np.mean(_autoc_weights(priorities, np.ones(5000)) * scores) == pytest.approx(wanted, rel=0.005)


@pytest.mark.parametrize("teachers", [earlier_folds, two_folds_before])
def test_no_row_is_ranked_by_a_fit_that_saw_its_cluster(teachers):
    def predictions(y):
        return cross_predict(CausalForest(**FOREST).fit(X, y, W, clusters=CLUSTERS), teachers)

    folds, effects = predictions(Y)
    assert pd.Series(folds).groupby(CLUSTERS).nunique().max() == 1
    changed = predictions(Y + 5 * W * (folds == 2)).effects
    assert np.array_equal(changed[folds == 2], effects[folds == 2])
    assert not np.array_equal(changed[folds == 3], effects[folds == 3])


def test_groups_follow_levels_quantiles_dates_and_gaps():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(N) % 100, "D")
    table = X.assign(day=days, kids=rng.choice([0, 1, 2, np.nan], N), pay=np.where(np.arange(N) < 400, 0, np.arange(N)))
    fit = CausalForest(**FOREST).fit(table, Y, W)
    assert list(fit.group_effects("kids").table.index) == [0, 1, 2, "(missing)"]
    assert list(fit.group_effects("day", num_groups=2).table.index) == [
        "2020-01-01 to 2020-02-19",
        "2020-02-20 to 2020-04-09",
    ]
    assert fit.group_effects("pay").n.to_dict() == {"0": 400, "400 to 449": 50, "450 to 599": 150}
    assert fit.group_effects(table["kids"][::-1]).table.equals(fit.group_effects("kids").table)
    assert fit.group_effects("effect", subset=X["x2"] > 0).n.sum() == sum(X["x2"] > 0)


def test_a_group_without_both_arms_gets_no_estimate():
    found = fitted("forest").group_effects(np.where((np.arange(N) < 20) & (W == 1), "treated only", X["city"]))
    assert found.estimate.isna().tolist() == [False, False, False, True]
    assert len(found.differences) == 3
    assert 0 < found.joint_p_value < 1


def test_rows_without_weight_count_for_nothing():
    fit = CausalForest(**FOREST).fit(X, Y, W, sample_weight=np.arange(N) % 3)
    assert fit.group_effects().n.sum() == 400
    assert fit.test_heterogeneity().p_value < 0.01


@pytest.mark.filterwarnings("ignore::twinforest.NoSplitWarning")
def test_a_forest_that_cannot_split_finds_nothing():
    fit = CausalForest(**FOREST, min_node_size=N).fit(X, Y, W)
    assert fit.test_heterogeneity().p_value == 1
    assert "no evidence" in repr(fit.test_heterogeneity())
    assert fit.group_effects().n.tolist() == [150] * 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted("forest").group_effects("age"), "'age' is not a column"),
        (lambda: fitted("forest").group_effects(W), "No group .* has rows of both arms"),
        (lambda: fitted("forest").group_effects(Y), "follows the outcome"),
        (lambda: fitted("binary bart").group_effects(Y > 0), "follows the outcome"),
        (lambda: fitted("forest").group_effects(fitted("forest").predict()), "own predictions"),
        (
            lambda: fitted("bcf").group_effects(pd.qcut(fitted("bcf").predict(X), 3, labels=list("bca"))),
            "own predictions",
        ),
        (lambda: fitted("forest").group_effects(["x1", "city"]), "takes one covariate"),
        (lambda: fitted("forest").group_effects(np.ones(N)), "from 2 to 200 groups"),
        (lambda: fitted("clustered").group_effects(CLUSTERS.astype(str)), "in two clusters"),
        (lambda: fitted("multi-arm").group_effects("x1"), "contrast must be one of 'high - none', 'low - none'"),
        (lambda: CausalForest(**FOREST).fit(X, Y, W, clusters=np.arange(N) % 6).test_heterogeneity(), "6 clusters"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_constant_effect_with_clusters_is_seldom_taken_for_a_varying_one():
    """benchmarks/decision_rates.py has more designs and more data sets."""
    design = validation.Design("clusters", trial, {"sizes": [10] * 40})
    method = validation.Method(functools.partial(analyses, estimator=CausalForest(num_trees=100)))
    results = validation.Study(design, {"all": method}, replications=100, seed=1).run(workers=1)
    found = results.measures.set_index(["measure", "target"])["value"]
    assert results.failures.empty
    assert found["rejection_rate"][["heterogeneity", "joint, ranked", "joint, covariate"]].mean() <= 0.07
    assert found["coverage"].min() >= 0.92
