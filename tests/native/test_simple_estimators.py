"""k-NN and Robinson's estimator."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from tests.data import assert_close, changed, experiment
from tests.native.twins import fit_both
from twinforest import CausalKNN, PartiallyLinear, RegressionForest, bridge, validation
from twinforest.validation.published.robinson import robinson_data


@pytest.mark.parametrize("p", [2, 9, 40])
@pytest.mark.parametrize("k", [2, 10, 100])
def test_knn_equals_fnn(p, k):
    data = experiment(n=600, p=p)
    ours, theirs = fit_both("CausalKNN", {"k": k}, data.X, data.y, data.w)
    for points in (None, data.rng.normal(size=(50, p))):
        assert_close(ours.estimate(points), theirs.estimate(points), 1e-12)


@pytest.mark.parametrize("padding", [0, 20])
def test_rows_tied_for_the_last_place_share_its_weight(padding):
    X = np.pad(np.array([[0.3, 0.1, 0.5, 0.5, 9, 0.3, 0.3, 9]]).T, ((0, 0), (0, padding)))
    y, w = np.array([6, 3, 6, 9, 100, 1, 1, 100]), np.array([1, 1, 1, 1, 1, 0, 0, 0])
    for order in (np.arange(8), np.arange(8)[::-1]):
        assert CausalKNN(k=2).fit(X[order], y[order], w[order]).predict(X[:1]) == pytest.approx(
            (6 + (3 + 6 + 9) / 3) / 2 - 1
        )


@pytest.mark.parametrize(("p", "k"), [(1, 5), (6, 3), (6, 40), (12, 4)])
def test_knn_with_many_ties_weighs_the_rows_as_a_search_of_them_all_does(p, k):
    rng = np.random.default_rng(p)
    X, y, w = 1.0 * rng.integers(2, size=(400, p)), rng.normal(size=400), np.arange(400) % 2
    points = np.vstack([X[:20], np.full((2, p), 0.5)])

    def moments(point, arm):
        distances = ((X[w == arm] - point) ** 2).sum(axis=1)
        inside, tied = (compare(distances, np.sort(distances)[k - 1]) for compare in (np.less, np.equal))
        weights = (inside + tied * (k - inside.sum()) / tied.sum()) / k
        mean, concentration = weights @ y[w == arm], weights @ weights
        return (2 * arm - 1) * mean, weights @ (y[w == arm] - mean) ** 2 * concentration / (1 - concentration)

    found = CausalKNN(k=k).fit(X, y, w).estimate(points)
    wanted = [np.add(moments(point, 1), moments(point, 0)) for point in points]
    np.testing.assert_allclose(np.c_[found["estimate"], found["std_error"] ** 2], wanted, atol=1e-12)


def test_knn_may_use_a_whole_arm_but_no_more(data):
    w = np.arange(400) % 2
    assert CausalKNN(k=200).fit(data.X, data.y, w).predict() == pytest.approx(data.y[1::2].mean() - data.y[::2].mean())
    with pytest.raises(ValueError, match="more than the 200 rows of the smaller arm"):
        CausalKNN(k=201).fit(data.X, data.y, w)
    with pytest.raises(ValueError, match=r"missing .* in 'x0'"):
        CausalKNN().fit(changed(data.X, (0, 0), np.nan), data.y, w)


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ({}, {}),
        ({"std_error": "classical"}, {"sample_weight": 1 + np.arange(400) % 3}),
        ({}, {"sample_weight": 1 + np.arange(400) % 3, "w_hat": 0.5}),
        ({"y_model": RegressionForest(num_trees=70, mtry=2)}, {"clusters": np.arange(400) // 8}),
        ({"y_model": LinearRegression(), "w_model": LogisticRegression()}, {}),
    ],
)
def test_the_partially_linear_model_equals_grf_and_lm(data, settings, arguments):
    report = validation.compare(PartiallyLinear(num_trees=60, seed=1, **settings), data.X, data.y, data.w, **arguments)
    assert report.agrees, report
    assert {"nuisances", "effects", "variances", "intervals", "average effect"} < set(report.table.index)


def test_zero_weights_do_not_shrink_the_slopes_standard_error(data):
    kept, known = np.arange(400) < 200, {"y_hat": 0, "w_hat": 0.5}
    ours, rs = fit_both("PartiallyLinear", {}, data.X, data.y, data.w, sample_weight=kept, **known)
    without = bridge.PartiallyLinear().fit(data.X[kept], data.y[kept], data.w[kept], **known).average_treatment_effect()
    assert ours.departures_ == ("zero_weights",)
    assert ours.average_treatment_effect().std_error == pytest.approx(without.std_error)
    assert rs.average_treatment_effect().std_error < 0.6 * without.std_error


def test_cross_fitting_never_sees_a_rows_own_cluster(data):
    clusters = np.arange(400) // 10
    noise = data.rng.normal(size=40)[clusters]

    def error(**arguments):
        fit = PartiallyLinear(y_model=DecisionTreeRegressor(), seed=1).fit(
            clusters[:, None], noise, data.w, w_hat=0.5, **arguments
        )
        return np.abs(fit.y_hat_ - noise)

    assert error().max() < 1e-9 < error(clusters=clusters).min()


def test_robinsons_example_has_the_published_precision():
    data = robinson_data(np.random.default_rng(0))
    tuned = RegressionForest(num_trees=300, tune_parameters="all", tune_num_reps=20, tune_num_trees=20)
    effect = (
        PartiallyLinear(y_model=tuned, w_model=tuned, seed=1).fit(data.X, data.y, data.w).average_treatment_effect()
    )
    assert effect.std_error == pytest.approx(0.048, abs=0.004)
    assert effect.estimate == pytest.approx(2.5, abs=0.15)


@pytest.mark.parametrize("estimator", [CausalKNN(), PartiallyLinear(num_trees=100)], ids=type)
def test_the_properties_hold(estimator):
    assert "skipped" not in set(validation.check_estimator(estimator, max_examples=3))
