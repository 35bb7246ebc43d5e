import numpy as np
import pytest

import recausal as rc

EVERYTHING = np.tile(np.arange(20), (2000, 1))


def rates(rows, by):
    return rows.group_by(by).mean().sort(by)["click"].to_numpy()


def test_without_dials_a_click_is_a_like_wherever_it_is_shown():
    world = rc.simulate.audience(2000, 20)
    rows, backwards = world.respond(EVERYTHING), world.respond(EVERYTHING[:, ::-1], np.arange(20))
    assert rates(rows, "item") == pytest.approx(world.liking.mean(axis=0), abs=0.03)
    assert rows["click"].equals(backwards.sort("user", "item")["click"])


def test_lower_places_are_looked_at_less():
    world = rc.simulate.audience(2000, 20, position=1)
    expected = world.liking.mean(axis=0) / np.arange(1, 21)
    assert rates(world.respond(EVERYTHING), "position") == pytest.approx(expected, abs=0.02)


def test_a_conforming_audience_follows_earlier_clicks():
    world, clicks = rc.simulate.audience(2000, 20, conformity=1), np.tile([0, 8], 10)
    odds = world.liking / (1 - world.liking) * np.tile([1 / 5, 9 / 5], 10)
    expected = (odds / (1 + odds)).mean(axis=0)
    assert rates(world.respond(EVERYTHING, clicks), "item") == pytest.approx(expected, abs=0.03)


def test_bad_sizes_and_lists_are_refused():
    for dials in ({"users": 0}, {"users": 10**4, "items": 10**4}, {"position": -1}, {"conformity": np.nan}):
        with pytest.raises(rc.InputError):
            rc.simulate.audience(**dials)
    for lists in (EVERYTHING[:5], EVERYTHING + 1, EVERYTHING / 2):
        with pytest.raises(rc.InputError, match="a row for each"):
            rc.simulate.audience(2000, 20).respond(lists)
