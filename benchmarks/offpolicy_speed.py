"""DR with an interval beside Open Bandit Pipeline: python benchmarks/offpolicy_speed.py

Needs `pip install --no-deps --ignore-requires-python obp` and what it imports. Both sides get the same
arrays of target probabilities and predicted rewards, each in a process of its own. obp's interval is a
bootstrap: 100 draws by default through `OffPolicyEvaluation`, and 10,000 from the estimator itself.
"""

import argparse
import json
import subprocess
import sys

import numpy as np
from targets import finish, peak_megabytes, race, target, timed

ACTIONS = 20


def world(rounds):
    """Built in place, so that the peak memory is the job's."""
    rng = np.random.default_rng(0)
    policy, predicted = rng.random((rounds, ACTIONS)), rng.random((rounds, ACTIONS))
    policy /= policy.sum(axis=1, keepdims=True)
    logger = np.linspace(1, 4, ACTIONS) / (2.5 * ACTIONS)
    action = rng.choice(ACTIONS, rounds, p=logger)
    reward = (rng.random(rounds) < 0.8 * predicted[np.arange(rounds), action]).astype(np.float64)
    return action, reward, logger[action], policy, predicted


def ours(action, reward, propensity, policy, predicted, names="dr"):
    import polars as pl

    import recausal as rc

    table = pl.DataFrame({"item": action, "reward": reward, "propensity": propensity})
    return rc.offpolicy(table, target=policy, reward_model=predicted, estimators=names)


def obp_arguments(action, reward, propensity, policy, predicted):
    shared = {"action": action, "reward": reward, "pscore": propensity, "action_dist": policy[:, :, None]}
    return shared | {"estimated_rewards_by_reg_model": predicted[:, :, None]}


def one_side(side, rounds, quick):
    data = world(rounds)
    if side == "ours":
        seconds, result = timed(lambda: ours(*data), 6)
        return {
            "seconds": seconds,
            "megabytes": peak_megabytes(),
            "ends": [result.best.low, result.best.high],
        }
    from obp.ope import DoublyRobust

    def interval(draws):
        arguments = obp_arguments(*data)
        return DoublyRobust().estimate_interval(**arguments, n_bootstrap_samples=draws, random_state=0)

    seconds = {}
    seconds[100], result = timed(lambda: interval(100), 2)
    if not quick:
        seconds[1000], result = timed(lambda: interval(1000), 1)
    return {
        "seconds": seconds,
        "megabytes": peak_megabytes(),
        "ends": [*result.values()][1:],
    }


def agreement():
    """The greatest difference between point estimates, at our thresholds."""
    from obp import ope

    data = world(20_000)
    result = ours(*data, names=None)
    peers = {
        "ips": ope.InverseProbabilityWeighting(),
        "snips": ope.SelfNormalizedInverseProbabilityWeighting(),
        "dm": ope.DirectMethod(),
        "dr": ope.DoublyRobust(),
        "switch": ope.SwitchDoublyRobust(lambda_=result.thresholds["switch"]),
        "shrinkage": ope.DoublyRobustWithShrinkage(lambda_=result.thresholds["shrinkage"] ** 2),
    }
    arguments = obp_arguments(*data)
    return max(abs(peer.estimate_policy_value(**arguments) - result[n].value) for n, peer in peers.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=1_000_000)
    parser.add_argument("--side", choices=["ours", "obp"])
    parser.add_argument("--quick", action="store_true", help="leave out obp's 1,000 draws")
    asked = parser.parse_args()
    if asked.side:
        print(json.dumps(one_side(asked.side, asked.rounds, asked.quick)))
        sys.exit()
    command = [sys.executable, __file__, "--rounds", str(asked.rounds), *["--quick"] * asked.quick, "--side"]
    we, they = (json.loads(subprocess.check_output([*command, side])) for side in ("ours", "obp"))
    print("Intervals: ours {:.5f} to {:.5f}, obp {:.5f} to {:.5f}".format(*we["ends"], *they["ends"]))
    for draws, seconds in they["seconds"].items():
        race(
            f"DR with an interval, {asked.rounds:,} rounds", we["seconds"], f"obp, {draws} draws", seconds, 20
        )
    share, inputs = we["megabytes"] / they["megabytes"], asked.rounds * (2 * ACTIONS + 3) * 8 / 1e6
    measured = (
        f"{share:.2f} ({we['megabytes']:.0f} MB against {they['megabytes']:.0f}; inputs are {inputs:.0f})"
    )
    target("half of obp's peak memory", measured, share <= 0.5)
    gap = agreement()
    target("six estimators equal obp's", f"within {gap:.1e}", gap < 1e-9)
    finish()
