from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import ndcg_score, roc_auc_score

from recausal.errors import InputError
from recausal.evaluation.metrics import Metric
from recausal.evaluation.ranking import auc_with_influence
from tests.evaluation.per_user import per_user_metrics


def one_user(score, relevant, metric):
    arrays = np.zeros(len(score), dtype=int), np.array(score, dtype=float), np.array(relevant, dtype=bool)
    return per_user_metrics(*arrays, [metric])[metric].item()


@pytest.mark.parametrize("relevant", [[1, 0, 0], [0, 1, 0], [0, 0, 1]])
def test_three_tied_items(relevant):
    assert one_user([2, 2, 2], relevant, "ndcg@3") == pytest.approx(0.7103, abs=5e-5)


def test_a_perfect_top_ten_of_twenty_relevant_items():
    score, relevant = -np.arange(30), np.arange(30) < 20
    assert one_user(score, relevant, "ndcg@10") == pytest.approx(1)
    assert one_user(score, relevant, "recall@10") == 0.5
    assert one_user(score, relevant, "precision@999999999") == 20 / 999999999


def test_an_item_without_a_score_is_a_miss_at_any_depth():
    assert one_user([1, -np.inf], [1, 1], "recall@10") == 0.5
    assert one_user([1, -np.inf], [0, 1], "uauc") == 0


def test_users_come_in_ascending_order_with_nan_where_undefined():
    user, relevant = np.array([9, -1, 4, 9, 4]), np.array([1, 0, 1, 0, 1], dtype=bool)
    found = per_user_metrics(user, np.arange(5.0), relevant, ["user_auc", "precision@1"])
    np.testing.assert_array_equal(found["user_auc"], [np.nan, np.nan, 0])
    np.testing.assert_array_equal(found["precision@1"], [np.nan, 1, 0])


def test_no_rows_give_no_users():
    assert per_user_metrics(np.array([]), np.array([]), np.array([]), ["ndcg@5"])["ndcg@5"].shape == (0,)


def test_scikit_learn_agrees_on_shuffled_rows_with_ties():
    rng = np.random.default_rng(0)
    score, relevant = rng.integers(5, size=(30, 12)), rng.random((30, 12)) < 0.3
    relevant[:, :2] = True, False
    order = rng.permutation(score.size)
    rows = order // 12, score.ravel()[order], relevant.ravel()[order]
    found = per_user_metrics(*rows, ["ndcg@5", "uauc"])
    pairs = list(zip(relevant, score, strict=True))
    assert found["ndcg@5"] == pytest.approx([ndcg_score([r], [s], k=5) for r, s in pairs])
    assert found["uauc"] == pytest.approx([roc_auc_score(r, s) for r, s in pairs])
    assert auc_with_influence(*rows)[0].value == pytest.approx(roc_auc_score(relevant.ravel(), score.ravel()))


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), max_size=4), st.integers(1, 6))
def test_ties_are_averaged_over_every_order(rows, k):
    rows = [*rows, (1, True)]
    hits = np.mean([sum(r for _, r in sorted(each, key=lambda x: -x[0])[:k]) for each in permutations(rows)])
    score, relevant = zip(*rows, strict=True)
    assert one_user(score, relevant, f"precision@{k}") == pytest.approx(hits / k)
    assert one_user(score, relevant, f"recall@{k}") == pytest.approx(hits / sum(relevant))


@pytest.mark.parametrize("users", [6, 100])
def test_the_auc_interval_covers_the_truth_when_users_differ(users):
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(users), 10)
    truth = stats.norm.cdf(1 / 2)  # a gap of 1 between scores whose difference has variance 4
    missed = []
    for _ in range(600):
        relevant = rng.random(len(user)) < rng.beta(2, 3, users)[user]
        score = relevant + rng.normal(size=users)[user] + rng.normal(size=len(user))
        missed.append(auc_with_influence(user, score, relevant)[0].excludes(truth))
    assert (0.02 if users == 100 else 0) <= np.mean(missed) <= 0.075


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ndgc@5", "Did you mean 'ndcg@5'"),
        ("ndcg", "ndcg@10"),
        ("recall@0", "1 or more"),
        ("auc@3", "cut-off"),
    ],
)
def test_a_mistyped_metric_says_how_to_write_it(name, message):
    with pytest.raises(InputError, match=message):
        Metric.parse(name)
