"""Agreement with `ranx`, and speed beside it: python benchmarks/evaluation_ranx.py

Needs `pip install ranx`. Both start from the same two pandas frames with text ids, which `ranx` requires.
Its compilation is done first and not timed.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
import ranx
from targets import finish, race, target, timed

import recausal as rc


def tables(users, listed, items=5000, liked=5):
    """Lists without ties, where the definitions agree, and a test in which each user has positives."""
    rng = np.random.default_rng(0)
    drawn = (rng.integers(items, size=(users, 1)) + 37 * np.arange(2 * listed)) % items
    chosen = np.argsort(rng.random(drawn.shape), axis=1)[:, :liked]
    user_ids, item_ids = (
        np.array([f"{x}{n}" for n in range(size)], object) for x, size in [("u", users), ("i", items)]
    )

    def frame(item, **columns):
        ids = {"user": user_ids.repeat(item.shape[1]), "item": item_ids[item.ravel()]}
        return pd.DataFrame({key: pd.Series(each, dtype=object) for key, each in ids.items()} | columns)

    scores = frame(drawn[:, :listed], score=rng.random(users * listed))
    return scores, frame(np.take_along_axis(drawn, chosen, axis=1), relevance=1)


def theirs(scores, test, metrics):
    qrels, run = (
        ranx.Qrels.from_df(test, "user", "item", "relevance"),
        ranx.Run.from_df(scores, "user", "item"),
    )
    return ranx.evaluate(qrels, run, metrics)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--users", type=int, default=100_000)
parser.add_argument("--listed", type=int, default=20, help="items in each user's list")
arguments = parser.parse_args()
warnings.filterwarnings("ignore", message=".*unsafe cast")

start, small = time.perf_counter(), tables(500, 20)
metrics = [f"{family}@{k}" for family in ("ndcg", "dcg", "precision", "recall") for k in (1, 3, 10, 30)]
ours, expected = rc.evaluate(*small, metrics=metrics), theirs(*small, metrics)
print(f"        compiling ranx took {time.perf_counter() - start:.0f} s")
gap = max(abs(ours[name].value - expected[name]) for name in metrics)
target(f"{len(metrics)} ranking metrics equal ranx's to 1e-6", f"largest gap {gap:.1e}", gap <= 1e-6)

large = tables(arguments.users, arguments.listed)
our_time, found = timed(lambda: rc.evaluate(*large, metrics="ndcg@10")["ndcg@10"], 3)
their_time, value = timed(lambda: theirs(*large, "ndcg@10"), 1)
target("the large nDCG@10 agrees too", f"{found} and {value:.6f}", abs(found.value - value) <= 1e-6)
race(f"nDCG@10 of {arguments.users:,} users", our_time, "ranx", their_time, 10)
finish()
