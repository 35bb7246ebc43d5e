"""Coverage of `offpolicy`'s 95% intervals: python benchmarks/offpolicy_coverage.py [--runs 1000]

Every run draws a log of 5,000 rounds from a world whose truth is known exactly. Widths are compared with
the normal interval of the same estimator on the same log, clustered where users come back.
"""

import argparse

import numpy as np
import polars as pl
from targets import finish, target

import recausal as rc
from recausal.evaluation.policies import estimators
from recausal.stats.skewed import NORMAL

WORLDS = {
    "clicks": {},
    "rare clicks": {"rewards": "rare"},
    "revenue": {"rewards": "revenue"},
    "clusters": {"visits": 25},
}
OVERLAPS = {"good": 0.3, "poor": 1.5}
UNBIASED = ["ips", "snips", "dr"]


def spy_on_normal_intervals():
    """Each estimate's plain normal interval, from the same terms, DR's cross-fitted ones included."""
    normal, original = {}, estimators.Sample.estimate

    def estimate(sample, mean):
        errors = estimators.by_cluster(mean.deviations, sample.cluster) / len(mean.deviations)
        found = original(sample, mean)
        normal[found] = NORMAL * np.sqrt(errors @ errors)
        return found

    estimators.Sample.estimate = estimate
    return normal


def measure(name, overlap, runs, normal):
    covered, widths, plain, effective = {}, {}, [], []
    for seed in range(runs):
        world = rc.simulate.bandit(mismatch=OVERLAPS[overlap], world=seed % 10, seed=seed, **WORLDS[name])
        normal.clear()
        result = rc.offpolicy(world.log, target=world.target)
        effective.append(result.overlap.effective_rows)
        if result.best.value is None:
            continue
        found = {key: result[key] for key in [*UNBIASED, "switch", "shrinkage", "dm"]} | {"best": result.best}
        for key, estimate in found.items():
            covered.setdefault(key, []).append(not estimate.excludes(world.value))
        covered.setdefault("gain", []).append(not result.gain.excludes(world.value - world.logged_value))
        for key in [*UNBIASED, "best"]:
            widths.setdefault(key, []).append((found[key].high - found[key].low, 2 * normal[found[key]]))
        plain.append(abs(result["snips"].value - world.value) <= normal[result["snips"]])

    label, answered = f"{name}, {overlap} overlap", len(plain) / runs
    print(
        f"{label}: median effective sample {np.median(effective):.0f}; a number in {answered:.1%} of runs; "
        f"the normal interval of SNIPS covers {np.mean(plain):.1%}"
    )
    rates = {key: np.mean(hits) for key, hits in covered.items()}
    shown = ", ".join(f"{key} {rate:.1%}" for key, rate in rates.items())
    target(f"{label}, coverage >= 93%", shown, min(rates.values()) >= 0.93)
    if overlap == "good":
        ratios = {key: np.divide(*np.mean(pairs, axis=0)) for key, pairs in widths.items()}
        shown = ", ".join(f"{key} {ratio:.2f}x" for key, ratio in ratios.items())
        target(f"{label}, always a number", f"{answered:.1%}", answered == 1)
        target(f"{label}, mean width <= 1.3x normal", shown, max(ratios.values()) <= 1.3)


def draw(rng, rows, logger, policy, rate):
    item = rng.choice(len(logger), rows, p=logger)
    click = rng.random(rows) < rate[item]
    return pl.DataFrame({"item": item, "click": click, "p_logged": logger[item], "p_new": policy[item]})


def blind_spot(runs):
    """The best item gets 4% of the target's choices, and one row of the log on average."""
    logger, policy, rate = np.array([[0.0005, 0.6995, 0.3], [0.04, 0.4, 0.56], [0.9, 0.1, 0.1]])
    forms = {"column": "p_new", "table": pl.DataFrame({"item": range(3), "probability": policy})}
    for name, form in forms.items():
        rng, hits = np.random.default_rng(0), []
        unnoted = 0
        for _ in range(runs):
            result = rc.offpolicy(draw(rng, 2000, logger, policy, rate), target=form, estimators="snips")
            if result.best.value is not None:
                hits.append(not result.best.excludes(policy @ rate))
                unnoted += not hits[-1] and not result.overlap.short
        shown = f"{np.mean(hits):.1%}, with a number in {len(hits) / runs:.1%} of runs"
        print(f"Known blind spot, target as a {name}: covers {shown}; {unnoted / runs:.1%} miss with no note")


def limited_mean(runs):
    """An item that earns just the declared limit gets 30% of the target's choices, and 16 rows on average."""
    logger, policy, rate = np.array([[0.002, 0.698, 0.3], [0.3, 0.3, 0.4], [0.05, 0.005, 0.005]])
    rng, hits = np.random.default_rng(0), []
    for _ in range(runs):
        log = draw(rng, 8000, logger, policy, rate)
        best = rc.offpolicy(log, target="p_new", estimators="snips", max_mean=0.05).best
        if best.value is not None:
            hits.append(not best.excludes(policy @ rate))
    target("max_mean at its limit, coverage >= 93%", f"{np.mean(hits):.1%}", np.mean(hits) >= 0.93)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=1000)
    runs, normal = parser.parse_args().runs, spy_on_normal_intervals()
    for name in WORLDS:
        for overlap in OVERLAPS:
            measure(name, overlap, runs, normal)
    limited_mean(runs)
    blind_spot(runs)
    finish()
