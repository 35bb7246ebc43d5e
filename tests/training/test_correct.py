"""`train(correct=...)`: the hold-out for each bias, the knob's curve, and what is refused."""

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import recausal as rc
from recausal.cli.app import app
from recausal.data.log import read_log
from recausal.training.evidence import Evidence
from recausal.training.folds import CHECK, divide
from recausal.training.goals import goal_of
from recausal.training.validation import _lowest

EVENTS = rc.simulate.hype(400, 200, quality=1.5).log.drop("time")
FEED = rc.simulate.feed(100, 30)
FOUR = pl.DataFrame(
    {
        "user": [0, 1, 2, 3],
        "item": [0, 0, 0, 1],
        "click": [1, 1, 0, 1],
        "like": [1, 0, 1, 1],
        "duration": [9, 9, 9, 9],
        "confounder": list("aabb"),
    }
)


@pytest.mark.parametrize(
    ("problem", "target", "outcome", "weight"),
    [
        ("nothing", "outcome", [1, 1, 0, 1], [1, 1, 1, 1]),
        ("popularity", "order", [1, 1, 0, 1], [0.5, 0.5, 0.5, 1]),
        ("clickbait", "order", [1, 0, 0, 1], [1, 1, 1, 1]),
        ("duration", "order", [0.625, 0.625, 0.125, 0.625], [1, 1, 1, 1]),
        ("confounder", "outcome", [0.75, 0.75, 0.25, 1.25], [1, 1, 1, 1]),
    ],
)
def test_each_hold_out_by_hand(problem, target, outcome, weight):
    log = read_log(FOUR, extras=["conversion", "duration", "confounder"])
    evidence = Evidence(log, None, None, None, 0)
    held = goal_of(target, evidence, models_position=False, problem=problem).corrected(
        evidence, np.arange(4), None
    )
    assert (held.outcome.tolist(), held.weight.tolist()) == (outcome, weight)


def test_the_knob_is_chosen_in_validation_and_its_curve_is_reported():
    model = rc.train(EVENTS, correct="Popularity", trials=4)
    tuning = model.record.tuning
    assert {each.method for each in tuning.candidates} == {"wmf", "pd", "pd on ease"}
    assert model.method == "pd"
    assert model.knob == model.settings["discount"] > 0
    assert tuning.knob.long_tail == sorted(tuning.knob.long_tail)
    as_logged = [each.value for each in tuning.knob.accuracy["held-out rows as logged"]]
    assert as_logged[0] > 1.5 * as_logged[-1]
    assert "Accuracy against long-tail exposure" in model.to_html()
    assert rc.train(EVENTS, correct="popularity", trials=2, discount=0.55).settings["discount"] == 0.55


def test_correcting_nothing_tries_the_plain_models_on_rows_as_logged():
    tuning = rc.train(EVENTS, correct="nothing", trials=2).record.tuning
    assert {each.method for each in tuning.candidates} == {"wmf", "popular", "ease"}
    assert [each.data for each in tuning.comparisons] == ["held-out rows as logged"]


def test_the_command_line_turns_the_knob(tmp_path):
    EVENTS.write_csv(log := tmp_path / "log.csv")
    path = str(tmp_path / "model")
    words = ["train", str(log), "--correct", "popularity", "--trials", "3", "--out", path]
    assert "The serving knob" in CliRunner().invoke(app, words).stdout
    printed = CliRunner().invoke(app, ["recommend", path, "--for", "3", "--knob", "0.05"]).stdout
    expected = rc.load(path).turned(0.05).recommend("3")
    assert pl.read_csv(printed.encode())["score"].to_list() == pytest.approx(expected["score"].to_list())


def test_an_empty_watch_time_is_no_watching():
    gaps = FEED.with_columns(watch_time=pl.when(pl.col("click") == 1).then("watch_time"))
    first, second = (rc.train(log, method="d2q", tune=False) for log in (gaps, gaps.fill_null(0)))
    assert first.recommend().equals(second.recommend())


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (EVENTS, {"correct": "populrity"}, "Did you mean 'popularity'"),
        (FEED, {"correct": "click"}, "is the outcome"),
        (FEED, {"correct": "timestamp"}, "is the time"),
        (FEED.with_columns(shop=1), {"correct": "shop"}, "same on every row"),
        (FEED.with_columns(tags=[1, 2]), {"correct": "tags"}, "holds lists"),
        (FEED.with_columns(watch_time=0), {"correct": "duration"}, "never above 0"),
        (FEED.with_columns(duration=0), {"correct": "duration"}, "no item's length"),
        (EVENTS, {"correct": 3}, "or a column's name"),
        (EVENTS, {"correct": "position"}, "Correcting position needs"),
        (EVENTS, {"correct": "clickbait"}, "--conversion"),
        (EVENTS, {"correct": "duration"}, "--watch-time"),
        (FEED.drop("duration"), {"correct": "duration"}, "--duration"),
        (FEED, {"correct": "duration", "watch_time": "watch_time", "outcome": "click"}, "is the outcome"),
        (FEED, {"watch_time": "watch_time"}, "only with"),
        (FEED, {"correct": "popularity", "method": "dr"}, "does not give"),
        (FEED, {"correct": "position", "method": "dr"}, "does not correct position"),
        (FEED, {"method": "dcr"}, "--correct"),
        (FEED, {"correct": "clickbait", "random": rc.simulate.feed(100, 30, seed=1)}, "of no use"),
    ],
)
def test_what_cannot_be_corrected_is_refused(log, options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.train(log, **options)


def test_untuned_a_correction_is_still_made():
    assert (
        rc.train(FEED.with_columns(device=pl.col("user") % 2), correct="device", tune=False).method == "dcr"
    )
    assert rc.train(FEED, correct="position", tune=False).method == "pbm"


def test_a_number_that_is_mostly_zero_still_has_bands():
    discount = np.append(np.zeros(900), np.arange(1, 101))
    log = read_log(
        pl.DataFrame({"user": range(1000), "item": 0, "confounder": discount}), extras=["confounder"]
    )
    assert np.bincount(log.extra["confounder"]).tolist() == [900, *[10] * 10]


def test_a_few_long_periods_are_held_out_whole():
    division = divide(Evidence(log := read_log(rc.simulate.hype(50).log), None, None, None, 0))
    periods = np.unique(log.time)
    assert set(log.time[division.part == CHECK]) == {periods[-1]}
    assert set(log.time[division.training_set(0).kept]) == set(periods[:-2])


def test_a_history_does_not_undo_a_duration_model():
    log = rc.simulate.watched().log
    model = rc.train(log, correct="duration", tune=False)
    assert model.recommend(history=log).equals(model.recommend())


def test_an_update_keeps_a_clickbait_correction_and_every_click():
    log = FEED.filter(click=1).select("user", "item", "like")
    model = rc.train(log, correct="clickbait", backbone="mf", solver="least-squares", tune=False)
    new = pl.DataFrame({"user": log["user"].unique().sort(), "item": 3, "like": 0})
    updated = rc.update(model, new)
    assert 3 not in updated.recommend(k=30)["item"]
    np.testing.assert_array_equal(*(each._state.solution.knob.log_gate for each in (model, updated)))
    with pytest.raises(rc.InputError, match="effect of the confounder"):
        rc.update(rc.train(FEED.with_columns(device=pl.col("user") % 2), correct="device", tune=False), FEED)


def test_a_knob_is_refined_between_its_values():
    assert _lowest(lambda value: abs(value - 0.74), (0, 0.5, 1, 2)) == 0.75
    assert _lowest(lambda value: value, [0.123456]) == 0.123456


def test_the_checks_clicks_cannot_sway_the_correction_of_popularity():
    log = EVENTS.sort("user", "item").with_columns(click=pl.col("user") % 5 > 0)
    checked = divide(Evidence(read_log(log), None, None, None, 0)).part == CHECK
    flipped = log.with_columns(click=np.where(checked, log["item"] < 20, log["click"]))
    first, second = (rc.train(each, correct="popularity", trials=2).record.tuning for each in (log, flipped))
    assert first.candidates == second.candidates


def test_selection_names_the_default_hold_out_for_any_method():
    shop = rc.simulate.shop(users=100, items=40, rows_per_user=10, random_rows=150)
    named, unnamed = (rc.train(shop.log, shop.random, correct=each, trials=2) for each in ("selection", None))
    assert named.record == unnamed.record
    options = {"method": "pd", "solver": "least-squares", "correct": "selection", "trials": 2}
    tuning = rc.train(shop.log, shop.random, **options).record.tuning
    assert tuning.metric == "rank correlation"
    assert "rows of the random sample" in tuning.validation
    assert "propensities" in tuning.validation
    assert rc.train(EVENTS, **options).record.tuning.metric == "discounted recall@20"


def test_popularity_is_not_judged_on_a_late_period():
    log = rc.simulate.hype(150, hype=1.5).log
    timed, untimed = (rc.train(each, correct="popularity", trials=2) for each in (log, log.drop("time")))
    assert timed.record.tuning == untimed.record.tuning
