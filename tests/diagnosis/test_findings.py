import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recausal as rc
from recausal.simulate.feeds import feed


@pytest.mark.parametrize(
    ("dials", "expected"),
    [
        ({}, []),
        ({"ranking": 3}, []),
        ({"items": 20_000}, []),
        ({"popularity": 0.7}, ["popularity"]),
        ({"popularity": 1.8}, ["popularity", "overlap"]),
        ({"drift": 0.6}, ["popularity", "drift"]),
        ({"position": 0.5}, ["position"]),
        ({"duration": 0.5}, ["duration"]),
        ({"clickbait": 0.15}, ["clickbait"]),
    ],
)
def test_it_finds_what_was_planted_and_nothing_else(dials, expected):
    result = rc.diagnose(feed(**dials))
    assert list(result.findings) == expected
    for check in result.findings.values():
        assert check.plot is not None
        assert check.commands[-1].startswith("recausal train log")


@pytest.mark.parametrize("items", [100, 3000], ids=["within pairs", "within items"])
def test_examination_is_recovered_under_a_good_ranker(items):
    log = feed(4000, items, position=0.5, ranking=3)
    result = rc.diagnose(log)
    last = result["position"].estimates["examination at position 5"]
    raw = log.filter(position=5)["click"].mean() / log.filter(position=1)["click"].mean()
    assert not last.excludes(5**-0.5)
    assert raw < last.low
    assert ("same user" in result["position"].sentence) == (items == 100)
    adjusted = result.adjusted().filter(position=5)
    assert adjusted["click_adjusted"].to_list() == pytest.approx(list(adjusted["click"] / last.value))


def test_a_ranker_that_knows_each_user_is_not_position_bias():
    rng = np.random.default_rng(0)
    user, item = np.indices((500, 10)).reshape(2, -1).repeat(4, axis=1)
    liked = (user + item) % 2
    first = rng.random(len(user)) < 0.2 + 0.6 * liked
    click = rng.random(len(user)) < 0.1 + 0.6 * liked
    log = pl.DataFrame({"user": user, "item": item, "position": 2 - first, "click": click})
    assert rc.diagnose(log)["position"].status == "not found"


def test_items_that_never_move_leave_position_open():
    check = rc.diagnose(feed().with_columns(position=pl.col("item") % 5))["position"]
    assert (check.status, check.estimates) == ("cannot tell", {})
    assert "No item ever changes position" in check.sentence


def test_watch_quantiles_remove_duration_bias():
    adjusted = rc.diagnose(feed(duration=1)).adjusted()
    assert rc.diagnose(adjusted)["duration"].found
    assert rc.diagnose(adjusted, watch_time="watch_time_quantile")["duration"].status == "not found"


def test_selection_is_measured_against_the_random_sample():
    biased, even = (rc.simulate.shop(selection=each, random_rows=3000) for each in (0.7, 0))
    check = rc.diagnose(biased.log, biased.random)["selection"]
    assert check.found
    assert not check.estimates["difference"].excludes(
        biased.log["rating"].mean() - biased.truth()["rating"].mean()
    )
    assert rc.diagnose(even.log, even.random).findings == {}


def test_rating_only_the_extremes_is_selection_too():
    cells = pl.DataFrame({"user": np.arange(20_000) // 50, "item": np.arange(20_000) % 50})
    cells = cells.with_columns(rating=np.random.default_rng(0).integers(1, 6, len(cells)))
    log = cells.filter(pl.col("rating").is_in([1, 5]))
    assert "extreme" in rc.diagnose(log, cells.sample(1000, seed=0))["selection"].sentence


@pytest.mark.parametrize(
    ("factor", "words"), [(1, "are calibrated"), (0.5, "are too low"), (2, "are too high")]
)
def test_logged_probabilities_of_either_kind_are_held_to_their_level(factor, words):
    world = rc.simulate.shop(rows_per_user=10, popularity=0.3, selection=0.3)
    for log in (
        feed(popularity=0.7).with_columns(pl.col("propensity") * factor),
        world.log.with_columns(exposure=world.exposure * factor),
        world.log.with_columns(propensity=world.exposure * factor),
    ):
        check = rc.diagnose(log)["propensities"]
        assert words in check.sentence
        assert check.estimates["weight, over what it should be"].value == pytest.approx(1 / factor, rel=0.05)


def test_the_propensity_model_that_it_advises_balances_better():
    log = feed(popularity=1.2).select("user", "item", "click")
    default, advised = (rc.diagnose(log, propensity_model=m)["propensities"] for m in ("auto", "logistic"))
    assert "propensity_model=logistic" in default.commands[0]
    assert advised.estimates["BMSE"].high < default.estimates["BMSE"].low


def test_checks_that_cannot_run_name_their_option():
    result = rc.diagnose(feed().select("user", "item", "click"))
    options = {"drift": "--time", "selection": "--random", "position": "--position", "overlap": "--exposure"}
    for name, flag in (options | {"duration": "--watch-time", "clickbait": "--conversion"}).items():
        assert result[name].status == "not applicable"
        assert flag in result[name].sentence
    assert result.conclusion().startswith("No bias was found.")


def test_row_order_and_kind_of_frame_do_not_matter():
    log = feed(300, popularity=1, position=1)
    shuffled = rc.diagnose(log.sample(fraction=1, shuffle=True, seed=1).to_pandas())
    assert shuffled.to_frame()["value"].to_numpy() == pytest.approx(
        rc.diagnose(log).to_frame()["value"].to_numpy(), nan_ok=True
    )
    assert type(shuffled.adjusted()).__module__.startswith("pandas")


@pytest.mark.filterwarnings("error")
@given(
    st.integers(1, 150),
    st.sampled_from([1, 2, 6, 40, 5000]),
    st.integers(1, 30),
    st.sampled_from([0, 1, 6]),
    st.sets(st.sampled_from(["user", "timestamp", "propensity"])),
    st.sets(st.sampled_from(["timestamp", "position", "like", "duration", "watch_time"])),
)
def test_any_small_log_gets_an_answer(users, items, slots, strength, dropped, constant):
    log = feed(users, items, slots=slots, popularity=strength, position=strength, duration=strength / 6)
    log = log.with_columns(**dict.fromkeys(constant, 0)).drop(dropped)
    result = rc.diagnose(log, kind="impressions")
    checks = json.loads(result.to_json())["checks"]
    assert len(checks) == 8
    assert all(bool(each["commands"]) == (each["status"] == "found") for each in checks.values())
    assert " nan" not in str(result)


def test_real_logs(real_data):
    coat = rc.read_dataset("coat", real_data / "coat")
    assert list(rc.diagnose(coat.log, coat.random).findings) == ["popularity", "selection"]
    kuairand = rc.diagnose(real_data / "kuairand_pure" / "log_standard_4_25_to_5_08_pure.csv.gz")
    assert {"popularity", "duration"} <= kuairand.findings.keys()
    assert rc.diagnose(real_data / "ciao" / "train_data.csv")["drift"].found
    for name in ("all", "men", "women"):
        random, bandit = (real_data / "obd" / each / name / f"{name}.csv.gz" for each in ("random", "bts"))
        assert rc.diagnose(random).findings == {}
        assert {"popularity", "overlap"} <= rc.diagnose(bandit).findings.keys()
