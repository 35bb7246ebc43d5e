import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recausal.data.ids import Vocabulary, id_series
from recausal.errors import InputError

integers = st.integers(-3, 30) | st.integers(-(2**63), 2**63 - 1) | st.integers(2**63, 2**64 - 1)
id_lists = st.lists(integers.map(str) | st.text('07aA-+.é,"', min_size=1, max_size=3), min_size=1)


def reloaded(vocabulary):
    arrays, meta = vocabulary.to_arrays()
    return Vocabulary.from_arrays(arrays, json.loads(json.dumps(meta)))


@given(id_lists)
def test_ids_return_unchanged_also_after_saving(ids):
    vocabulary = reloaded(Vocabulary.of(pl.Series(ids)))
    assert len(vocabulary) == len(set(ids))
    assert vocabulary.ids(vocabulary.rows(pl.Series(ids))).to_list() == ids


@given(st.lists(integers, min_size=1))
def test_numbering_depends_on_neither_type_nor_order(ids):
    numbers, text = pl.Series(ids, dtype=pl.Int128), pl.Series([str(id) for id in ids])
    one, other = Vocabulary.of(numbers), Vocabulary.of(text.reverse())
    assert one == other
    assert one.rows(text).tolist() == other.rows(numbers).tolist()
    assert one.ids(one.rows(text)).to_list() == ids


@given(id_lists, id_lists)
def test_extending_keeps_row_numbers(old, new):
    before = Vocabulary.of(pl.Series(old))
    after = reloaded(before.extended(pl.Series(new)))
    assert after.rows(pl.Series(old)).tolist() == before.rows(pl.Series(old)).tolist()
    assert after.ids(after.rows(pl.Series(new))).to_list() == new
    assert len(after) == len({*old, *new})


def test_integers_come_first_in_numeric_order():
    vocabulary = Vocabulary.of(pl.Series(["NA", "10", "007"]), pl.Series([7, 10]))
    assert vocabulary.ids().to_list() == ["7", "10", "007", "NA"]


@pytest.mark.parametrize(
    "query",
    [
        [7, -1, 2**20],
        [7.0, 8.0, 9.0],
        [7, "007", "+7"],
        np.array(["7", "7.0", "x"]),
        np.array([7, 2**63, 1], np.uint64),
        pd.Series([7, 1, 2], dtype="category"),
        pd.Series([7, "a", "b"], dtype="category"),
        pd.Index([7, 1, 2]),
        pa.chunked_array([[7], [1, 2]]),
        pl.Series(["7", "a", "b"], dtype=pl.Categorical),
    ],
)
def test_queries_of_any_type(query):
    rows = Vocabulary.of(pl.Series([3, 7])).rows(id_series(query))
    assert (rows.tolist(), rows.dtype) == ([1, -1, -1], np.int32)


def test_a_few_ids_among_many():
    texts = Vocabulary.of(pl.Series([f"u{number:03}" for number in range(100)]))
    assert texts.rows(pl.Series(["u099", "x", " u007", "u099"])).tolist() == [99, -1, 7, 99]
    assert texts.rows(pl.Series(["x"])).tolist() == [-1]
    numbers = Vocabulary.of(pl.Series(np.arange(100) << 40))
    assert numbers.rows(pl.Series([3 << 40, 5])).tolist() == [3, -1]
    assert numbers.rows(pl.Series(["x", str(3 << 40)])).tolist() == [-1, 3]
    assert numbers.rows(pl.Series(["x"])).tolist() == [-1]


def test_one_id_and_none():
    assert id_series("u1").to_list() == ["u1"]
    assert id_series(np.int64(3)).to_list() == [3]
    assert Vocabulary.of(pl.Series([1])).rows(id_series([])).tolist() == []


def test_invisible_differences_do_not_make_another_id():
    vocabulary = Vocabulary.of(pl.Series(["cafe\u0301 noir"]))
    assert vocabulary.rows(pl.Series(["café\xa0noir ", "Café noir"])).tolist() == [0, -1]
    assert vocabulary.ids().to_list() == ["cafe\u0301 noir"]


def test_ids_take_the_query_type_where_they_fit():
    vocabulary = Vocabulary.of(pl.Series(["7", "300", "007"]))
    assert vocabulary.ids([0], pl.Int8).dtype == pl.Int8
    assert vocabulary.ids([0, 1], pl.Int8).to_list() == ["7", "300"]
    assert vocabulary.ids([2], pl.Int64).to_list() == ["007"]
    assert Vocabulary.of(pl.Series([2**60 + 1])).ids([0], pl.Float64).to_list() == [2**60 + 1]


@pytest.mark.parametrize(
    ("ids", "message"),
    [([1, None], "not an id"), ([""], "not an id"), ([1.5], "fraction"), ([1e18], "drops digits")],
)
def test_unusable_ids(ids, message):
    with pytest.raises(InputError, match=message):
        id_series(ids)


def test_a_batch_with_no_known_id_is_an_error():
    vocabulary, batch = Vocabulary.of(pl.Series([7, 8])), pl.Series(["007", "008"])
    with pytest.raises(InputError, match="2 user ids is known: one of them is '007', while a known id is 7"):
        vocabulary.require_any(batch, vocabulary.rows(batch), "user")
    vocabulary.require_any(batch[:1], vocabulary.rows(batch[:1]), "user")


@pytest.mark.parametrize(
    "arrays",
    [
        {},
        {"numbers": np.array([1, 1])},
        {"numbers": np.array([1.0])},
        {"text": np.array([97], np.uint8), "lengths": np.array([2])},
        {"text": np.array([255], np.uint8), "lengths": np.array([1])},
    ],
)
def test_damaged_arrays_are_refused(arrays):
    with pytest.raises(InputError, match="damaged"):
        Vocabulary.from_arrays(arrays, {"dtype": "String"})
