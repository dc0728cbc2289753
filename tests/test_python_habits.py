import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import twinforest
from tests.processes import run_python
from tests.storage.kinds import KINDS, X, fitted
from twinforest import CausalBart, CausalForest, plots

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "Repeated rows, unlike weights, change the sampling.",
    "check_supervised_y_2d": "A column vector for y is accepted without a warning.",
    "check_estimators_empty_data_messages": "Empty data is refused in other words.",
    "check_fit1d": "One dimension is accepted, as one column.",
    "check_fit2d_predict1d": "One dimension is accepted, as one row.",
    "check_fit2d_1sample": "One row is refused as a constant outcome, in other words.",
}
REGRESSORS = [
    twinforest.RegressionForest(num_trees=60, seed=1),
    twinforest.LocalLinearForest(num_trees=60, seed=1),
    twinforest.BoostedRegressionForest(num_trees=60, seed=1),
    twinforest.MultiRegressionForest(num_trees=60, seed=1),
    twinforest.Bart(n_trees=10, n_burn=20, n_samples=20, n_chains=1, seed=1),
]


@parametrize_with_checks(REGRESSORS, expected_failed_checks=lambda _: EXCEPTIONS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", KINDS)
def test_a_clone_has_the_settings_and_not_the_fit(name):
    fit = fitted(name)
    assert clone(fit).get_params() == fit.get_params()
    assert "Not fitted" in clone(fit)._repr_html_()
    assert "90 rows, 3 covariates" in fit._repr_mimebundle_()["text/html"]
    assert "Estimates for the training rows" in str(fit.summary())


def test_pipelines_and_grid_search(data):
    pipeline = make_pipeline(StandardScaler(), twinforest.RegressionForest(num_trees=50, seed=1))
    search = GridSearchCV(pipeline, {"regressionforest__min_node_size": [200, 5]}, cv=2).fit(data.frame, data.y)
    assert search.best_params_ == {"regressionforest__min_node_size": 5}
    causal = make_pipeline(StandardScaler(), CausalForest(num_trees=50, seed=1)).fit(
        data.X, data.y, causalforest__w=data.w
    )
    assert np.corrcoef(causal.predict(data.X), data.effects)[0, 1] > 0.8


def test_a_summary_gives_the_results_and_keeps_text_as_text(data):
    forest = CausalForest(num_trees=50, seed=1).fit(data.frame.rename(columns={"x1": "<i>x"}), data.y, data.w + 1)
    text, page = str(forest.summary()), forest.summary()._repr_html_()
    for part in (f"{forest.average_treatment_effect().estimate:.4g}", "<i>x", "treatment_coding", "w = 2.0"):
        assert part in text
    assert "<i>" not in page


def test_each_plot_draws_the_fits_numbers(data):
    frame = data.frame.rename(columns={"x1": r"$\nonsense$"}).assign(city=data.rng.choice(list("abc"), 400))
    forest = CausalForest(num_trees=100, seed=1).fit(frame, data.y, data.w)
    bart = CausalBart(n_trees=10, n_burn=10, n_samples=30, propensity=False, seed=1).fit(frame, data.y, data.w)
    rate, tree = forest.rank_average_treatment_effect(data.frame[["x1", "x2"]], R=10), forest.get_tree(0)
    figure = Figure()
    axes = iter(figure.subplots(3, 3).ravel())

    values, estimates = plots.effects(forest, 0, ax=next(axes)).lines[0].get_data()
    assert np.corrcoef(values, estimates)[0, 1] > 0.9
    assert [label.get_text() for label in plots.effects(bart, "city", ax=next(axes)).get_xticklabels()] == [
        "a",
        "b",
        "c",
    ]
    assert sum(bar.get_height() for bar in plots.effect_histogram(bart, ax=next(axes)).patches) == 400
    assert [bars.datavalues.sum() for bars in plots.overlap(forest, ax=next(axes)).containers] == [
        400 - data.w.sum(),
        data.w.sum(),
    ]
    assert plots.importance(forest, ax=next(axes)).patches[-1].get_width() == forest.variable_importance().max()
    np.testing.assert_array_equal(plots.toc(rate, ax=next(axes)).lines[1].get_ydata(), rate.toc["estimate"][10:20])
    assert len(plots.tree(tree, max_depth=12, ax=next(axes)).texts) == len(tree.nodes)
    np.testing.assert_array_equal([line.get_ydata() for line in plots.traces(bart, ax=next(axes)).lines], bart.sigma_)
    figure.draw_without_rendering()
    with pytest.raises(ValueError, match="needs a fit with propensities"):
        plots.overlap(twinforest.CausalKNN().fit(data.X, data.y, data.w))


@pytest.mark.parametrize("name", ["CausalForest", "CausalBart", "bridge.CausalForest"])
def test_a_subclass_with_a_constructor_of_its_own_fits_as_its_parent(name):
    expected = fitted(name)

    class Preset(type(expected)):
        def __init__(self, label="mine"):
            super().__init__(**expected.get_params())
            self.label = label

    np.testing.assert_array_equal(Preset().fit(X, *KINDS[type(expected).__name__][1]).predict(), expected.predict())


def test_the_estimators_load_when_python_drops_docstrings():
    result = run_python("import twinforest as t; print(t.CausalForest(), t.bridge.Bart())", {"PYTHONOPTIMIZE": "2"})
    assert result.stdout == "CausalForest() Bart()\n", result.stderr
