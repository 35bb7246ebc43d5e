"""Every method and backbone at 100,000 users, 100,000 items and 1M rows: python benchmarks/method_memory.py

Each is fitted untuned in a process of its own. Gradient fits run one epoch: later ones need no more.
"""

import argparse
import subprocess
import sys
import time
import warnings

import numpy as np
import polars as pl
from targets import finish, peak_megabytes, target

import recausal as rc
from recausal.methods.registry import recipes_of

IDS, ROWS = 100_000, 1_000_000


def impressions(rows, seed, even):
    rng = np.random.default_rng(seed)
    user, item = ((IDS * rng.random(rows) ** (1 if even else 2)).astype(int) for _ in range(2))
    if not even:
        user[:IDS], item[:IDS] = rng.permutation(IDS), rng.permutation(IDS)
    appeal = 0.5 + 0.2 * np.sin(user) * np.cos(item) + 0.2 * np.sin(item)
    position = rng.integers(1, 6, rows)
    click = rng.random(rows) < appeal * position**-0.3
    columns = {"conversion": click & (rng.random(rows) < appeal), "treated": rng.random(rows) < 0.5}
    columns |= {"duration": item % 60 + 1, "watch_time": click * appeal * (item % 60 + 1), "shelf": item % 4}
    return pl.DataFrame(
        {"user": user, "item": item, "click": click, "position": position, "time": np.arange(rows)} | columns
    )


def fit(name, backbone):
    method = recipes_of(name)[0]
    random = impressions(10_000, 1, even=True) if "random" in method.needs else None
    brief = (
        {"iterations": 1}
        if backbone != "mf" or method.solver == "gradient" or method.visits_all_cells
        else {}
    )
    # Those of a simulator or sampler that is trained first.
    brief |= {
        each: 1
        for each in ("simulator_iterations", "sampler_iterations")
        if each in method.settings.model_fields
    }
    for role in ("user", "item"):
        if f"{role}_features" in method.needs:
            brief[f"{role}_features"] = pl.DataFrame({role: np.arange(IDS)}).with_columns(
                cover=pl.col(role) % 4, topic=pl.format("t{}", pl.col(role) % 20)
            )
    brief |= (
        {"correct": "shelf"} if "confounder" in method.needs else {"cover": "cover"} if name == "cr" else {}
    )
    log, start = impressions(ROWS, 0, even=False), time.perf_counter()
    brief |= {"sensitive": "cover"} if "sensitive" in method.settings.model_fields else {}
    if "unfair" in method.needs:
        log = log.with_columns(unfair=pl.col("click") & (pl.col("user") % 3 == 0) & (pl.col("shelf") == 0))
    if name == "cpr":  # Rows that share a user and a time are a list.
        log = log.with_columns(pl.col("time") % 2)
    with warnings.catch_warnings(record=True) as said:
        model = rc.train(
            log,
            random,
            method=name,
            backbone=backbone if method.backbones else None,
            tune=False,
            progress=False,
            **brief,
        )
    model.recommend(range(100))
    print(f"{peak_megabytes():.0f} MB, {time.perf_counter() - start:.1f} s", *(each.message for each in said))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "cases", nargs="*", help="as in dr:ncf; by default every method, and two on every backbone"
)
parser.add_argument("--here", action="store_true", help="fit the first case in this process")
arguments = parser.parse_args()
if arguments.here:
    fit(*arguments.cases[0].split(":"))
    sys.exit()
natural = {name: recipes_of(name)[0].natural_backbone.name for name in rc.list_methods()["name"]}
cases = [f"{name}:{backbone}" for name, backbone in natural.items() if backbone != "ease"]  # ease refuses
cases += [f"{name}:{backbone}" for backbone in recipes_of("bpr")[0].backbones[1:] for name in ("bpr", "dr")]
for case in arguments.cases or [*cases, "bal-autodebias:lightgcn"]:
    measured = subprocess.check_output([sys.executable, __file__, "--here", case], text=True).strip()
    target(f"{case} under 2 GB", measured, int(measured.split()[0]) < 2000)
finish()
