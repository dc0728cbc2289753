import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data import changed, experiment
from tests.native.naive_forest import Generator
from twinforest import DoubleSampleForest, PropensityForest, validation
from twinforest.native.forest.wager_athey.calibration import Calibration, NoisyVariances
from twinforest.native.forest.wager_athey.jackknife import out_of_bag, tree_predictions

pytestmark = pytest.mark.filterwarnings("ignore::twinforest.NoSplitWarning")


def in_bag(forest):
    """trees × rows."""
    return ~out_of_bag(forest._fit.forest.in_bag, np.arange(forest._sample.num_rows), forest.num_trees)


def first_tree(forest):
    trees = forest._fit.forest.trees
    size = trees.starts[1]
    return trees._replace(
        splits=trees.splits[:size], cuts=trees.cuts[:size], leaves=trees.leaves[: size + 1], starts=trees.starts[:2]
    )


def difference(y, w, rows):
    return y[rows][w[rows] == 1].mean() - y[rows][w[rows] == 0].mean()


def naive_tree(X, y, w, splitting, estimating, gain, value=None):
    """Nested dicts, grown by trying every cut."""
    if 0 < w[estimating].sum() < len(estimating):
        value = difference(y, w, estimating)
    best = (1e-9, None, None)
    for column in range(X.shape[1]):
        distinct = np.unique(X[splitting, column])
        for cut in (distinct[1:] + distinct[:-1]) / 2:
            left = X[splitting, column] <= cut
            if (found := gain(splitting[left], splitting[~left])) > best[0] * (1 + 1e-9):
                best = (found, column, cut)
    _, column, cut = best
    if column is None:
        return {"value": value, "rows": splitting}
    sides = [[rows[(X[rows, column] <= cut) == left] for rows in (splitting, estimating)] for left in (True, False)]
    return {
        "value": value,
        "rows": splitting,
        "test": (column, cut),
        "children": [naive_tree(X, y, w, *side, gain, value) for side in sides],
    }


def prune(node, w, price):
    own = min(w[node["rows"]].sum(), len(node["rows"]) - w[node["rows"]].sum())
    cost = sum(prune(child, w, price) for child in node["children"]) + price if "children" in node else own
    if own <= cost:
        node.pop("children", None)
    return min(own, cost)


def walk(node, point):
    while "children" in node:
        node = node["children"][int(point[node["test"][0]] > node["test"][1])]
    return node["value"]


def subsample_order(forest, num_rows):
    """The first tree's rows as drawn, by the obvious partial shuffle."""
    generator, rows = Generator(forest.seed_ << 31), list(range(num_rows))
    for place in range(forest.sample_size_):
        other = place + generator.below(num_rows - place)
        rows[place], rows[other] = rows[other], rows[place]
    return np.array(rows[: forest.sample_size_])


@settings(max_examples=settings().max_examples // 4)
@given(st.integers(0, 10**6), st.sampled_from([None, 2]), st.booleans(), st.sampled_from([1, 1, 6]))
def test_a_double_sample_tree_equals_one_grown_by_trying_every_cut(seed, per_arm, ties, p):
    data = experiment(n=200, p=6, seed=seed)
    X, y, w = data.X[:, :p].round(1 if ties else 9), data.y, data.w
    forest = DoubleSampleForest(num_trees=4, sample_size=121, min_arm_size=per_arm, seed=seed).fit(X, y, w)
    drawn = subsample_order(forest, 200)
    splitting, estimating = drawn[:60], drawn[60:]

    def gain(left, right):
        own = [np.intersect1d(side, splitting) for side in (left, right)]
        needs = [(side, 1 if per_arm else 2) for side in own] + [
            (np.intersect1d(side, estimating), per_arm or 0) for side in (left, right)
        ]
        if any(min(w[rows].sum(), len(rows) - w[rows].sum()) < fewest for rows, fewest in needs):
            return 0
        parent = np.concatenate(own)
        return (
            sum(len(side) * difference(y, w, side) ** 2 for side in own) - len(parent) * difference(y, w, parent) ** 2
        )

    expected = naive_tree(X, y, w, drawn if per_arm else splitting, estimating, gain)
    tree = first_tree(forest)
    assert (tree.splits[0, 0] >> 1, tree.cuts[0]) == pytest.approx(expected["test"])
    if p == 1:  # With more columns, rounding chooses between those that part a small node alike.
        points = data.rng.normal(size=(200, 1))
        np.testing.assert_allclose(tree_predictions(tree, points)[0], [walk(expected, point) for point in points])


@settings(max_examples=settings().max_examples // 4)
@given(st.integers(0, 10**6), st.sampled_from([None, 3]))
def test_a_propensity_tree_equals_one_grown_by_trying_every_cut(seed, per_arm):
    data = experiment(n=400, p=2, seed=seed)
    X, y, w = data.X[:, :1].round(1), data.y, 1.0 * (data.X[:, 0] + 2 * data.X[:, 1] > 0)
    forest = PropensityForest(num_trees=4, sample_size=300, min_arm_size=per_arm, seed=seed).fit(X, y, w)
    drawn = np.flatnonzero(in_bag(forest)[0])

    def gain(left, right):
        if len(left) + len(right) < 3 or any(
            min(w[side].sum(), len(side) - w[side].sum()) < (per_arm or 0) for side in (left, right)
        ):
            return 0
        return len(np.r_[left, right]) * w[np.r_[left, right]].var() - sum(
            len(side) * w[side].var() for side in (left, right)
        )

    expected = naive_tree(X, y, w, drawn, drawn, gain)
    if per_arm is None:
        prune(expected, w, 0.01 * min(w[drawn].sum(), 300 - w[drawn].sum()))
    points = np.linspace(-3, 3, 77)[:, None] + 1e-4
    np.testing.assert_allclose(
        tree_predictions(first_tree(forest), points)[0], [walk(expected, point) for point in points]
    )


@pytest.mark.parametrize("per_arm", [None, 2])
def test_outcomes_that_a_tree_must_not_see_leave_its_splits_unchanged(data, per_arm):
    def structure(kind, y):
        forest = kind(num_trees=4, sample_size=200, min_arm_size=per_arm, seed=1).fit(data.X, y, data.w)
        return first_tree(forest).splits[:, [0, 2, 3]].tolist(), first_tree(forest).cuts.tolist(), forest

    other = data.rng.normal(size=400)
    assert structure(PropensityForest, data.y)[:2] == structure(PropensityForest, other)[:2]
    *before, forest = structure(DoubleSampleForest, data.y)
    splits = np.isin(np.arange(400), subsample_order(forest, 400)[:100])
    assert list(structure(DoubleSampleForest, np.where(splits, data.y, other))[:2]) == before
    assert list(structure(DoubleSampleForest, np.where(splits, other, data.y))[:2]) != before


def direct_jackknife(by_tree, drawn):
    (num_trees, n), size = drawn.shape, drawn[0].sum()
    deviations, shares = by_tree - by_tree.mean(), drawn.mean(axis=0)
    covariances = [np.sum(drawn[:, row] * deviations) / num_trees for row in range(n)]
    return (n / (n - size)) ** 2 * (
        np.sum(np.square(covariances)) - deviations.var() / num_trees * np.sum(shares * (1 - shares))
    )


@pytest.mark.parametrize("kind", [DoubleSampleForest, PropensityForest])
def test_the_jackknife_equals_its_formula(data, kind):
    forest = kind(num_trees=333, seed=1).fit(changed(data.X, (slice(0, None, 9), 1), np.nan), data.y, data.w)
    points = changed(data.rng.normal(size=(70, 4)), (slice(5), 1), np.nan)
    by_tree = tree_predictions(forest._fit.forest.trees, points)
    np.testing.assert_allclose(forest.predict(points), by_tree.mean(axis=0))
    # The sums over trees are in single precision.
    np.testing.assert_allclose(
        forest.jackknife_variance(points), [direct_jackknife(column, in_bag(forest)) for column in by_tree.T], atol=1e-6
    )


def test_a_subgroups_interval_comes_from_each_trees_mean(data):
    forest, group = DoubleSampleForest(num_trees=8000, seed=1).fit(data.X, data.y, data.w), data.X[:, 0] > 0
    by_tree = tree_predictions(forest._fit.forest.trees, data.X[group])
    expected = direct_jackknife(by_tree.mean(axis=1), in_bag(forest)) + by_tree.mean(axis=0).var(ddof=1) / group.sum()
    average = forest.average_treatment_effect(method="jackknife", subset=group)
    assert (average.estimate, average.std_error) == pytest.approx((by_tree.mean(), np.sqrt(expected)), rel=1e-4)
    assert average.std_error < forest.estimate(data.X[group])["std_error"].mean()


def test_calibration_is_positive_removes_noise_and_caps_nothing():
    rng = np.random.default_rng(0)
    truth = rng.uniform(1, 2, 1000)
    noisy = NoisyVariances(truth + rng.normal(size=1000), 1.0)
    calibration = Calibration.fit(noisy, noisy)
    assert np.std(calibration.apply(noisy.values) - truth) < 0.45
    extremes = calibration.apply(np.array([-1e6, -3, 10 * calibration.top, 1e6]))
    assert (extremes[:2] > 0).all()
    assert extremes[2:] == pytest.approx([10 * calibration.top, 1e6])


def test_memory_stays_bounded_for_many_points(data):
    forest = PropensityForest(num_trees=2000, num_threads=2, seed=1).fit(data.X, data.y, data.w)
    points = data.rng.normal(size=(30_000, 4))
    forest.estimate(points[:1])
    tracemalloc.start()
    forest.estimate(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * len(points) / 5


@pytest.mark.parametrize("kind", [DoubleSampleForest, PropensityForest])
def test_the_properties_hold_and_threads_change_nothing(data, kind):
    assert set(validation.check_estimator(kind(num_trees=200), max_examples=3)) == {"passed"}
    one, three = (
        kind(num_trees=300, seed=1, num_threads=count).fit(data.X, data.y, data.w).estimate() for count in (1, 3)
    )
    assert one.equals(three)


def test_bad_input_is_refused(data):
    for settings_, w, message in [
        ({"sample_size": 400}, data.w, "sample_size must be a whole number from 4 to 399"),
        ({"min_arm_size": 0}, data.w, "min_arm_size must"),
        ({}, data.y, "compares two arms"),
    ]:
        with pytest.raises(ValueError, match=message):
            DoubleSampleForest(**settings_).fit(data.X, data.y, w)
