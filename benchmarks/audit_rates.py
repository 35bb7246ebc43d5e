"""False alarms, power and coverage of the audit: python benchmarks/audit_rates.py [PART ...]

Every rate is from `--runs` simulated audits at the 5% level, through the public functions.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

import numpy as np
import polars as pl
from targets import finish, target

import recausal as rc
from recausal.audit.watching import checkpoint

RANKERS = {name: {"ranker": name} for name in ("linear", "bent", "multiplicative", "interacting")}
RANKERS |= {f"noise {noise}": {"noise": noise} for noise in (0.02, 0.1, 0.5)}
INPUTS = {"shown": {"shown": "shown"}, "ranked": {"position": "position", "shown": "shown"}}


def simulate(seed, **world):
    lists = rc.simulate.ranked_lists(seed=seed, **world)
    return lists, lists.columns[-3:]


def verdict(seed, world, form, later, test="robust"):
    """One long series has no clusters, so the test must find its own blocks."""
    before, features = simulate(2 * seed, **world)
    after, _ = simulate(2 * seed + 1, **world | later)
    cluster = "none" if world["trajectories"] == 1 else "trajectory"
    after = after.with_columns(pl.col("trajectory") + world["trajectories"], pl.col("item") + len(before))
    return rc.audit.change(before, after, features, cluster=cluster, test=test, **INPUTS[form]).verdict


def covers(seed, world, form):
    lists, features = simulate(seed, toxicity=2, **world)
    fit = rc.audit.fit(lists, features, **INPUTS[form])
    return [not fit.ratio(name, "pop").excludes(true) for name, true in (("tox", 0.2), ("profit", 0.5))]


def first_alarm(seed, world, later):
    """200 looks, one after each trajectory; `later` holds from the 100th.

    Looks at the same size are one test.
    """
    (early, features), (late, _) = (
        simulate(2 * seed, trajectories=100, **world),
        simulate(2 * seed + 1, trajectories=100, **world | later),
    )
    history = pl.concat([early, late.with_columns(pl.col("trajectory") + 100, pl.col("list_id") + 500)])
    for look in {checkpoint(5 * look)[0]: look for look in range(1, 201)}.values():
        if (watch := rc.audit.watch(history.head(50 * look), features, shown="shown")).alarm:
            return look, watch.earliest <= 500 <= watch.latest
    return None


def rates(name, **options):
    """Each cell has its own seeds."""
    rates.cell += 1
    seeds = range(1_000_000 * rates.cell, 1_000_000 * rates.cell + ARGUMENTS.runs)
    return list(POOL.map(partial(name, **options), seeds, chunksize=10))


def shares(world, form, later, test="robust"):
    verdicts = np.array(rates(verdict, world=world, form=form, later=later, test=test))
    return np.mean(verdicts == "changed"), np.mean(verdicts == "cannot tell")


def level(sizes):
    for size, (ranker, world), form, drift in product(sizes, RANKERS.items(), INPUTS, (True, False)):
        if size == "series":
            world = world | {"trajectories": 1, "steps": 600, "turnover": 0.1}
        alarms, unsure = shares({"trajectories": size} | world, form, {"drift": drift})
        name = f"no change, N={size}, {ranker}, {form}, {'drift' if drift else 'no drift'}"
        target(name, f"{alarms:.1%} false alarms, {unsure:.1%} cannot tell", alarms <= 0.07 and unsure < 0.1)


def rule(sizes):
    for size, form in product(sizes, INPUTS):
        alarms, unsure = shares({"trajectories": size, "ranker": "rule"}, form, {"drift": True})
        target(
            f"hard rule, drift, N={size}, {form}",
            f"{alarms:.1%} false alarms, {unsure:.1%} cannot tell",
            alarms <= 0.1,
        )


def power():
    found, _ = shares({"trajectories": 120}, "shown", {"toxicity": 0.3})
    target("power at 0.3, N=120, shown, at least 80%", f"{found:.1%}", found >= 0.8)
    others = [
        (70, "shown", False, "robust"),
        (120, "shown", True, "robust"),
        (70, "ranked", False, "robust"),
        (120, "ranked", True, "robust"),
    ]
    for size, form, drift, test in [*others, (120, "shown", False, "wald"), (700, "shown", False, "wald")]:
        found, _ = shares({"trajectories": size}, form, {"toxicity": 0.3, "drift": drift}, test)
        print(
            f"        power at 0.3, N={size}, {form}, {'drift' if drift else 'no drift'}, {test}: "
            f"{found:.1%}",
            flush=True,
        )
    alarms, _ = shares({"trajectories": 120}, "shown", {"drift": True}, "wald")
    print(f"        no change, N=120, shown, drift, wald: {alarms:.1%} false alarms", flush=True)


def coverage():
    for size, noise, form in product((10, 40, 120, 1000), (0, 0.1, 0.5), INPUTS):
        covered = np.mean(rates(covers, world={"trajectories": size, "noise": noise}, form=form))
        target(
            f"coverage of ratios, N={size}, noise {noise}, {form}", f"{covered:.1%}", 0.93 <= covered <= 0.98
        )


def watch():
    alarms = np.mean(
        [
            each is not None
            for each in rates(first_alarm, world={"noise": 0.1, "ranker": "bent"}, later={"drift": True})
        ]
    )
    target(
        "watch, 200 looks, bent noisy ranker, drift from the 100th",
        f"{alarms:.1%} of histories",
        alarms <= 0.05,
    )


def watch_power():
    found = [each for each in rates(first_alarm, world={}, later={"toxicity": 2}) if each]
    looks, dated = np.array(found).T
    print(
        f"        watch, toxicity 2 from the 100th look: found in {len(found) / ARGUMENTS.runs:.0%}, a "
        "median of "
        f"{np.median(looks) - 100:.0f} looks later; the range holds the true moment in {dated.mean():.0%}"
    )


PARTS = {
    "power": power,
    "coverage": coverage,
    "rule": partial(rule, [40, 120]),
    "watch": watch,
    "watch-power": watch_power,
}
PARTS |= {f"level-{size}": partial(level, [size]) for size in (40, 120, "series", 1000)}
PARTS |= {"rule-1000": partial(rule, [1000])}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar=f"{{{','.join(PARTS)}}}")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--first-cell", type=int, default=1000, help="another value gives other seeds")
    ARGUMENTS = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = "1"
    with ProcessPoolExecutor(ARGUMENTS.processes, get_context("spawn")) as POOL:
        for part in ARGUMENTS.parts:
            rates.cell = ARGUMENTS.first_cell + 100 * list(PARTS).index(part)
            PARTS[part]()
    finish()
