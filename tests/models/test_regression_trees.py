import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from fairdice.models.decision_trees import Binned, Split, count_leaves, leaf_of
from fairdice.models.regression_trees import Grower, leaf_means


@given(st.integers(0, 2**32 - 1), st.integers(2, 7), st.integers(15, 40))
def test_a_grown_tree_is_scikit_learns(seed, leaves, least_rows):
    rng = np.random.default_rng(seed)
    bins = rng.integers([[1], [2], [9], [30]], size=(4, 300))
    y = rng.normal(size=(300, 3)) + (bins[2] > 4)[:, None] * (bins[3, :, None] > [5, 15, 25])
    theirs = DecisionTreeRegressor(max_leaf_nodes=leaves, min_samples_leaf=least_rows).fit(bins.T, y)
    trees, explained = Grower(bins, least_rows).grow(y, leaves)
    assert list(map(count_leaves, trees)) == list(range(1, theirs.get_n_leaves() + 1))
    assert leaf_means(trees[-1], bins, y)[leaf_of(trees[-1], bins)] == pytest.approx(theirs.predict(bins.T))
    assert explained / explained.sum() == pytest.approx(theirs.feature_importances_)


def test_a_cut_lies_in_the_middle_of_a_gap_and_none_is_made_for_nothing():
    bins = np.array([[0, 1, 2, 8, 9]])
    assert Grower(bins).grow(np.array([[0.1], [0.1], [0.1], [0.7], [0.7]]), 4).trees == [None, Split(0, 4, None, None)]
    assert Grower(bins).grow(np.full((5, 1), 0.1), 4).trees == [None]


def test_trees_of_unequal_sizes_are_summed_as_arrays():
    x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)
    trees = [None, Split(0, 0, None, Split(1, 0, None, None)), Split(1, 0, None, None)]
    values = [np.reshape(own, (-1, 1, 1)) for own in ([100], [10, 20, 30], [1, 2])]
    assert Binned(x, np.zeros(2), 9).as_arrays(trees, values).every_head(x).ravel().tolist() == [111, 112, 121, 132]


@given(st.integers(0, 2**32 - 1))
def test_a_row_with_a_count_is_as_many_rows(seed):
    rng = np.random.default_rng(seed)
    bins, y, counts = rng.integers(6, size=(3, 80)), rng.normal(size=(80, 2)), rng.integers(1, 9, 80)
    repeated = Grower(np.repeat(bins, counts, axis=1), 40).grow(np.repeat(y, counts, axis=0), 5)
    assert Grower(bins, 40).grow(y, 5, counts).trees == repeated.trees
