"""Accuracy against a known truth: python benchmarks/simulated.py

Shops of 1,000 users and 300 items, 30 ratings a user, and 200 random ratings.
"""

import argparse
from collections import Counter

import numpy as np
import polars as pl
from targets import finish, paired, target

import recausal as rc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=10)
parser.add_argument("--first-seed", type=int, default=100)
parser.add_argument("--worlds", nargs="*")
arguments = parser.parse_args()

WORLDS = {
    "rating": {"selection": 0.7},
    "rating and popularity": {"selection": 0.7, "popularity": 1.0},
    "rating, strongly": {"selection": 1.1},
    "uniform": {"selection": 0.0},
}


def run(seed, dials):
    world = rc.simulate.shop(random_rows=200, seed=seed, **dials)
    truth, options = world.truth(), {"seed": seed, "progress": False}
    auto = rc.train(world.log, world.random, **options)
    pooled = rc.train(world.log, world.random, method="naive", **options).predict(truth)
    predictions = {
        "auto": auto.predict(truth),
        "plain": rc.train(world.log, method="naive", **options).predict(truth),
        "mean corrected": pooled - pooled.mean() + world.random["rating"].mean(),
    }
    for name, score in predictions.items():
        # Errors are measured within the scale of stars; ranks before that, so that no model is given ties.
        error = np.clip(score, 1, 5) - truth["rating"].to_numpy()
        ranked = rc.evaluate(
            truth.select("user", "item", score=score), truth, metrics=["ndcg@10"], positive=4
        )
        yield {
            "model": name,
            "chosen": auto.method,
            "rmse": np.sqrt(np.mean(error**2)),
            "ndcg": ranked["ndcg@10"].value,
        }


for name in arguments.worlds or WORLDS:
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    results = pl.DataFrame([row for seed in seeds for row in run(seed, WORLDS[name])])
    auto, plain, corrected = (results.filter(model=model) for model in ("auto", "plain", "mean corrected"))
    print(f"\nExposure: {name}. auto chose {dict(Counter(auto['chosen']))}")
    print(results.group_by("model", maintain_order=True).agg(pl.col("rmse", "ndcg").mean().round(4)))
    change = auto["rmse"].mean() / plain["rmse"].mean() - 1
    if name == "uniform":
        ranking = auto["ndcg"].mean() / plain["ndcg"].mean() - 1
        target("RMSE within 2% of the plain model's", f"{change:+.2%}", change <= 0.02)
        target("nDCG@10 within 2% of the plain model's", f"{ranking:+.2%}", ranking >= -0.02)
        continue
    target("RMSE at least 25% below the plain model's", f"{change:+.1%}", change <= -0.25)
    error, ranking = (paired(auto[metric], corrected[metric]) for metric in ("rmse", "ndcg"))
    target("RMSE below the mean-corrected model's", error, error.high < 0)
    target("nDCG@10 above the mean-corrected model's", ranking, ranking.low > 0)
finish()
