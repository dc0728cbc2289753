import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from tests.data import changed, experiment
from twinforest import CausalForest, RegressionForest, bridge

D = experiment()
ONES, HALVES = np.ones(400), np.full(400, 0.5)


@pytest.fixture(params=[CausalForest, bridge.CausalForest], ids=["native", "bridge"], scope="module")
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def forest(kind):
    return kind(num_trees=60, seed=1).fit(D.frame.assign(city=["a", "b"] * 200), D.y, D.w)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["y", "w", "sample_weight", "clusters", "y_hat", "w_hat"])
def test_missing_and_infinite_values_are_named_and_counted(kind, name, bad):
    arguments = {"y": D.y, "w": D.w, "sample_weight": ONES, "clusters": np.arange(400), "y_hat": D.y, "w_hat": HALVES}
    arguments[name] = changed(arguments[name], [3, 8], bad)
    with pytest.raises(ValueError, match=f"^{name} is missing or infinite in 2 rows.*position 3.*Remove"):
        kind().fit(D.X, **arguments)


BAD_DATA = {
    "y has 399 values, but X has 400 rows": {"y": D.y[1:]},
    "w_hat has 2 values": {"w_hat": [0.5, 0.5]},
    "y must hold one value per row": {"y": D.X},
    "index of y differs from that of X in 400 rows": {"X": D.frame, "y": pd.Series(D.y)[::-1]},
    "index of clusters differs from that of w": {"w": pd.Series(D.w), "clusters": pd.Series(ONES, range(1, 401))},
    "duplicate column names: 'a'": {"X": D.frame.set_axis(["a", "b", "a", "c"], axis=1)},
    "duplicate column names: 'g.b'": {"X": D.frame.assign(**{"g": ["a", "b"] * 200, "g.b": 1})},
    "'id' looks like an identifier": {"X": D.frame.assign(id=[f"p{i}" for i in range(400)])},
    "'age' holds numbers, but also 'refused' in 2 rows": {
        "X": D.frame.assign(age=["refused"] * 2 + ["31", "45"] * 199)
    },
    "'pay' holds numbers written like '1,200'": {"X": D.frame.assign(pay=["1,200", "2,400"] * 200)},
    "'day' holds values such as": {"X": D.frame.assign(day=pd.Timedelta(days=1))},
    "Complex data": {"X": D.X + 1j},
    "X is empty": {"X": D.X[:, :0]},
    "one or two dimensions": {"X": D.X[:, :, None]},
    "y must hold real numbers, but has 'high' in 1 row": {"y": ["high", *D.y[1:]]},
    "y is constant": {"y": ONES},
    "w is constant": {"w": ONES},
    "w is 1.0 in only 1 row": {"w": changed(0 * ONES, 5, 1)},
    "w is 1.0 in only 0 rows of positive weight": {"sample_weight": 1 - D.w},
    "Say which is the treated arm": {"w": np.where(D.w, "drug", "placebo")},
    "'Drug' is not a value of w": {"w": np.where(D.w, "drug", "placebo"), "treated": "Drug"},
    "w has 4 different values": {"w": list("abcd") * 100, "treated": "a"},
    "sample_weight is negative in 1 row": {"sample_weight": changed(ONES, 0, -1)},
    "sample_weight is zero in all 400 rows": {"sample_weight": 0 * ONES},
    "Too few clusters: with 1 cluster": {"clusters": ONES},
    r"w_hat is outside \[0, 1\] in 400 rows": {"w_hat": 1.5},
}


@pytest.mark.parametrize(("message", "changes"), BAD_DATA.items(), ids=list(BAD_DATA))
def test_bad_data_is_refused(kind, message, changes):
    with pytest.raises(ValueError, match=message):
        kind().fit(**{"X": D.X, "y": D.y, "w": D.w, **changes})


@pytest.mark.parametrize(
    "setting",
    [
        {"num_trees": 0}, {"num_trees": 2.5}, {"num_trees": "9"}, {"sample_fraction": 0}, {"sample_fraction": 0.6},
        {"mtry": 0}, {"min_node_size": -1}, {"honesty": "no"}, {"honesty_fraction": 1}, {"alpha": 0.7},
        {"alpha": np.nan}, {"imbalance_penalty": -1}, {"ci_group_size": 0}, {"num_threads": 0}, {"seed": -1},
        {"seed": 2**32}, {"stabilize_splits": None}, {"sample_fraction": 0.001},
    ],
    ids=str,
)  # fmt: skip
def test_a_setting_out_of_range_is_quoted(kind, setting):
    ((name, value),) = setting.items()
    with pytest.raises(ValueError, match=f"{name}.*{value}"):
        kind(**setting).fit(D.X, D.y, D.w)


def test_unknown_names_are_refused(kind, forest):
    with pytest.raises(TypeError, match="n_estimators"):
        kind(n_estimators=5)
    with pytest.raises(ValueError, match="n_estimators"):
        kind().set_params(n_estimators=5)
    with pytest.raises(TypeError, match="new_data"):
        forest.predict(new_data=D.X)


def test_too_few_rows_or_none_out_of_bag_are_refused(kind):
    with pytest.raises(ValueError, match="Too few rows"):
        RegressionForest().fit(D.X[:3], D.y[:3])
    with pytest.raises(ValueError, match="leaves none of the 400 rows out of bag"):
        kind(sample_fraction=1, ci_group_size=1).fit(D.X, D.y, D.w)


def test_weights_and_equalised_clusters_exclude_each_other(kind):
    with pytest.raises(ValueError, match="sample_weight cannot be combined"):
        kind(equalize_cluster_weights=True).fit(D.X, D.y, D.w, sample_weight=ONES, clusters=np.arange(400) // 4)


def test_a_forest_too_large_for_memory_says_what_it_needs(kind):
    with pytest.raises(ValueError, match=r"needs about [\d,.]+ GB of memory, but this machine has"):
        kind(num_trees=2_000_000_000).fit(D.X, D.y, D.w)


def test_new_rows_must_have_the_columns_and_levels_of_the_fit(forest):
    table = D.frame.assign(city="a")
    with pytest.raises(ValueError, match="missing 1 column of the fit: 'x2'"):
        forest.predict(table.drop(columns="x2"))
    with pytest.raises(ValueError, match=r"'city' has levels that the fit never saw in 200 rows: 'z'"):
        forest.predict(table.assign(city=["a", "z"] * 200))
    with pytest.raises(ValueError, match="'x1' held numbers"):
        forest.predict(table.assign(x1="tall"))
    with pytest.raises(ValueError, match="X has 4 features, but twinforest is expecting 5"):
        forest.predict(D.X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset": []}, "subset is empty"),
        ({"subset": np.zeros(400, bool)}, "subset is empty"),
        ({"subset": [1, 2, 2]}, "subset repeats 1 row"),
        ({"subset": [0, 400, -1, 2.5]}, "3 values out of range"),
        ({"subset": [True, False]}, "subset has 2 values"),
        ({"subset": [1, np.nan]}, "subset is missing"),
        ({"subset": [7]}, "needs at least two"),
        ({"subset": D.w == 1}, "0 control rows"),
        ({"subset": pd.Series(D.y > 0, range(1, 401))}, "index of subset differs"),
        ({"target_sample": "everyone"}, "target_sample must be one of"),
        ({"method": "aipw"}, "method must be one of"),
        ({"debiasing_weights": [1, 2]}, "debiasing_weights has 2 values"),
        ({"level": 95}, "level must be"),
    ],
)
def test_a_bad_request_for_an_average_is_refused(forest, options, message):
    with pytest.raises(ValueError, match=message):
        forest.average_treatment_effect(**options)


def test_methods_that_do_not_fit_the_design_are_refused(kind):
    with pytest.raises(ValueError, match="needs a binary treatment"):
        kind(num_trees=60, seed=1).fit(D.X, D.y, D.X[:, 2] + D.w).average_treatment_effect("treated")
    with pytest.raises(ValueError, match="does not support clusters or sample weights"):
        kind(num_trees=60, seed=1).fit(D.X, D.y, D.w, sample_weight=ONES).average_treatment_effect(method="TMLE")
    with pytest.raises(ValueError, match="ci_group_size=2"):
        kind(num_trees=60, seed=1, ci_group_size=1).fit(D.X, D.y, D.w).estimate()


def test_rows_never_out_of_bag_ask_for_more_trees():
    forest = CausalForest(num_trees=4, seed=1).fit(D.X, D.y, D.w)
    for ask in (forest.predict, forest.estimate, forest.oob_errors, forest.get_scores, forest.average_treatment_effect):
        with pytest.raises(ValueError, match=r"no out-of-bag .* for \d+ rows.*more trees"):
            ask()
    assert np.isfinite(forest.predict(D.X)).all()


def test_certain_propensities_point_to_overlap(kind):
    forest = kind(num_trees=60, seed=1).fit(D.X, D.y, D.w, w_hat=changed(HALVES, [0, 1, 2], [0, 1, 1]))
    with pytest.raises(ValueError, match=r'0 or 1 in 3 rows.*target_sample="overlap"'):
        forest.average_treatment_effect()
    assert forest.average_treatment_effect("overlap").estimate == pytest.approx(1, abs=0.3)


def test_an_unfitted_forest_says_so(kind):
    with pytest.raises(NotFittedError):
        kind().predict(D.X)


def test_a_refused_refit_leaves_the_last_fit_whole(forest):
    before = forest.estimate()
    with pytest.raises(ValueError, match="y is constant"):
        forest.fit(D.X[:100], ONES[:100], D.w[:100])
    assert forest.estimate().equals(before)
