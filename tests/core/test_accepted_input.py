import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

from tests.data import changed, experiment, rmse
from twinforest import CausalForest, NoSplitWarning, OverlapWarning, RegressionForest, bridge


@pytest.fixture(params=[CausalForest, bridge.CausalForest], ids=["native", "bridge"])
def fit(request):
    return lambda *columns, **arguments: request.param(num_trees=60, seed=1).fit(*columns, **arguments)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def as_polars(values):
    return pl.Series(values) if values.ndim == 1 else pl.DataFrame(values)


def as_pandas(dtype):
    return lambda values: (pd.Series if values.ndim == 1 else pd.DataFrame)(values).astype(dtype)


CONTAINERS = {
    **{dtype: lambda values, dtype=dtype: values.astype(dtype) for dtype in ("f4", "f2", "i1", "i8", ">f8", "g", "O")},
    **{f"pandas {dtype}": as_pandas(dtype) for dtype in ("float64", "Int64", "Float32", "object", "double[pyarrow]")},
    "fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=0)[::2],
    "read-only": read_only,
    "list": np.ndarray.tolist,
    "polars": as_polars,
    "column vector": lambda values: values.reshape(400, -1),
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_any_container_gives_the_numbers_of_float64(fit, data, convert):
    columns = (4 * data.X).round(), (4 * data.y).round(), data.w
    expected, found = fit(*columns), fit(*map(convert, columns))
    np.testing.assert_array_equal(found.predict(), expected.predict())
    np.testing.assert_array_equal(found.predict(convert(columns[0])), expected.predict(columns[0]))


def test_every_kind_of_missing_covariate_is_nan(fit, data):
    X = changed(data.X, (slice(0, 400, 5), 0), np.nan)
    expected = fit(X, data.y, data.w).predict()
    assert len(expected) == 400
    nullable, with_none = pd.DataFrame(X).astype("Float64"), np.where(np.isnan(X), None, X).tolist()
    masked = np.ma.array(np.nan_to_num(X), mask=np.isnan(X))
    for table in (nullable, with_none, masked, pl.DataFrame(X).fill_nan(None)):
        np.testing.assert_array_equal(fit(table, data.y, data.w).predict(), expected)


def test_text_and_categories_become_indicators_matched_by_label(fit, data):
    city, sex = data.rng.choice(["Oslo", "bern", "Riga"], 400), data.rng.choice(["f", "m"], 400)
    grade = pd.Categorical(data.rng.choice([3, 1, 2], 400), categories=[3, 2, 1, 0])
    table = data.frame.assign(city=city, sex=sex, grade=grade, same="yes")
    forest = fit(table, data.y, data.w)
    names = ["city.bern", "city.Oslo", "city.Riga", "sex.m", "grade.3", "grade.2", "grade.1"]
    assert forest.variable_importance().index.tolist() == [*data.frame, *names]
    by_hand = np.column_stack(
        [data.X, *(city == c for c in ("bern", "Oslo", "Riga")), sex == "m", *(grade == g for g in (3, 2, 1))]
    )
    np.testing.assert_array_equal(forest.predict(table), fit(by_hand, data.y, data.w).predict(by_hand))
    some = table[(city != "bern") & (sex == "m")]
    relevelled = some.assign(city=pd.Categorical(some["city"], ["Riga", "Oslo"]), grade=some["grade"].astype(float))
    np.testing.assert_array_equal(forest.predict(relevelled), forest.predict(table)[some.index])


def test_a_missing_category_is_missing_in_all_its_indicators(fit, data):
    city = data.rng.choice(["a", "b", "c", None], 400)
    by_hand = np.where(pd.isna(city)[:, None], np.nan, city[:, None] == np.array(["a", "b", "c"]))
    expected = fit(np.column_stack([data.X, by_hand]), data.y, data.w).predict()
    np.testing.assert_array_equal(fit(data.frame.assign(city=city), data.y, data.w).predict(), expected)


@pytest.mark.parametrize(
    ("recode", "arguments", "treated"),
    [
        (lambda w: w == 1, {}, True),
        (lambda w: pd.array(w == 1, dtype="boolean"), {}, True),
        (lambda w: np.where(w, "drug", "placebo"), {"treated": "drug"}, "drug"),
        (lambda w: 2 - w, {"treated": 1}, 1),
        (lambda w: pd.Categorical(np.where(w, "a", "z"), ["z", "a"], ordered=True), {}, "a"),
    ],
)
def test_a_two_valued_treatment_is_coded_and_named(fit, data, recode, arguments, treated):
    forest = fit(data.X, data.y, recode(data.w), **arguments)
    np.testing.assert_array_equal(forest.predict(), fit(data.X, data.y, data.w).predict())
    assert forest.treated_ == treated
    assert f"treated: w = {treated!r}" in str(forest.average_treatment_effect())


@pytest.mark.parametrize(
    "relabel",
    [
        lambda c: [f"school {label}" for label in c],
        lambda c: c + 2**62,
        lambda c: -c / 7,
        pd.Categorical,
        lambda c: pd.to_datetime(c, unit="D"),
    ],
)
def test_cluster_labels_may_be_of_any_type(fit, data, relabel):
    clusters = data.rng.integers(40, size=400)
    expected, found = (fit(data.X, data.y, data.w, clusters=labels) for labels in (clusters, relabel(clusters)))
    np.testing.assert_array_equal(found.predict(), expected.predict())
    assert found.average_treatment_effect().std_error == pytest.approx(expected.average_treatment_effect().std_error)


def test_columns_are_matched_by_name_and_results_keep_the_index(fit, data):
    table = data.frame.set_index(np.arange(400) * 10)
    forest = fit(table, data.y, data.w)
    shuffled = table[["x3", "x1", "x4", "x2"]].assign(note="extra")
    assert forest.estimate(shuffled).equals(forest.estimate(table))
    assert forest.estimate(shuffled[5:9]).index.tolist() == [50, 60, 70, 80]
    assert forest.estimate().index.equals(table.index)


def test_one_row_no_rows_and_one_column_can_be_predicted(fit, data):
    forest = fit(data.frame, data.y, data.w)
    for row in (data.X[0], data.X[:1], data.frame.iloc[0, ::-1], data.X[0].tolist()):
        assert forest.predict(row).tolist() == forest.predict(data.frame)[:1].tolist()
    assert forest.estimate(data.frame[:0]).shape == (0, 4)
    narrow = fit(data.X[:, 0], data.y, data.w)
    assert np.diff(narrow.predict([-1, 0, 1])).min() > 0


def test_a_constant_column_and_more_columns_than_rows_fit(fit, data):
    forest = fit(data.frame.assign(one=1), data.y, data.w)
    assert forest.variable_importance()["one"] == 0
    assert rmse(forest.predict(), data.effects) < 0.6
    wide = experiment(n=120, p=204)
    assert fit(wide.X, wide.y, wide.w).average_treatment_effect().estimate == pytest.approx(1, abs=0.7)


def test_outcomes_of_zero_weight_are_ignored(fit, data):
    weights = np.arange(400) % 2
    plain, spoiled = (fit(data.X, y, data.w, sample_weight=weights) for y in (data.y, data.y + 50 * (1 - weights)))
    np.testing.assert_array_equal(spoiled.predict(), plain.predict())


def test_changing_the_input_or_a_result_afterwards_changes_no_later_result(fit, data):
    forest = fit(data.X, data.y, data.w)
    before = forest.average_treatment_effect()
    for values in (data.X, data.y, data.w, forest.predict(), forest.y_hat_):
        values[:] = 0
    assert forest.average_treatment_effect() == before


def test_poor_overlap_warns_at_the_users_line(data):
    forest = CausalForest(num_trees=60, seed=1).fit(data.X, data.y, data.w, w_hat=changed(np.full(400, 0.5), 0, 0.01))
    with pytest.warns(OverlapWarning, match='1 row.*target_sample="treated"') as caught:
        forest.average_treatment_effect()
    assert caught[0].filename == __file__


def test_a_forest_that_cannot_split_warns(fit):
    small = experiment(n=50)
    with pytest.warns(NoSplitWarning, match="No tree could split"):
        fit(small.X, small.y, small.w)


def test_without_a_seed_a_fresh_one_is_taken_and_recorded(data):
    first, second = (RegressionForest(num_trees=50).fit(data.X, data.y) for _ in range(2))
    assert first.seed is None
    assert first.seed_ != second.seed_
    replay = clone(first).set_params(seed=first.seed_).fit(data.X, data.y)
    np.testing.assert_array_equal(replay.predict(), first.predict())


def test_a_fit_can_be_pickled(fit, data):
    forest = fit(data.frame, data.y, data.w)
    assert pickle.loads(pickle.dumps(forest)).estimate().equals(forest.estimate())


def test_a_forest_for_new_rows_only_may_use_every_row(data):
    forest = RegressionForest(num_trees=20, sample_fraction=1, ci_group_size=1, compute_oob_predictions=False, seed=1)
    assert rmse(forest.fit(data.X, data.y).predict(data.X), data.y) < data.y.std()
