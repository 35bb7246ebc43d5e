import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recausal.data.log import read_log
from recausal.data.splits import held_rows, split
from recausal.data.tables import read_table
from recausal.errors import InputError

pairs = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))).map(lambda rows: [*rows, (0, 0), (0, 1)])
ways = st.sampled_from(["random", "user"])


def table(rows):
    return pl.DataFrame(rows, schema=["user", "item"], orient="row")


@given(pairs, ways, st.floats(0.01, 0.99), st.integers(0, 9))
def test_no_row_is_lost_and_no_pair_is_on_both_sides(rows, by, share, seed):
    rated = table(rows).with_row_index("rating", 2)
    train, test = split(rated, test=share, by=by, seed=seed)
    assert pl.concat([train, test]).sort("rating").equals(rated)
    assert min(len(train), len(test)) > 0
    assert train.join(test, on=["user", "item"]).is_empty()
    assert by == "random" or set(test["user"]) <= set(train["user"])


@given(pairs, ways)
def test_a_split_depends_on_neither_row_order_nor_id_type(rows, by):
    _, one = split(table(rows), by=by)
    _, other = split(table(rows[::-1]).cast(pl.String), by=by)
    assert sorted(one.rows()) == sorted(other.cast(pl.Int64).rows())


def hold_out(frame, share, by="random", seed=0):
    """Its log, and a mask of the log's rows."""
    log = read_log(frame)
    return log, held_rows(read_table(frame), log, share, by, seed)[log.source_row]


@given(st.lists(st.integers(0, 5)), st.floats(0.01, 0.99))
def test_a_time_split_never_divides_an_instant(times, share):
    times = [*times, 2, 3]
    log, held = hold_out(
        pl.DataFrame({"user": 1, "item": range(len(times)), "time": times}), share, by="time"
    )
    assert log.time[~held].max() < log.time[held].min()


def test_shares_are_met():
    rows = [(user, item) for user in range(60) for item in range(10)]
    frame = table(rows).with_columns(time=1_700_000_001 + pl.int_range(600))
    log, held = hold_out(frame, 0.2)
    assert held.sum() == 120
    assert (held != hold_out(frame, 0.2, seed=1)[1]).any()
    assert set(np.bincount(log.user[hold_out(frame, 0.2, by="user")[1]])) == {2}
    assert log.time[hold_out(frame, 0.2, by="time")[1]].tolist() == list(range(1_700_000_481, 1_700_000_601))


def test_a_pandas_frame_keeps_its_index_and_types():
    frame = pd.DataFrame({"user": [1, "b", 3], "item": pd.Categorical("x" * n for n in (1, 2, 3))})
    frame = frame.assign(click=[0, 1, 0]).set_axis([10, 20, 30])
    pd.testing.assert_frame_equal(pd.concat(split(frame, kind="events")).sort_index(), frame)


def test_the_parts_of_a_headerless_file_get_names(tmp_path):
    (tmp_path / "u.data").write_text("007\t1\t5\t881250949\n7\t1\t3\t881250950\n")
    train, _ = split(tmp_path / "u.data", by="time")
    assert train.to_dicts() == [{"user": "007", "item": "1", "outcome": "5", "time": "881250949"}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": 20}, "between 0 and 1"),
        ({"by": "users"}, "Did you mean 'user'"),
        ({"by": "time"}, "no recognised time"),
        ({"by": "time", "time": "day"}, "the same time"),
        ({"by": "user"}, "no user has two"),
        ({"seed": -1}, "seed"),
    ],
)
def test_impossible_splits(options, message):
    with pytest.raises(InputError, match=message):
        split(table([(1, 1), (2, 1)]).with_columns(day=5), **options)
