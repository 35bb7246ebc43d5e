from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recausal.evaluation.correction.imputer import FOLDS, Imputer
from recausal.evaluation.estimators import ESTIMATORS, IMPUTER_WEIGHTS, CannotTell, Known, Sample, total
from recausal.evaluation.influence import Influence

SEEDS = st.integers(0, 10_000)


def sample(logged, value, inverse, imputed):
    logged, ones = np.asarray(logged, bool), np.ones(np.sum(logged))
    known = Known(imputed[logged], imputed.sum(keepdims=True))
    cells, sums = np.array([len(logged)]), inverse.sum(keepdims=True)
    return Sample(0 * ones.astype(int), value[logged], ones, inverse[logged], cells, sums, [known, known])


def estimate(name, of):
    return total(ESTIMATORS[name].terms(of), of)


def drawn(seed, size=60):
    rng = np.random.default_rng(seed)
    return np.arange(size) % 2 == 0, rng.random(size), 1 / rng.uniform(0.05, 1, size), rng.random(size)


def test_values_worked_by_hand():
    of = sample([1, 1, 0, 0], np.array([1.0, 3, 9, 9]), np.array([2.0, 4, 3, 5]), np.array([2.0, 1, 1, 1]))
    # TDR: odds 1 and 3 on residuals -1 and 2 give a slope of 0.5, and all the odds add up to 10.
    expected = {"naive": 8, "ips": 14, "snips": 4 * 14 / 6, "eib": 6, "dr": 11, "mrdr": 11}
    expected |= {"tdr": 5 + 0.5 * 10 + 2 * -1.5 + 4 * 0.5, "stable-dr": 1 * 1 + 3 * 3}
    assert {name: estimate(name, of) for name in expected} == pytest.approx(expected)
    assert IMPUTER_WEIGHTS["variance"](np.array([4.0])) == (1 - 0.25) / 0.25**2


@pytest.mark.parametrize("name", ["ips", "dr"])
def test_bias_and_variance_over_every_possible_log(name):
    _, value, inverse, imputed = drawn(0, 9)
    true = np.random.default_rng(1).uniform(0.2, 0.9, 9)
    logs = np.array(list(product([False, True], repeat=9)))
    chance = np.where(logs, true, 1 - true).prod(axis=1)
    found = np.array([estimate(name, sample(log, value, inverse, imputed)) for log in logs])
    residual, mean = value - imputed * (name == "dr"), chance @ found
    assert mean - value.sum() == pytest.approx((true * inverse - 1) @ residual)
    assert chance @ (found - mean) ** 2 == pytest.approx((true * (1 - true)) @ (inverse * residual) ** 2)


@given(SEEDS, st.sampled_from(["eib", "dr", "stable-dr", "mr", "tdr"]))
def test_a_right_imputer_makes_up_for_any_exposure(seed, name):
    logged, value, inverse, _ = drawn(seed)
    assert estimate(name, sample(logged, value, inverse, value)) == pytest.approx(value.sum())


@given(SEEDS)
def test_mr_is_exact_within_the_span_of_its_models(seed):
    logged, _, inverse, imputed = drawn(seed)
    value = 0.3 * inverse - 2 * imputed
    assert estimate("mr", sample(logged, value, inverse, imputed)) == pytest.approx(value.sum())


@given(SEEDS)
def test_after_targeting_eib_is_tdr(seed):
    logged, value, inverse, imputed = drawn(seed)
    odds = (inverse - 1)[logged]
    targeted = imputed + (inverse - 1) * (odds @ (value - imputed)[logged]) / (odds @ odds)
    expected = estimate("eib", sample(logged, value, inverse, targeted))
    assert estimate("tdr", sample(logged, value, inverse, imputed)) == pytest.approx(expected)


@given(SEEDS, st.sampled_from(["snips", "stable-dr"]))
def test_self_normalised_estimates_stay_in_range_and_ignore_scale(seed, name):
    logged, value, inverse, imputed = drawn(seed)
    inverse[0] = 1e4
    found = estimate(name, sample(logged, value, inverse, imputed))
    assert value.min() <= found / len(value) <= value.max()
    assert estimate(name, sample(logged, value, 7 * inverse, imputed)) == pytest.approx(found)


def test_degenerate_inputs():
    logged, value, inverse, imputed = drawn(0)
    assert estimate("tdr", sample(logged | True, value, inverse**0, imputed)) == pytest.approx(value.sum())
    with pytest.raises(CannotTell, match="unlogged"):
        estimate("mr", replace(sample(logged, value, inverse, imputed), inverse_sums=None))
    with pytest.raises(CannotTell, match="positive weights"):
        estimate("stable-dr", sample(logged, value, inverse, imputed + 9 * ~logged))


def test_the_imputer_learns_but_never_from_a_users_own_rows():
    rng = np.random.default_rng(0)
    user, item, score = np.arange(3000) // 10, rng.integers(8, size=3000), rng.random(3000)
    value, own = score + (item == 0), user % FOLDS == 0
    first, second = (
        Imputer((user, item, score), each, np.ones(3000), 8)(user, item, score)
        for each in (value, value * ~own)
    )
    assert np.abs(first - value).mean() < 0.06
    assert np.clip(first[own], second.min(), second.max()) == pytest.approx(second[own], abs=0.01)
    assert np.abs(first - second)[~own].mean() > 0.1


def test_an_overshoot_keeps_its_width_or_cannot_tell():
    pulls = np.tile([0.02, -0.02], 50)
    near, far = (Influence(value, pulls, 100).estimate((0, 1)) for value in (1.1, 2))
    assert (near.value, near.low, near.high) == pytest.approx((1, 0.7, 1), abs=0.01)
    assert "impossible" in far.reason
