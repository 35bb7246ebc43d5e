"""False alarms, detection and speed of `diagnose`: python benchmarks/diagnosis.py

Feeds have 1,000 users, 200 items and 20,000 rows, and shops 1,000 users, 300 items and 30,000 rows,
unless their name says otherwise.
"""

import argparse
from collections import Counter

import polars as pl
from targets import finish, peak_megabytes, target, timed

import recausal as rc
from recausal.simulate.feeds import feed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=200, help="for each unbiased world; a quarter for the others")
parser.add_argument("--rows", type=int, default=5_000_000, help="of the log that is timed; 0 skips it")
arguments = parser.parse_args()


def feeds(change=lambda log: log, **dials):
    return lambda seed: [change(feed(seed=seed, **dials))]


def shops(**dials):
    def tables(seed):
        world = rc.simulate.shop(seed=seed, **dials)
        return world.log.with_columns(exposure=world.exposure), world.random

    return tables


def misreported(propensity):
    return feeds(lambda log: log.with_columns(propensity=propensity), popularity=0.7)


UNBIASED = {
    "feed": feeds(),
    "feed, sorted by quality": feeds(ranking=2),
    "feed, 40 users and 20 items": feeds(users=40, items=20),
    "feed, 150 users and 30 items": feeds(users=150, items=30),
    "feed, 10,000 items": feeds(items=10_000),
    "feed, 1,500 rows and 5,000 items": feeds(users=300, lists_per_user=1, items=5000),
    "feed, no user column": feeds(lambda log: log.drop("user"), users=300),
    "shop, 300 random rows": shops(selection=0),
    "shop, 50 users and 60 random rows": shops(
        selection=0, users=50, items=60, rows_per_user=8, random_rows=60
    ),
    "shop, 2 rows a user": shops(selection=0, rows_per_user=2),
}
PLANTED = {
    "popularity 0.7": ("popularity", feeds(popularity=0.7)),
    "popularity 0.7, 10,000 items": ("popularity", feeds(popularity=0.7, items=10_000)),
    "drift 0.6": ("drift", feeds(drift=0.6)),
    "selection 0.4": ("selection", shops(selection=0.4)),
    "position 0.4, sorted by quality": ("position", feeds(position=0.4, ranking=2)),
    "duration 0.3": ("duration", feeds(duration=0.3)),
    "clickbait 0.15": ("clickbait", feeds(clickbait=0.15)),
    "popularity 1.6": ("overlap", feeds(popularity=1.6)),
    "propensities halved": ("propensities", misreported(pl.col("propensity") / 2)),
    "propensities logged as uniform": ("propensities", misreported(1 / 200)),
}
# Another bias is present, and must not be taken for this one.
CONTROLS = {
    "right propensities, popularity 1": ("propensities", feeds(popularity=1)),
    "right propensities, popularity 2": ("propensities", feeds(popularity=2)),
    "right exposure, selection and popularity": ("propensities", shops(popularity=1)),
    "steady popularity 1.5": ("drift", feeds(popularity=1.5)),
    "position 1, sorted by quality": ("clickbait", feeds(position=1, ranking=2)),
}


def findings(world, runs):
    return [list(rc.diagnose(*world(seed)).findings) for seed in range(runs)]


if arguments.rows:
    users = arguments.rows // 50
    large = feed(users, 20_000, lists_per_user=5, slots=10, popularity=1, position=0.5, duration=0.5)
    for name, log in {"logged": large, "estimated": large.drop("propensity")}.items():
        seconds, _ = timed(lambda log=log: rc.diagnose(log), 1)
        target(f"{len(log):,} rows, {name} propensities, within 10 s", f"{seconds:.1f} s", seconds < 10)
    print(f"Peak memory, with the simulation: {peak_megabytes():,.0f} MB")

for name, world in UNBIASED.items() if arguments.runs else ():
    runs = findings(world, arguments.runs)
    rate, which = sum(map(bool, runs)) / len(runs), dict(Counter(each for run in runs for each in run))
    target(f"Any finding in under 5%, {name}", f"{rate:.1%} {which or ''}", rate < 0.05)
for worlds, planted in ((PLANTED, True), (CONTROLS, False)) if arguments.runs else ():
    for name, (check, world) in worlds.items():
        runs = findings(world, max(arguments.runs // 4, 1))
        rate = sum(check in run for run in runs) / len(runs)
        goal, met = ("at least 80%", rate >= 0.8) if planted else ("under 5%", rate < 0.05)
        target(f"{check} found in {goal}, {name}", f"{rate:.0%}", met)
finish()
