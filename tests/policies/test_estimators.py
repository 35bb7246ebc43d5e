import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import recausal as rc
from recausal.simulate.bandits import bandit
from recausal.stats.skewed import skewed_margins

TOY = pl.DataFrame(
    {
        "item": [0, 1, 0, 1],
        "click": [1, 0, 0, 1],
        "p_logged": [0.5, 0.5, 0.8, 0.25],
        "p_new": [0.25, 0.75, 0.4, 0.5],
    }
)
TARGET = np.array([[0.25, 0.75], [0.25, 0.75], [0.4, 0.6], [0.5, 0.5]])
PREDICTED = np.array([[0.6, 0.2]] * 4)


def weighted(weights, rewards, **settings):
    table = {"reward": rewards, "p_logged": np.full(len(rewards), 1e-4), "p_new": np.multiply(weights, 1e-4)}
    return rc.offpolicy(pl.DataFrame(table), target="p_new", **settings)


def test_values_worked_by_hand():
    # The weights are 0.5, 1.5, 0.5 and 2.
    result = rc.offpolicy(TOY, reward="click", propensity="p_logged", target="p_new")
    assert (result["ips"].value, result["snips"].value) == pytest.approx((2.5 / 4, 2.5 / 4.5))
    assert result.best == result["snips"]
    assert result.overlap.effective_rows == pytest.approx(4.5**2 / 6.75)
    assert "every item" in result["dr"].reason
    assert "uniformly random" in result["replay"].reason

    result = rc.offpolicy(TOY, target=TARGET, reward_model=PREDICTED)
    direct = (0.3 + 0.3 + 0.36 + 0.4) / 4
    assert result["dm"].value == pytest.approx(direct)
    assert result["dr"].value == pytest.approx(direct + (0.2 - 0.3 - 0.3 + 1.6) / 4)
    weights, residuals = np.array([0.5, 1.5, 0.5, 2]), np.array([0.4, -0.2, -0.6, 0.8])
    cut, square = result.thresholds["switch"], result.thresholds["shrinkage"] ** 2
    assert result["switch"].value == pytest.approx(direct + np.mean((weights <= cut) * weights * residuals))
    shrunk = square * weights / (weights**2 + square)
    assert result["shrinkage"].value == pytest.approx(direct + np.mean(shrunk * residuals))


def test_replay_averages_the_rows_where_the_policies_agree():
    table = pl.DataFrame({"click": [1, 0, 1, 1, 1, 1], "agrees": [1, 1, 1, 0, 0, 0]})
    assert rc.offpolicy(table, propensity=0.5, target="agrees")["replay"].value == pytest.approx(2 / 3)


@pytest.mark.parametrize("events", [0, 1, 5, 40])
def test_equal_weights_and_rare_events_give_the_exact_poisson_interval(events):
    found = weighted(np.ones(20_000), np.arange(20_000) < events).best
    exact = stats.gamma.ppf(0.025, events) if events else 0, stats.gamma.ppf(0.975, events + 1)
    assert (found.low * 20_000, found.high * 20_000) == pytest.approx(exact, rel=0.01, abs=0.02)


def test_symmetric_errors_give_students_margins():
    margin = stats.t.ppf(0.975, 3) * 2
    assert skewed_margins(np.array([1.0, -1, 1, -1]), (0, 0), 4) == pytest.approx((margin, margin))


def test_all_rewards_one():
    result = weighted([0.2, 0.5, 1, 3] * 10, np.ones(40))
    for name in ("ips", "snips"):
        assert 0 < result[name].low < result[name].value == result[name].high == 1
    assert result.verdict == "cannot tell"


@pytest.mark.parametrize(
    ("weights", "reason"),
    [([0] * 100, "never chooses"), ([0.5] * 998 + [300] * 2, "effective sample"), ([0.1] * 100, "only 10%")],
)
def test_cannot_tell(weights, reason):
    result = weighted(weights, np.arange(len(weights)) % 2)
    assert all(result[name].value is None for name in result)
    assert reason in result.best.reason
    assert result.verdict == "cannot tell"
    assert json.loads(result.to_json())["best"]["value"] is None
    assert "Cannot tell" in str(result)


def test_choices_that_the_logger_never_makes_may_earn_anything():
    result = weighted(np.full(10_000, 0.7), np.arange(10_000) % 2)
    for name in ("ips", "snips"):
        assert (result[name].low, result[name].high) == pytest.approx((0.35, 0.65), abs=0.015)
    assert "may not show up to 30% of its choices" in result.conclusion()
    assert result.verdict == "cannot tell"


def test_weights_that_cannot_be_right_are_unverified():
    result = weighted(np.full(100, 3), np.arange(100) % 2)
    assert not result.verified
    assert "average 3.00" in result.conclusion()


def test_a_limit_on_mean_rewards_narrows_the_top_only():
    rng = np.random.default_rng(0)
    weights, clicks = rng.lognormal(-2, 2, 20_000), rng.random(20_000) < 0.005
    free, capped = weighted(weights, clicks).best, weighted(weights, clicks, max_mean=0.02).best
    assert capped.value == free.value
    assert 0.005 < capped.high < free.high / 3


def test_a_limit_on_mean_rewards_allows_for_heavy_rows_that_the_log_is_short_of():
    # An item that earns the limit is 30% of the target's choices. It was due 16 rows, and had 11.
    weights = np.repeat([150, 0.7], [11, 7989])
    result = weighted(weights, np.arange(8000) % 200 == 199, max_mean=0.05)
    assert not result.best.excludes(0.3 * 0.05 + 0.7 * 0.005)


def test_impossible_weights_give_no_verdict():
    clicks = np.arange(1000) % 2
    assert weighted(2 + 4 * clicks, clicks).verdict == "cannot tell"


def test_a_suspicious_shortfall_of_weight_is_noted():
    weights, clicks = np.tile([0.5, 1.5], 500), np.arange(1000) % 3 == 0
    assert "take that for chance" in weighted(0.965 * weights, clicks).notes[-1]
    assert "take that for chance" not in weighted(weights, clicks).notes[-1]


def test_the_logging_policy_is_called_the_same():
    world = bandit(500, mismatch=0)
    result = rc.offpolicy(world.log, target="uniform", estimators="dr")
    assert (result.gain.low, result.gain.high) == (0, 0)
    assert "is the same as the logging policy" in result.conclusion()


def test_small_values_keep_two_digits():
    result = weighted(np.repeat([100, 0.8], [20, 9980]), np.arange(10_000) % 400 == 399)
    assert result.best.high > 0.03
    assert "would be 0.0020 (" in result.conclusion()
    assert str(result).count("0.0020 (") == 3


def test_marginalised_ips_is_told_when_nothing_is_recommended():
    log = bandit(500).log.with_columns(kind=pl.col("item") % 2)
    result = rc.offpolicy(log, target="uniform", category="kind", estimators="mips")
    assert f"category alone, it is {result['mips'].value:.3f}" in result.conclusion()


def test_the_verdict_is_paired():
    world = bandit(rounds=4000)
    result = rc.offpolicy(world.log, target="p_new")
    assert result.verdict == "better"
    assert result.gain.value == pytest.approx(result.best.value - world.log["reward"].mean())
    flipped = world.log.with_columns(reward=1 - pl.col("reward"))
    assert rc.offpolicy(flipped, target="p_new").verdict == "worse"
    assert rc.offpolicy(world.log, target="p_logged").verdict == "cannot tell"
    # A small step towards the target is told apart, although the two policies' intervals overlap.
    near = world.log.with_columns(near=0.98 * pl.col("p_logged") + 0.02 * pl.col("p_new"))
    result = rc.offpolicy(near, target="near")
    assert result.verdict == "better"
    assert result.best.low < result.logged.high


def test_repeating_a_users_rows_adds_no_certainty():
    log = bandit(rounds=500).log.with_row_index("user")
    once, often = (rc.offpolicy(pl.concat([log] * n), target="p_new").best for n in (1, 9))
    assert (often.low, often.high) == pytest.approx((once.low, once.high))
    assert rc.offpolicy(log, target="p_new", user="user", cluster="user").best == once
    assert rc.offpolicy(pl.concat([log] * 9), target="p_new", cluster="none").best.low > once.low


def test_a_good_reward_model_is_recommended_and_a_biased_one_never():
    rng = np.random.default_rng(0)
    wealth, item = rng.normal(size=3000), rng.integers(2, size=3000)
    spend = 2 * wealth + item * (1 + wealth) + rng.normal(0, 0.1, 3000)
    log, target = pl.DataFrame({"wealth": wealth, "item": item, "reward": spend}), np.tile([0, 1], (3000, 1))
    result = rc.offpolicy(log, propensity=0.5, target=target, context="wealth")
    assert result.recommended == "dr"
    assert not result.best.excludes(1)
    wrong = rc.offpolicy(log, propensity=0.5, target=target, reward_model=np.full((3000, 2), 4))
    assert (wrong["dm"].value, wrong.recommended) == (4, "snips")
    assert not wrong["dm"].excludes(1)


@pytest.mark.parametrize("rewards", ["rare", "revenue"])
def test_intervals_hold_at_poor_overlap(rewards):
    worlds = [bandit(2000, mismatch=1.5, rewards=rewards, seed=seed) for seed in range(60)]
    found = [rc.offpolicy(world.log, target="p_new").best for world in worlds]
    assert sum(each.value is not None for each in found) > 50
    assert sum(each.excludes(worlds[0].value) for each in found) <= 3


@given(st.lists(st.tuples(st.floats(0, 50), st.integers(-3, 5)), min_size=1, max_size=40))
def test_intervals_stay_in_range_and_ignore_the_order_of_rows(rows):
    result, backwards = (
        weighted(*zip(*each, strict=True), reward_range=(-3, 5)) for each in (rows, rows[::-1])
    )
    for name in ("ips", "snips"):
        if (found := result[name]).value is not None:
            assert -3 <= found.low <= found.value <= found.high <= 5
            assert found.low < found.high
            assert found.value == pytest.approx(backwards[name].value)


def test_a_toy_call_loads_nothing_slow():
    script = (
        "import sys, recausal as rc; from recausal.simulate.bandits import bandit; world = bandit(200);"
        "print(rc.offpolicy(world.log, target=world.target));"
        "assert not {'numba', 'sklearn', 'matplotlib', 'torch'} & set(sys.modules)"
    )
    assert b"Doubly robust" in subprocess.check_output([sys.executable, "-c", script])


def test_open_bandit(real_data):
    def run(policy, campaign):
        return rc.offpolicy(real_data / "obd" / policy / campaign / f"{campaign}.csv.gz", target="uniform")

    assert run("random", "men")["replay"].value == pytest.approx(0.0046)
    assert run("bts", "men").best.low < 0.0046 < run("bts", "men").best.high
    assert "effective sample of 2 " in run("bts", "women").best.reason
