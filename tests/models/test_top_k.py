import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recausal.models.factors import Factors, blank_vectors
from recausal.models.seen import Seen
from recausal.models.top_k import top_k


@pytest.mark.parametrize("compiled", [False, True])
@given(st.integers(0, 10_000), st.integers(1, 11), st.integers(1, 150), st.integers(1, 40), st.booleans())
def test_lists_equal_a_full_sort(compiled, seed, users, items, k, biases):
    """Small whole numbers make sums exact and ties common; long and short vectors make pruning bite."""
    rng, rank = np.random.default_rng(seed), 1 + seed % 20
    model = Factors(*blank_vectors(users, items, rank, biases), biases=biases)
    for lane, vectors in enumerate([model.users, model.items]):
        size = rng.choice([0, 1, 1, 8], (len(vectors), 1))
        vectors[:, 2 * biases : 2 * biases + rank] = size * rng.integers(-2, 3, (len(vectors), rank))
        if biases:
            vectors[:, lane] = rng.integers(-30, 30, len(vectors))
    consumed, allowed = rng.random((users, items)) < 0.3, np.flatnonzero(rng.random(items) < 0.8)
    asked = rng.permutation(users)

    lists, scores = top_k(model, asked, allowed, Seen.of(*np.nonzero(consumed), users), k, compiled=compiled)

    every = model.users @ model.items.T
    for user, listed, listed_scores in zip(asked, lists, scores, strict=True):
        expected = sorted(
            (item for item in allowed if not consumed[user, item]), key=lambda item: -every[user, item]
        )[:k]
        assert listed.tolist() == expected + [-1] * (len(listed) - len(expected))
        assert listed_scores[: len(expected)].tolist() == every[user, expected].tolist()


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6))))
def test_seen_holds_exactly_its_pairs(pairs):
    user, item = np.array(pairs, np.int32).reshape(-1, 2).T
    asked = np.indices((5, 7)).reshape(2, -1)
    assert Seen.of(user, item, 5).holds(*asked).tolist() == [(u, i) in pairs for u, i in asked.T]


PAIRS = st.sets(st.tuples(st.integers(0, 4), st.integers(0, 6)))


@given(PAIRS, PAIRS)
def test_including_pairs_equals_starting_with_them(old, new):
    def columns(pairs):
        return np.array(list(pairs), np.int32).reshape(-1, 2).T

    grown, whole = Seen.of(*columns(old), 5).including(*columns(new)), Seen.of(*columns(old | new), 5)
    assert (grown.indptr.tolist(), grown.indices.tolist()) == (whole.indptr.tolist(), whole.indices.tolist())


def test_a_short_allow_list_does_not_score_the_whole_catalogue():
    model = Factors(*blank_vectors(2000, 20_000, 2, False))
    tracemalloc.start()
    top_k(model, np.arange(2000), np.arange(3), Seen.nothing(2000), 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
