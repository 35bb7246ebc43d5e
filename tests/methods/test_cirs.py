"""The fatigue model: by hand, and in a world that tires with its control."""

from math import exp

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import recausal as rc
from recausal.evaluation.category_columns import choose_columns
from recausal.methods.counterfactual.fatigue.floor import outcome_floor
from recausal.methods.counterfactual.fatigue.strength import fit_strength
from recausal.methods.counterfactual.fatigue.wear import category_sets, jaccard, logged_exposure
from recausal.simulate.fatigue import tiring

WORLD = tiring(seed=1)


def train(world, method="cirs", log=None, **settings):
    log = world.log if log is None else log
    return rc.train(log, item_features=world.item_features, method=method, tune=False, **settings)


def error(model, world):
    scores = model.score_rows(*np.indices(world.interest.shape).reshape(2, -1))
    return np.sqrt(np.mean((scores / 5 - world.interest.ravel()) ** 2))


def test_exposure_by_hand():
    a, both, b, none = category_sets(sparse.csr_array([[1, 0], [1, 1], [0, 1], [0, 0]]))
    # The usual gap is 10, so the first user's rows come at turns 3, 0, 1, 2 and 3.
    user, time = np.array([0, 0, 0, 0, 0, 1, 1]), np.array([30, 0, 10, 20, 30, 0, 10])
    found = logged_exposure(user, np.array([a, a, both, b, a, none, none]), time, np.array([2.0]))
    last = exp(-3 / 2) + exp(-2 * 2 / 2)
    np.testing.assert_allclose(found[:, 0], [last, 0, exp(-2 / 2), exp(-2 / 2), last, 0, 0], rtol=1e-6)


def test_similarity_reaches_past_64_categories():
    member = np.zeros((2, 130))
    member[0, [1, 65, 129]] = member[1, [2, 65]] = 1
    assert jaccard(*category_sets(sparse.csr_array(member))) == 1 / 4


def test_strength_by_hand_whatever_each_users_level():
    user, exposure = np.arange(30).repeat(2), np.tile([0, 0.5], 30)
    outcome = (user + 1) * np.tile([1, 0.4], 30)  # 1 / (1 + 3 x 0.5)
    assert fit_strength(user, user, outcome, np.ones(60), exposure[:, None])[1] == pytest.approx(3, rel=1e-3)


def test_it_recovers_fatigue_and_interest_and_saves_them(tmp_path):
    train(WORLD).save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    low, high = model.settings["fatigue_interval"]
    assert 0.75 < low < 1 < high < 1.25
    assert (model.settings["memory"], model.settings["category"]) == (3, "category")
    assert error(model, WORLD) < 0.75 * error(train(WORLD, "naive"), WORLD)


def test_without_fatigue_it_is_the_plain_model():
    control = tiring(fatigue=0, seed=1)
    model = train(control)
    assert model.settings["fatigue"] == 0
    assert model.recommend().equals(train(control, "naive").recommend())


def test_the_unit_of_time_and_the_lowest_rating_make_no_difference():
    moved = WORLD.log.with_columns(
        time=pl.col("time") * 45_000 + 1_700_000_000_000, rating=pl.col("rating") + 1
    )
    assert train(WORLD, log=moved).settings == {**train(WORLD).settings, "outcome_floor": 1}


@pytest.mark.parametrize(
    ("counts", "floor"),
    [
        ({-5: 1, 0: 3000, 1: 3000, 5: 500}, 0),
        ({-1: 3, 0: 3000, 1: 3000, 5: 500}, 0),
        ({-99: 40, -3: 1, -2: 1, -1: 1, 0: 3000, 1: 3000, 2: 500}, 0),
        ({-9: 2, 1: 20, 2: 20, 3: 20}, 1),
        ({1: 12, 2: 2000, 3: 3000, 4: 3000}, 1),
        ({-3: 1, 1: 2, 2: 30, 3: 900, 4: 3000, 5: 4000}, 1),
        ({0: 2, 1: 8000}, 0),
        ({-7: 1, 0: 20, 1: 8000}, 0),
        ({-1: 1, 0: 20, 1: 8000}, 0),
        ({4: 9}, 4),
    ],
)
def test_the_floor_ignores_strays_but_not_rare_levels(counts, floor):
    assert outcome_floor(np.repeat(list(counts), list(counts.values())).astype(float)) == floor


def test_the_floor_of_a_continuous_outcome():
    seconds = np.random.default_rng(0).exponential(30, 5000)
    assert outcome_floor(np.append(seconds, [-200, -20, 1e9])) == seconds.min()


@pytest.mark.parametrize("stray", [-5, -1])
def test_a_stray_rating_does_not_move_the_fatigue(stray):
    log = WORLD.log.with_columns(WORLD.log["rating"].clone().scatter(17, stray))
    found = train(WORLD, log=log).settings
    assert found["outcome_floor"] == 0
    assert found["fatigue"] == pytest.approx(train(WORLD).settings["fatigue"], abs=0.03)


def test_clicks_show_it_too():
    draws = np.random.default_rng(0).random(len(WORLD.log))
    log = WORLD.log.with_columns(click=pl.col("rating") / 5 > draws).drop("rating")
    low, high = train(WORLD, log=log, memory=3).settings["fatigue_interval"]
    assert 0.5 < low < 1 < high


def test_given_settings_stand_and_a_log_without_order_learns_nothing():
    given = train(WORLD, fatigue=0.12345, memory=7).settings
    assert (given["fatigue"], given["memory"], given["fatigue_interval"]) == (0.12345, 7, None)
    timeless = train(WORLD, log=WORLD.log.with_columns(time=5)).settings
    assert (timeless["fatigue"], timeless["fatigue_interval"]) == (0, None)


def test_a_gap_in_a_flag_is_no_category():
    """The mark of the gap once made that flag a column of two levels, which then was chosen alone."""
    kind = pl.col("category").rank("dense")
    flags = WORLD.item_features.select("item", new=pl.when(pl.col("item") > 0).then(kind == 1), old=kind == 2)
    model = rc.train(WORLD.log, item_features=flags, method="cirs", tune=False, fatigue=1, memory=3)
    assert model.settings["category"] == ",".join(model.categories.columns) == "new,old"


def test_the_column_of_categories():
    sources = ["author"] * 9 + ["shelf"] * 3 + ["drama", "comedy"]
    assert choose_columns(sources, None) == ["author"]
    assert choose_columns([*sources, "Genres", "Genres"], None) == ["Genres"]
    assert (
        choose_columns(sources[-2:], None) == choose_columns(sources, "Drama, comedy") == ["drama", "comedy"]
    )
    with pytest.raises(rc.InputError, match="Did you mean 'category'"):
        train(WORLD, category="categry")
    prices = WORLD.item_features.select("item", price=pl.col("item") / 7)
    with pytest.raises(rc.InputError, match="no categories"):
        rc.train(WORLD.log, item_features=prices, method="cirs", tune=False)


def test_the_worlds_rewards_by_hand():
    order = pl.DataFrame({"user": 2, "item": [0, 6, 1, 12], "rank": [1, 2, 3, 4]})
    wear = 1 + np.array([0, exp(-1 / 3), 0, exp(-3 / 3) + exp(-2 / 3)])
    assert WORLD.rewards(order)[2] == pytest.approx(np.sum(WORLD.interest[2, [0, 6, 1, 12]] / wear))
