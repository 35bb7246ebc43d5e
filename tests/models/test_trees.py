import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from recausal.models.factors import padded
from recausal.models.kernels.trees import grow
from recausal.models.trees.booster import DEPTH, Booster
from recausal.models.trees.boosting import boost
from recausal.models.trees.design import BINS, Design, Searched, edges_of
from recausal.models.trees.losses import Logistic, Squared, sigmoid


def design_of(values):
    return Design.of(values, edges_of(values.astype(np.float32)))


def test_bins_count_the_edges_below():
    values = np.random.default_rng(0).normal(size=(500, 3)).round(1).astype(np.float32)
    design = design_of(values)
    for column, edges, bins in zip(values.T, design.edges, design.bins.T, strict=True):
        assert np.array_equal(bins, edges.searchsorted(column))


def test_the_tail_of_a_mostly_zero_column_is_divided():
    bins = design_of(np.append(np.zeros(20_000), np.arange(1, 101))[:, None]).bins[:, 0]
    assert bins[20_000:].min() > bins[:20_000].max()
    assert len(set(bins)) > 50


def grown(values, labels, cut_counts, depth):
    """One tree's splits, and its predictions of two outputs."""
    rows, slopes, leaves = len(values), padded(len(values), 4), padded(2**depth, 2)
    slopes[:, :2], slopes[:, 2:4] = labels, 1
    splits, sums = np.zeros((depth, 2), np.int32), padded(2 * BINS << depth, 4).reshape(2, 2**depth, BINS, -1)
    ridge, leaf = np.full(2, 1e-9, np.float32), np.zeros(rows, np.uint8)
    batch = Searched.of(design_of(values).by_feature(np.arange(rows)), cut_counts)
    grow(tuple(batch), cut_counts, slopes, ridge, leaf, sums, splits, leaves)
    return splits, leaves[leaf, :2]


def test_a_stump_is_scikit_learns():
    rng = np.random.default_rng(1)
    values = rng.integers(10, size=(400, 3)).astype(float)
    labels = np.column_stack([values[:, 1] > 6, values[:, 2] / 30]) + rng.normal(size=(400, 2)) / 5
    _, predicted = grown(values, labels, np.full(3, 9), depth=1)
    theirs = DecisionTreeRegressor(max_depth=1).fit(values, labels)
    assert predicted == pytest.approx(theirs.predict(values), abs=1e-5)


def test_listing_rare_flags_changes_no_tree():
    rng = np.random.default_rng(5)
    values = (rng.random((3000, 9)) < [0.1, 0.5, 0.2, 0.05, 0.6, 0.1, 0.2, 0.5, 0.1]).astype(float)
    labels = values[:, [2, 8]] + values[:, [3, 4]] + rng.normal(size=(3000, 2)) / 5
    assert Searched.of(design_of(values).bins.T, np.full(9, 1)).dense == 4
    # A feature that is said to have a second cut is not taken for a flag.
    (splits, predicted), (plain_splits, plain) = (
        grown(values, labels, np.full(9, cuts), 4) for cuts in (1, 2)
    )
    assert sorted(splits[:, 0]) == [2, 3, 4, 8]
    assert np.array_equal(splits, plain_splits)
    assert predicted == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize("outputs", [1, 20])
def test_scores_equal_a_plain_walk_down_each_tree(outputs):
    rng = np.random.default_rng(2)
    design = design_of(rng.normal(size=(700, 4)))
    splits = np.stack([rng.integers(4, size=(5, DEPTH)), rng.integers(60, size=(5, DEPTH))], -1).astype(
        np.int32
    )
    parts = (
        rng.normal(size=shape).astype(np.float32) for shape in [outputs, (outputs, 4), (5, 2**DEPTH, outputs)]
    )
    booster = Booster(next(parts), next(parts), np.zeros((outputs, 0), np.float32), splits, next(parts))
    expected = booster.intercept + design.values @ booster.linear.T
    for tree, leaves in zip(splits, booster.leaves, strict=True):
        expected += leaves[(design.bins[:, tree[:, 0]] > tree[:, 1]) @ 2 ** np.arange(DEPTH)[::-1]]
    assert booster.is_sound(4, 0, outputs)
    assert not booster.is_sound(3, 0, outputs)
    assert pytest.approx(expected, abs=1e-4) == booster.scores(design, np.arange(700)).T


def test_each_output_is_fitted_as_far_as_it_can_be():
    rng = np.random.default_rng(3)
    values = rng.normal(size=(12_000, 5))
    truth = np.sin(2 * values[:, 0]) + values[:, 1] * (values[:, 2] > 0)
    labels = np.stack([1000 * (truth + rng.normal(size=12_000)), rng.normal(size=12_000)])
    design, rows, later = design_of(values), np.arange(8000), np.arange(8000, 12_000)
    signal, noise = boost(design, rows, Squared.of(labels)).scores(design, later)
    theirs = (
        HistGradientBoostingRegressor(random_state=0)
        .fit(values[rows], labels[0, rows])
        .predict(values[later])
    )
    assert np.std(signal / 1000 - truth[later]) < np.std(theirs / 1000 - truth[later])
    assert noise.std() < 0.06


def test_logistic_trees_recover_a_chance():
    rng = np.random.default_rng(4)
    values = rng.normal(size=(20_000, 3))
    chance, design, rows = np.where(values[:, 0] > 0.5, 0.2, 0.02), design_of(values), np.arange(20_000)
    found = sigmoid(boost(design, rows, Logistic((rng.random(20_000) < chance)[None])).scores(design, rows))
    assert np.abs(found[0] - chance).mean() < 0.015
