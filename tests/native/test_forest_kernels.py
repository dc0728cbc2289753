import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.data import experiment
from tests.native import naive_forest
from tests.native.forest_cases import samples
from twinforest import CausalForest, RegressionForest
from twinforest.native.forest.splitting.numbering import SPARSEST, new_numbering, number_densely
from twinforest.native.forest.tree import RankColumn, partition
from twinforest.native.jit.sorting import BLOCK, sort_columns
from twinforest.native.random.mt64 import new_generator, next_word, seed_generator, shuffle
from twinforest.native.random.poisson import draw_poisson, poisson_with_mean


@numba.njit
def word_number(generator, seed, count):
    seed_generator(generator, seed)
    for _ in range(count - 1):
        next_word(generator)
    return next_word(generator)


@numba.njit
def shuffle_then_draw(generator, seed, items):
    seed_generator(generator, seed)
    shuffle(generator, items)
    return next_word(generator)


@numba.njit
def poisson_sample(generator, poisson, size):
    seed_generator(generator, size)
    return [draw_poisson(generator, poisson) for _ in range(size)]


@numba.njit
def sort_blocks(matrix, num_blocks):
    sort_columns(matrix, num_blocks)


@numba.njit
def partition_first(rows, count, column, missing_right, threshold):
    return partition(rows[:count], column, missing_right, threshold, np.empty_like(rows))


@numba.njit
def dense_span(numbering, ranks, size, slot, span, dense):
    return number_densely(numbering, ranks, size, slot, span, dense)


def test_the_generator_gives_the_standards_check_value():
    assert word_number(new_generator(), 5489, 10_000) == 9981545732273789042


@given(st.integers(0, 2**32 - 1), st.one_of(st.integers(0, 9), st.integers(250, 520)))
def test_the_branchless_shuffle_equals_the_plain_one_and_uses_as_many_words(seed, size):
    items, plain = np.arange(size, dtype=np.uint32), naive_forest.Generator(seed)
    following = shuffle_then_draw(new_generator(), seed, items)
    assert items.tolist() == plain.shuffled(range(size))
    assert following == plain.word()


@pytest.mark.parametrize("highest", [1, 2**32 - 1])
def test_the_network_sorts_any_number_of_blocks_and_no_other_rows(highest):
    rng = np.random.default_rng(0)
    for num_blocks in [*range(70), 127, 128, 129, 300]:
        matrix = rng.integers(highest, size=(BLOCK * (num_blocks + 1), 8), dtype=np.uint32, endpoint=True)
        expected = np.vstack([np.sort(matrix[:-BLOCK], axis=0), matrix[-BLOCK:]])
        sort_blocks(matrix, num_blocks)
        assert np.array_equal(matrix, expected)


@given(st.integers(0, 40), st.integers(0, 4), st.booleans(), st.integers(0, 1000))
def test_a_partition_keeps_the_order_and_spares_the_following_rows(count, threshold, missing_right, seed):
    rng, threshold = np.random.default_rng(seed), threshold + missing_right
    ranks, rows = rng.integers(6, size=(50, 3), dtype=np.uint32), rng.permutation(50).astype(np.uint32)
    left = [row for row in rows[:count] if missing_right <= ranks[row, 1] <= threshold]
    expected = [*left, *(row for row in rows if row not in left)]
    assert partition_first(rows, count, RankColumn(ranks, 1, 3, True), int(missing_right), threshold) == len(left)
    assert rows.tolist() == expected


@given(st.integers(1, 200), st.sampled_from([3, 63, 64, 1000, 2**20]), st.integers(0, 1000))
def test_dense_ranks_keep_order_ties_and_missing_values(size, span, seed):
    rng, numbering, dense = np.random.default_rng(seed), new_numbering(size, span), np.zeros(size + 8, np.uint32)
    ranks = rng.choice([0, span, *rng.integers(span, size=size)], (2, size + 8, 8)).astype(np.uint32)
    highest = dense_span(numbering, ranks, size, 10, span, dense)
    assert dense[:size].max() <= highest <= SPARSEST * size
    assert stats.rankdata([0, *dense[:size]]).tolist() == stats.rankdata([0, *ranks[1, :size, 2]]).tolist()
    assert not numbering.rank_sets[:, 0].any()


@pytest.mark.parametrize("mean", [1, 9, 10, 35])
def test_candidate_counts_are_poisson(mean):
    sample = np.array(poisson_sample(new_generator(), poisson_with_mean(mean), 200_000))
    counts = np.arange(3 * mean + 10)
    observed = np.searchsorted(np.sort(sample), counts, side="right") / len(sample)
    assert np.abs(observed - stats.poisson.cdf(counts, mean)).max() < 0.004


@pytest.mark.filterwarnings("ignore::twinforest.NoSplitWarning")
@given(samples(weights=False), st.integers(0, 2**32 - 1), st.sampled_from([0, 1e5, 1e9]), st.booleans())
def test_a_tree_equals_one_grown_by_trying_every_cut(sample, seed, offset, rounded):
    X, X_new = sample.X[:, :9], sample.X_new[:, :9]
    y = sample.signal + sample.rng.normal(size=sample.n)
    y = (y.round() if rounded else y) + offset
    tree = RegressionForest(num_trees=1, ci_group_size=1, seed=seed, match_r=True).fit(X, y)
    assert tree.predict(X_new).tolist() == naive_forest.predict_with_tree(X.tolist(), y.tolist(), seed, X_new)


def test_the_thread_count_changes_nothing():
    data = experiment(n=3000)
    one, three = (CausalForest(num_trees=200, seed=1, num_threads=t).fit(data.X, data.y, data.w) for t in (1, 3))
    assert one.estimate().equals(three.estimate())
    assert one.oob_errors().equals(three.oob_errors())


def test_a_points_result_does_not_depend_on_its_batch(data):
    forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    points = data.rng.normal(size=(3000, 4))
    assert forest.estimate(points).iloc[-1].tolist() == forest.estimate(points[-1]).iloc[0].tolist()
