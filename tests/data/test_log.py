import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recausal.data.ids import Vocabulary
from recausal.data.log import read_log
from recausal.data.roles import find_roles, with_defaults
from recausal.data.sorting import sort_pairs
from recausal.data.tables import read_table
from recausal.errors import InputError


def frame(**columns):
    return pl.DataFrame({"user": ["u1", "u1", "u2"], "item": ["b", "a", "a"], **columns})


def test_usual_names_in_any_case():
    log = read_log(pl.DataFrame({"UserId": [1], "Movie ID": [2], "RATING": [4], "date": [1], "time_ms": [2]}))
    assert log.roles == {"user": "UserId", "item": "Movie ID", "outcome": "RATING", "time": "time_ms"}


def test_ambiguous_roles_list_the_candidates():
    both = frame(rating=[1, 2, 3], click=[0, 1, 0])
    with pytest.raises(InputError, match="'rating', 'click'"):
        read_log(both)
    assert read_log(both, outcome="Click").kind == "impressions"
    with pytest.raises(InputError, match="both user and item"):
        read_log(both, user="user", item="user")
    with pytest.raises(InputError, match="Did you mean 'outcome'"):
        read_log(both, outcom="click")


def test_a_recognised_column_can_be_declined():
    with pytest.raises(InputError, match='position="none"'):
        read_log(frame(position=["chef", "clerk", "chef"]))
    assert read_log(frame(position=["chef", "clerk", "chef"]), position="none").position is None


def test_roles_of_a_scores_table():
    table = read_table(frame(Rank=[1, 2, 1], Score=[0.3, 0.2, 0.1]))
    assert find_roles(table, ["user", "item", "score", "rank"], {})["score"] == "Score"


@pytest.mark.parametrize(
    ("content", "roles"),
    [
        ("1::2::5::978300760\n", "user, item, outcome, time"),
        ("u1 a 2024-01-31 4\nu2 a 2024-01-30 5\n", "user, item, time, outcome"),
        ("1,2,978300760\n", "user, item, time"),
        ("u1,a\nu2,b\n", "user, item"),
    ],
)
def test_files_without_a_header(tmp_path, content, roles):
    (tmp_path / "log").write_text(content)
    log = read_log(tmp_path / "log")
    assert len(log) == content.count("\n")
    assert log.notes[0] == f"log has no header; its columns are read as {roles}."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,3,4,5\n", "more columns than"),
        ("ann,tea\nbob,jam\n", "headerless"),
        ("user,item\nu1,a\nuser,item\nu2,b\n", "line 3.*repeats the header"),
        ("user,item,rating\nu1,a,4\nu1,b,inf\n", "line 3, column 'rating'"),
        ("user,item,rating\nu1,a,4\n,b,3\n", "line 3, column 'user'"),
    ],
)
def test_bad_logs(tmp_path, content, message):
    (tmp_path / "log").write_text(content)
    with pytest.raises(InputError, match=message):
        read_log(tmp_path / "log")


@pytest.mark.parametrize(
    ("columns", "kind"),
    [
        ({}, "events"),
        ({"rating": [5, 1, 2]}, "ratings"),
        ({"click": ["no", "yes", "no"]}, "impressions"),
        ({"click": [1, 1, 1]}, "events"),
        ({"play_count": [3, 1, 12]}, "events"),
    ],
)
def test_kinds(columns, kind):
    log = read_log(frame(**columns))
    assert log.kind == kind
    assert (log.outcome is None) == (kind == "events")


def test_an_unassigned_flag_needs_a_kind():
    flagged = frame(opened=[0, 1, 0])
    with pytest.raises(InputError, match="only 0 and 1 in 'opened'"):
        read_log(flagged)
    assert len(read_log(flagged, kind="events")) == 3
    assert read_log(flagged, kind="impressions").outcome.tolist() == [1, 0, 0]
    with pytest.raises(InputError, match="ratings need an outcome"):
        read_log(frame(), kind="ratings")


def test_zeros_never_become_events():
    log = read_log(frame(click=[0, 1, 0]), kind="events")
    assert (log.source_row.tolist(), len(log.users), len(log.items)) == ([1], 1, 1)
    assert read_log(frame(quantity=[3, 2, 0])).count.tolist() == [2, 3]


def test_the_latest_rating_counts():
    twice = pl.DataFrame({"user": [1, 1], "item": [2, 2], "rating": [5, 1]})
    log = read_log(twice)
    assert log.outcome.tolist() == [1]
    assert log.notes[-1] == "Rows that repeat a user and item: 1. The last rating in the table counts."
    assert read_log(twice.with_columns(time=pl.Series([9, 8]))).outcome.tolist() == [5]


@pytest.mark.parametrize("role", ["exposure", "propensity"])
@pytest.mark.parametrize("bad", [0, np.nan, -0.1, 1.7])
def test_bad_probabilities_name_their_rows(role, bad):
    with pytest.raises(InputError, match=f"index 0, column '{role}'.*also at index 2"):
        read_log(frame(**{role: [float(bad), 1.0, float(bad)]}))


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3, st.integers(0, 1)), min_size=1))
def test_rows_are_sorted_and_traceable(rows):
    table = pl.DataFrame(rows, schema=["user", "item", "time", "click"], orient="row")
    log = read_log(table, kind="impressions")
    read = zip(log.users.ids(log.user), log.items.ids(log.item), log.time, log.outcome, strict=True)
    assert list(read) == sorted(rows) == table[log.source_row].rows()


def test_keys_too_wide_to_pack_sort_alike():
    big = 2**31 - 1
    user, item, order = sort_pairs(np.array([big, 0, 0, 0], np.int32), np.array([0, big, 1, 1], np.int32))
    assert (user.tolist(), item.tolist(), order.tolist()) == ([0, 0, 0, big], [1, 1, big, 0], [2, 3, 1, 0])


def test_take_and_reindex():
    log = read_log(frame(rating=[1, 2, 3]))
    assert log.take(np.array([True, False, True])).outcome.tolist() == [2, 3]
    assert len(log.take(np.array([], int))) == 0
    moved = log.reindexed(Vocabulary.of(pl.Series(["u2"])).extended(log.users.ids()), log.items)
    assert (moved.user.tolist(), moved.outcome.tolist()) == ([0, 1, 1], [3, 2, 1])


def test_real_logs(real_data):
    log = read_log(real_data / "kuairand_pure" / "log_standard_4_25_to_5_08_pure.csv.gz")
    assert log.roles == {"user": "user_id", "item": "video_id", "outcome": "is_click", "time": "time_ms"}
    assert (len(log), len(log.users), len(log.items), log.outcome.sum()) == (228_329, 25_156, 6_361, 100_900)
    assert len(read_log(real_data / "kuairec" / "random.txt")) == 117_113
    bandit = read_table(real_data / "obd" / "bts" / "men" / "men.csv.gz")
    assert find_roles(bandit, ["propensity"], {}, required=()) == {"propensity": "propensity_score"}


def test_an_earlier_tables_names_are_defaults():
    table = read_table(pl.DataFrame({"Shopper": [1], "item": [2]})[:0], allow_empty=True)
    given = with_defaults(table, {"user": None, "item": None}, {"user": "shopper", "item": "coat"})
    assert find_roles(table, ["user", "item"], given) == {"user": "Shopper", "item": "item"}


def test_ids_exported_as_floats_are_pointed_out():
    log = read_log(pl.DataFrame({"user": ["7.0"], "item": ["a"]}))
    assert log.notes[-1] == "The user ids are text like '7.0', which is not the id 7."
