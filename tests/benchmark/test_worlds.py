import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.benchmark.worlds import DIALS, ITEMS, USERS, find_dial

SEED, CELL = 500, ["user", "item"]


def at(truth, log):
    return truth[log["user"].to_numpy(), log["item"].to_numpy()]


def fair_picks(utility, count):
    """What users would take by taste and luck alone."""
    return np.argsort(-utility - np.random.default_rng(0).gumbel(size=utility.shape))[:, :count]


def inflated_ratings(given, truth):
    return given.log["rating"].mean() - truth.mean()


def unearned_picks(given, truth):
    fair = np.bincount(fair_picks(truth, 24).ravel(), minlength=ITEMS) * len(given.log) / (24 * USERS)
    return 1 - np.corrcoef(np.bincount(given.log["item"], minlength=ITEMS), fair)[0, 1] ** 2


def clicks_lost_low_down(given, truth):
    low = given.log.filter(pl.col("position") > 3)
    return 1 - low["click"].sum() / at(truth, low).sum()


def watching_not_due_to_interest(given, truth):
    excess = np.log(given.log["watch_time"].to_numpy() * (1 + np.exp(-at(truth, given.log))))
    return given.log.with_columns(excess=excess).group_by("item").mean()["excess"].std()


def covers_that_disappoint(given, truth):
    rows = given.log.join(given.item_features, on="item")
    return np.corrcoef(rows["cover"], rows["click"] - rows["like"])[0, 1]


def stale_picks(given, truth):
    fair = np.take_along_axis(truth, fair_picks(3 * truth, 6), axis=1).mean()
    return 1 - at(truth, given.log.filter(pl.col("time") < 100)).mean() / fair


# Each dial's symptom, what chance alone may give, and the least that level 1 must.
SYMPTOMS = {
    "selection": (inflated_ratings, 0.05, 1.0),
    "popularity": (unearned_picks, 0.25, 0.8),
    "position": (clicks_lost_low_down, 0.05, 0.85),
    "duration": (watching_not_due_to_interest, 0.07, 0.8),
    "clickbait": (covers_that_disappoint, 0.03, 0.5),
    "hidden-confounding": (inflated_ratings, 0.05, 0.7),
    "shift": (stale_picks, 0.03, 0.9),
}


@pytest.mark.parametrize("name", DIALS)
def test_a_dial_plants_its_bias_and_level_zero_has_none(name):
    symptom, chance, strong = SYMPTOMS[name]
    truth = DIALS[name].world(0, SEED)[1]
    found = [symptom(DIALS[name].split(level, SEED).given, truth) for level in (0, 0.25, 0.5, 0.75, 1)]
    assert abs(found[0]) < chance < found[1]
    assert (np.diff(found) > 0).all()
    assert found[-1] > strong


@pytest.mark.parametrize("name", DIALS)
def test_only_the_log_changes_along_a_dial_and_it_holds_no_test_cell(name):
    none, strong, other = (DIALS[name].split(*each) for each in ((0, SEED), (1, SEED), (0, SEED + 1)))
    np.testing.assert_array_equal(DIALS[name].world(0, SEED)[1], DIALS[name].world(1, SEED)[1])
    assert none.test.equals(strong.test)
    assert not none.test.equals(other.test)
    assert len(strong.given.log) == pytest.approx(len(none.given.log), rel=0.05)
    assert len(strong.given.log) < 10_000
    for rows in (strong.given.log, strong.given.random):
        assert rows is None or rows.join(strong.test, on=CELL).is_empty()


def test_the_hits_are_each_users_truly_best_test_items():
    test, truth = DIALS["clickbait"].split(1, SEED).test, DIALS["clickbait"].world(1, SEED)[1]
    rank = pl.col("worth").rank(descending=True).over("user")
    assert test.with_columns(worth=at(truth, test)).select((rank <= 6) == pl.col("outcome")).to_series().all()


def test_bad_names_levels_and_seeds_are_refused():
    assert find_dial("Hidden confounding").name == "hidden-confounding"
    with pytest.raises(rc.InputError, match="Did you mean 'position'"):
        find_dial("positon")
    for level, seed in ((1.5, 0), (float("nan"), 0), ("1", 0), (1, -1)):
        with pytest.raises(rc.InputError):
            DIALS["shift"].split(level, seed)


def test_position_disorders_the_items_click_rates():
    def agreement(level):
        rates = DIALS["position"].split(level, SEED).given.log.group_by("item").mean().sort("item")["click"]
        return np.corrcoef(rates, DIALS["position"].world(0, SEED)[1].mean(axis=0))[0, 1]

    assert agreement(0) > 0.85 > agreement(0.5) > agreement(1)
