"""Covariates with gaps, which dbarts cannot use."""

import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from tests.bart import naive
from tests.data import experiment, rmse
from twinforest import Bart, BartSampler, CausalBart, RandomEffectsBart, bridge, cross_validate_bart, validation

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = experiment(n=200, p=3)
GAPS = D.rng.random(200) < 0.25
FRAME = D.frame.assign(x2=D.frame["x2"].mask(GAPS))
SMALL = {"n_trees": 20, "n_burn": 100, "n_samples": 100, "n_chains": 2, "seed": 1}


@pytest.mark.parametrize("seed", range(3))
def test_an_effect_that_is_higher_where_a_covariate_is_missing_is_found(seed):
    data = experiment(n=1500, p=5, seed=seed)
    is_missing = data.rng.random(1500) < 0.25
    X = data.frame.assign(x2=data.frame["x2"].mask(is_missing))
    effects = CausalBart(seed=1).fit(X, data.y + 2 * data.w * is_missing, data.w).predict()
    assert effects[is_missing].mean() - effects[~is_missing].mean() == pytest.approx(2, abs=0.5)


def test_with_a_flat_likelihood_a_tree_follows_its_prior():
    """One covariate of two values with gaps has three splits, and every tree without an empty leaf is counted."""
    x = np.repeat([0, 1, np.nan], 10)
    columns = np.column_stack([x == 1, x != 0, np.isnan(x)]) * 1
    expected = Counter()
    for tree, mass in naive.all_trees((range(1),) * 3, 0.8, 0.5):
        if all(leaf.any() for leaf in naive.leaves(tree, columns)):
            expected[tuple(naive.split_counts(tree, 3))] += mass
    settings = {"n_trees": 1, "n_cuts": 1, "base": 0.8, "power": 0.5, "n_chains": 1, "n_samples": 60_000, "seed": 1}
    sampler = BartSampler(x[:, None], np.arange(30), resid_prior="fixed", sigma=1e6, keep_trees=True, **settings)
    sampler.run(100)
    trees = sampler.get_trees()
    found = Counter(map(tuple, pd.get_dummies(trees["gaps"]).groupby(trees["sample"]).sum().to_numpy()))
    distance = sum(abs(found[key] / 60_000 - expected[key] / expected.total()) for key in found | expected) / 2
    assert len(expected) == 7
    assert distance < 0.015


@pytest.mark.parametrize("like", [-2, 2, 9])
def test_gaps_can_act_as_low_values_or_high_ones_or_neither(like):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(600) < 0.2, np.nan, rng.uniform(-2, 2, 600))
    truth = np.nan_to_num(x, nan=like)
    fit = Bart(seed=1).fit(x[:, None], truth + rng.normal(size=600) / 3)
    assert rmse(fit.predict(), truth) < 0.12
    assert fit.predict([[np.nan]]) == pytest.approx(like, abs=0.15)
    assert (fit.split_counts().shape[2], list(fit.variable_importance().index)) == (1, ["x0"])


def test_a_missing_category_is_a_level_of_its_own():
    levels = pd.Series(list("abc") * 50 + [None] * 50)
    truth = levels.map({"a": 0, "b": 1, "c": 2}).fillna(-2)
    fit = Bart(seed=1).fit(pd.DataFrame({"level": levels}), truth + np.random.default_rng(1).normal(size=200) / 5)
    assert rmse(fit.predict(), truth) < 0.1


def test_dbarts_drops_the_rows_and_so_does_match_r():
    code = "dbarts::bart(X, y, ntree = 5, ndpost = 10, seed = 1, verbose = FALSE)$yhat.train"
    theirs = np.asarray(bridge.run_r(code, X=FRAME.to_numpy(), y=D.y))
    as_in_r = Bart.classic(n_trees=5, n_samples=10, seed=1, match_r=True).fit(FRAME, D.y)
    np.testing.assert_allclose(as_in_r.draws()[0], theirs, atol=1e-8)
    assert as_in_r.estimate().index.equals(FRAME.index[~GAPS])
    report = validation.compare(CausalBart(**SMALL), FRAME, D.y, D.w, X_new=D.frame[:5], sample_weight=1 + D.w)
    assert (report.departures, report.explained_by_departures) == (("missing_covariates",), True)


def test_the_sampler_is_dbarts_on_the_expanded_columns():
    x = FRAME["x2"]
    expanded = FRAME.assign(x2=x.fillna(x.min()), high=x.fillna(x.max()), is_missing=GAPS)
    theirs = bridge.Bart(**SMALL).fit(expanded, D.y)
    np.testing.assert_allclose(Bart(**SMALL).fit(FRAME, D.y).draws(), theirs.draws(), atol=1e-8)


def test_every_model_takes_gaps():
    y = D.y + 6 * GAPS
    fits = [
        RandomEffectsBart(**SMALL).fit(FRAME, y, clusters=np.arange(200) % 10).predict(FRAME),
        BartSampler(FRAME, y, test=FRAME, **SMALL).run().test.mean(axis=(0, 1)),
    ]
    for fit in fits:
        assert fit[GAPS].mean() - fit[~GAPS].mean() == pytest.approx(6, abs=0.7)
    assert cross_validate_bart(FRAME, y, n_reps=1, seed=1)["loss"].item() < 2
    for method, clusters in itertools.product(("bart", "glm"), (None, np.arange(200) % 10)):
        fit = CausalBart.bartc(**SMALL, method_trt=method, use_ranef=False).fit(FRAME, y, D.w, clusters=clusters)
        np.testing.assert_allclose(fit.predict(FRAME, clusters=clusters), fit.predict(), atol=1e-10)
        assert fit.average_treatment_effect().estimate == pytest.approx(1, abs=0.6)


def test_missingness_that_confounds_is_adjusted_for():
    data = experiment(n=1500, p=3)
    is_missing = data.rng.random(1500) < 0.3
    w = data.rng.random(1500) < np.where(is_missing, 0.8, 0.3)
    X, y = data.frame.assign(x3=data.frame["x3"].mask(is_missing)), 3 * is_missing + w + data.rng.normal(size=1500)
    assert CausalBart(**SMALL).fit(X, y, w).average_treatment_effect().estimate == pytest.approx(1, abs=0.2)


def test_a_gap_of_which_the_fit_knows_nothing_is_refused():
    fit = Bart(**SMALL).fit(FRAME, D.y)
    with pytest.raises(ValueError, match=r"in 1 row, in 'x3'\. The fit had none there"):
        fit.predict(FRAME[:2].assign(x3=[1, np.nan]))


def test_a_column_that_is_all_gaps_changes_nothing():
    with_column = Bart(**SMALL).fit(D.frame.assign(empty=np.nan), D.y)
    np.testing.assert_array_equal(with_column.draws(), Bart(**SMALL).fit(D.frame, D.y).draws())
