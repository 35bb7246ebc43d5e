import numpy as np
import pytest

import recausal as rc


def test_log_and_sample_are_cells_of_the_truth():
    world = rc.simulate.shop(2500, 500, rows_per_user=20, random_rows=400)  # more than one block
    truth = world.truth()
    assert (len(truth), len(world.random)) == (2500 * 500, 400)
    assert len(world.log) == pytest.approx(50_000, rel=0.03)
    for table in (world.log, world.random):
        assert table.join(truth, on=["user", "item", "rating"], how="anti").is_empty()
    mean = truth["rating"].mean()
    assert world.log["rating"].mean() > mean + 1
    assert np.average(world.log["rating"], weights=1 / world.exposure) == pytest.approx(mean, abs=0.03)


def test_without_selection_exposure_is_uniform():
    assert rc.simulate.shop(100, 100, rows_per_user=10, selection=0).exposure == pytest.approx(0.1)


def test_impossible_sizes_are_refused():
    for sizes in ({"users": 0}, {"users": 10**6, "items": 10**6}, {"rows_per_user": 301}):
        with pytest.raises(rc.InputError):
            rc.simulate.shop(**sizes)
