"""`recent`: its weights by hand, planted drift with its control, and all that is done with a model."""

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.models.fading import FadingLoss
from recausal.models.objective import Rows

WORLD = rc.simulate.restless(300, 120, redrawn=3)
FASHION = rc.simulate.hype(400, hype=1.5, persistence=0.6).log
SMALL = {"tune": False, "factors": 6}


@pytest.fixture(scope="module")
def model():
    return rc.train(WORLD.log, method="recent", decay=5, iterations=30, **SMALL)


def shared(first, second):
    return len(first.join(second, on=["user", "item"])) / len(first)


def test_weights_by_hand():
    rows = Rows(np.int32([0, 0, 1, 1]), np.int32([0, 1, 0, 1]), 2, 2, np.array([9, 3, 5, 5]))
    # The first user's ages are 1/4 and 3/4, so their events are worth 3 to 1. The second's are simultaneous.
    objective = FadingLoss(confidence=10, decay=2 * np.log(3)).objective(rows, None)
    assert objective.weight == pytest.approx([16, 6, 11, 11])


def test_auto_takes_it_where_tastes_drift_and_loses_nothing_where_they_do_not():
    def gain(world):
        chosen, plain = (rc.train(world.log, method=name, trials=4) for name in ("auto", "wmf"))
        return chosen, world.overlap(chosen.recommend()) - world.overlap(plain.recommend())

    chosen, drifting = gain(WORLD)
    assert "methods, recent did best" in chosen.conclusion()
    assert drifting > 0.05
    assert gain(rc.simulate.restless(300, 120, redrawn=0))[1] > -0.02


def test_the_knob_favours_items_on_the_rise():
    fitted = rc.train(FASHION, method="recent", **SMALL)
    rise = FASHION.group_by("item").agg(late=(pl.col("time") == 5).mean())
    off, on = (fitted.turned(value).recommend().join(rise, on="item")["late"].mean() for value in (0, 1))
    assert on > 1.5 * off


def test_one_users_habit_is_no_rise():
    first = FASHION.head(1)
    habit = pl.concat([first.with_columns(time=pl.lit(time, first["time"].dtype)) for time in range(6)] * 100)
    plain, repeated = (
        rc.train(log, method="recent", **SMALL) for log in (FASHION, pl.concat([FASHION, habit]))
    )
    gates = [each._state.solution.knob.log_gate for each in (plain, repeated, rc.update(plain, habit))]
    assert gates[1] == pytest.approx(gates[0], abs=0.3)
    assert gates[2] == pytest.approx(gates[0])


def test_a_saved_model_weighs_a_history_by_its_times(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, lists = rc.load(tmp_path / "model"), model.recommend()
    assert loaded.recommend().equals(lists)
    assert shared(lists, loaded.recommend(history=WORLD.log)) > 0.95
    assert shared(lists, loaded.recommend(history=WORLD.log.drop("time"))) < 0.8


def test_an_explanation_holds_when_it_is_applied(model):
    for found in rc.explain.history(model, [0, 1, 2]):
        rest = WORLD.log.filter(~pl.col("item").is_in(found.because), user=found.user)
        assert model.recommend(history=rest, k=1)["item"][0] == found.instead != found.item


@pytest.mark.parametrize("timed", [True, False])
def test_an_update_follows_the_new_fashion_as_a_refit_does(timed):
    old, new = FASHION.filter(pl.col("time") < 5), FASHION.filter(time=5)
    stale, refitted = (rc.train(log, method="recent", trend=0.5, **SMALL) for log in (old, FASHION))
    updated = rc.update(stale, new if timed else new.drop("time"))
    gates = [
        each._state.solution.knob.log_gate[each.items.rows(stale.items.ids())]
        for each in (refitted, updated, stale)
    ]
    assert np.corrcoef(gates)[0, 1] > 0.98 > 0.8 > np.corrcoef(gates)[0, 2]
    assert shared(updated.recommend(), updated.recommend(history=FASHION)) > 0.99
    assert shared(updated.recommend(), refitted.recommend()) > 0.7
