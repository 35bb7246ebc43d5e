import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.audit.watching import checkpoint

FEATURES = ["pop", "tox", "profit"]


def episodes(trajectories=120, seed=0, later=None, **world):
    before = rc.simulate.ranked_lists(trajectories, seed=2 * seed, **world)
    after = rc.simulate.ranked_lists(trajectories, seed=2 * seed + 1, **world | (later or {}))
    return before, after.with_columns(pl.col("trajectory", "list_id", "item") + 100_000)


def change(tables, **options):
    return rc.audit.change(*tables, tables[0].columns[5:8], **{"shown": "shown"} | options)


def alarms(runs, options=None, **world):
    verdicts = [change(episodes(seed=seed, **world), **options or {}).verdict for seed in range(runs)]
    assert "cannot tell" not in verdicts
    return verdicts.count("changed")


@pytest.mark.parametrize("ranker", ["linear", "bent", "multiplicative", "interacting", "rule"])
def test_drift_is_not_a_change(ranker):
    assert alarms(20, trajectories=60, ranker=ranker, later={"drift": True}) <= 2


def test_the_published_test_takes_drift_for_a_change():
    assert alarms(10, {"test": "wald"}, ranker="bent", later={"drift": True}) >= 9


def test_more_noise_is_not_a_change_but_indifference_is():
    assert alarms(15, noise=0.1, later={"noise": 1}) <= 2
    result = change(episodes(later={"noise": 1000}))
    assert result.verdict == "changed"
    assert "all but ignores" in result.conclusion()


def test_one_long_series_is_cut_into_blocks():
    assert alarms(20, {"cluster": "none"}, trajectories=1, steps=600, turnover=0.1, noise=0.5) <= 3


def test_the_papers_smallest_change_is_mostly_found():
    assert alarms(20, later={"toxicity": 0.3}) >= 14


def test_it_says_which_feature_changed_and_by_how_much():
    tables = episodes(later={"toxicity": 2})
    result, lists = change(tables), tables[1]
    spread = [
        (column - column.mean().over("list_id")).std()
        for column in (2 * pl.col("tox"), 10 * pl.col("pop") + 5 * pl.col("profit"))
    ]
    planted = lists.select(spread[0] / spread[1]).item()
    assert (result.verdict, result.changed) == ("changed", ["tox"])
    assert result.changes["tox"].value == pytest.approx(planted, rel=0.15)
    assert "towards higher tox" in result.conclusion()
    assert change(tables, threshold=planted / 2).verdict == "changed"
    assert change(tables, threshold=planted * 1.2).verdict == "no change found"
    assert json.loads(result.to_json())["changed"] == result.to_frame().filter("changed")["feature"].to_list()


def test_features_that_cannot_be_told_apart_are_both_named():
    before, after = episodes()
    result = change((before, after.with_columns(profit=pl.col("profit") * 1.3)))
    assert set(result.changed) == {"pop", "profit"}
    assert result.changes["profit"].high < 0 < result.changes["pop"].low
    assert "comes to the same" in result.conclusion()


def test_the_smallest_visible_change_shrinks_with_more_data():
    small, large = (change(episodes(size, noise=0.5)).smallest_change for size in (50, 450))
    assert small / large == pytest.approx(3, rel=0.25)


def test_it_cannot_tell_without_overlap_or_clusters():
    before, after = episodes()
    apart = change((before, after.with_columns(pl.col("tox") + 2)))
    assert (apart.verdict, apart.p_value) == ("cannot tell", None)
    assert "hardly overlap" in apart.reason
    assert "'tox'" in apart.conclusion()
    assert "How the items differ" in apart.to_html()
    assert "too few" in change(episodes(3, steps=100)).reason


@pytest.mark.parametrize("candidates", [False, True])
def test_lists_are_cut_to_a_common_depth(candidates):
    before, after = episodes(60, noise=0.5)

    def top(lists, depth):
        lists = lists.with_columns(position=pl.when(pl.col("position") <= depth).then("position")).drop(
            "shown"
        )
        return lists if candidates else lists.drop_nulls()

    uneven, even = (rc.audit.change(top(before, depth), top(after, 4), FEATURES) for depth in (8, 4))
    assert uneven.statistic == pytest.approx(even.statistic)
    assert any("common depth of 4" in note for note in uneven.notes)
    assert uneven.excluded == ({} if candidates else {"below the common depth of 4": 1200})


def test_one_table_cut_by_time_or_by_a_column_and_placebo_splits():
    before, after = episodes(60, later={"toxicity": 3}, noise=0.2)
    both = pl.concat([before.with_columns(when=pl.lit("before")), after.with_columns(when=pl.lit("after"))])
    both = both.with_columns(
        time=date(2024, 1, 1) + (pl.col("trajectory").rank("dense") - 1) * timedelta(days=1)
    )
    results = [
        rc.audit.change(both, features=FEATURES, shown="shown", **cut)
        for cut in ({"at": "2024-03-01"}, {"by": "when"})
    ]
    for result in results:
        assert result.changes["tox"].value == pytest.approx(
            change((before, after)).changes["tox"].value, rel=1e-3
        )
    assert len(results[0].placebos) == 6
    assert max(each.statistic for each in results[0].placebos) < results[0].statistic
    assert "Placebo splits" in results[0].to_html()
    for cut, message in (
        ({"at": "2031-01-01"}, "2024-01-01 to"),
        ({"at": 5}, "Give a date"),
        ({"by": "time"}, "two values"),
        ({}, "two tables"),
    ):
        with pytest.raises(rc.InputError, match=message):
            rc.audit.change(both, features=FEATURES, **cut)


def test_the_shares_of_watchs_budget_add_up_to_at_most_one():
    shares = dict(checkpoint(int(size)) for size in np.geomspace(20, 1e9, 3000))
    assert 0.8 < sum(shares.values()) < 1


def test_watch_stays_quiet_and_then_dates_a_change():
    before, after = episodes(150, later={"toxicity": 3, "drift": True}, noise=0.1)
    history = pl.concat([before, after])
    looks = {rows: rc.audit.watch(history.head(rows), FEATURES) for rows in (100, 400, 2500, 7500, 15_000)}
    assert [each.verdict for each in looks.values()] == ["cannot tell"] * 2 + ["no change found"] * 2 + [
        "changed"
    ]
    alarm = looks[15_000]
    assert 650 <= alarm.earliest <= 749 < 100_000 <= alarm.latest <= 100_100
    assert alarm.changed == ["tox"]
    for look in looks.values():
        assert look.verdict in look.to_html().lower()
        assert json.loads(look.to_json())["alarm"] == look.alarm


def feeds(accounts, lift, seed=0):
    """Accounts differ a lot by themselves, and each sees 300 videos."""
    rng = np.random.default_rng(seed)
    account = np.repeat(np.arange(2 * accounts), 300)
    chance = rng.uniform(0.1, 0.3, 2 * accounts)[account] + lift * (account >= accounts)
    topic = np.where(rng.random(len(account)) < chance, "diet", rng.choice(["pets", "sport"], len(account)))
    arm = np.where(account >= accounts, "a teen", "control")
    return pl.DataFrame(
        {"bot": account, "arm": arm, "topic": topic, "length": rng.exponential(30, len(account))}
    )


def compare(table, **options):
    return rc.audit.compare(table, ["topic", "length"], arm="arm", account="bot", **options)


def test_compare_takes_the_account_as_the_unit():
    assert sum(compare(feeds(6, 0, seed)).verdict == "different" for seed in range(40)) <= 5
    table = feeds(10, 0.2)
    result = compare(table)
    shares = (
        table.group_by("bot", "arm")
        .agg(diet=(pl.col("topic") == "diet").mean())
        .group_by("arm")
        .mean()
        .sort("arm")["diet"]
    )
    assert (result.verdict, result.control) == ("different", "control")
    assert result.differences["a teen"]["topic=diet"].value == pytest.approx(shares[0] - shares[1])
    assert not result.differences["a teen"]["length"].excludes(0)
    assert "topic=diet" in result.to_html()
    assert compare(feeds(3, 0.5)).verdict == "cannot tell"
    with pytest.raises(rc.InputError, match="more than one arm"):
        compare(table.with_columns(pl.col("bot") % 10))


def test_compare_also_tests_the_order():
    before, after = episodes(40, later={"toxicity": 1.5}, noise=0.1)
    table = pl.concat([before.with_columns(arm=0), after.with_columns(arm=1)])
    result = rc.audit.compare(table, FEATURES, arm="arm", account="trajectory")
    assert "towards higher tox" in result.conclusion()
    assert json.loads(result.to_json())["order"]["1"]["tox"]["low"] > 0


def test_a_plan_has_about_the_power_it_promises():
    needed = rc.audit.plan(change=1.5, noise=0.5, runs=60).trajectories
    assert 22 <= alarms(40, trajectories=int(needed.value), noise=0.5, later={"toxicity": 1.5}) <= 39
    pilot = rc.simulate.ranked_lists(60, noise=0.5)
    from_pilot = rc.audit.plan(
        pilot, FEATURES, shown="shown", target="tox", change=0.135, runs=60
    )  # the same change
    assert from_pilot.trajectories.value == pytest.approx(needed.value, rel=0.5)
    assert "trajectories in each episode" in from_pilot.to_html()
