import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from recausal.stats.intervals import mean_estimate


def test_plain_values_get_students_interval():
    values = [3.0, 1.0, 4.0, 1.0, 5.0]
    estimate = mean_estimate(values)
    assert estimate.value == pytest.approx(2.8)
    assert (estimate.low, estimate.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_a_large_share_gets_wilsons_interval():
    estimate = mean_estimate(np.arange(5000) < 10, bounds=(0, 1))
    wilson = stats.binomtest(10, 5000).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(wilson, rel=1e-3)


def test_copies_of_a_row_add_no_information():
    values = np.array([3.0, 1.0, 4.0, 1.0, 5.0])
    copied = mean_estimate(np.repeat(values, 20), clusters=np.repeat(list("abcde"), 20))
    assert copied.to_dict() == pytest.approx(mean_estimate(values).to_dict())


def test_weight_two_equals_a_repeated_row():
    weighted = mean_estimate([1, 2, 6], weights=[2, 1, 1])
    assert weighted.value == 2.5
    assert weighted.to_dict() == pytest.approx(
        mean_estimate([1, 1, 2, 6], clusters=[-7, -7, 1, 99]).to_dict()
    )


def test_a_few_users_who_agree_leave_room_for_doubt():
    estimate = mean_estimate([1, 1, 1], weights=[1, 2, 1.5], bounds=(0, 1))
    assert (estimate.value, estimate.high) == (1, 1)
    assert estimate.low < 0.3
    inside = mean_estimate([0.1] * 3, bounds=(0, 1))
    assert inside.low < 0.1 < 0.5 < inside.high


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([], {}),
        ([], {"clusters": []}),
        ([1], {}),
        ([1, 2], {"clusters": [5, 5]}),
        ([1, 2], {"weights": [1, 0]}),
        ([1, 2], {"weights": [1000, 1]}),
    ],
)
def test_one_user_cannot_tell(values, options):
    estimate = mean_estimate(values, **options)
    assert estimate.value is None
    assert "user" in estimate.reason


def test_a_missing_value_is_not_hidden():
    with pytest.raises(ValueError, match="finite"):
        mean_estimate([1, math.nan])


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(1, 3)), min_size=2, max_size=20))
def test_a_bounded_interval_holds_its_value_and_stays_in_bounds(rows):
    values, weights = zip(*rows, strict=True)
    estimate = mean_estimate(values, weights=weights, bounds=(0, 1))
    assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1


def rare_hits(rng, users):
    return 0.1, mean_estimate(rng.random(users) < 0.1, bounds=(0, 1))


def skewed_scores(rng, users):
    return 0.8, mean_estimate(rng.beta(2, 0.5, users), bounds=(0, 1))


def uneven_users(rng, users):
    user = np.repeat(np.arange(users), rng.geometric(0.1, users))
    values = rng.normal(size=users)[user] + rng.normal(size=len(user))
    return 0, mean_estimate(values, weights=rng.lognormal(size=len(user)), clusters=user)


def squared_errors(rng, users):
    user = np.repeat(np.arange(users), 8)
    errors = 0.5 * rng.normal(size=users)[user] + rng.normal(size=len(user))
    return 1.25, mean_estimate(errors**2, clusters=user, bounds=(0, math.inf))


@pytest.mark.parametrize("users", [5, 20, 300])
@pytest.mark.parametrize("world", [rare_hits, skewed_scores, uneven_users, squared_errors])
def test_intervals_cover_the_truth(world, users):
    rng = np.random.default_rng(0)
    runs = [world(rng, users) for _ in range(1000)]
    coverage = np.mean([not estimate.excludes(truth) for truth, estimate in runs])
    assert 0.925 <= coverage <= (0.97 if users == 300 else 1)
