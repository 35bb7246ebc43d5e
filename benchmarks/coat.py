"""Accuracy on Coat: python benchmarks/coat.py FOLDER

A tenth of the random ratings is given to `train`; the rest is the test. Four stars or more is a positive.
"""

import argparse

import numpy as np
import polars as pl
from targets import finish, paired, target

import recausal as rc

METRICS = ["auc", "uauc", "ndcg@5", "rmse"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--splits", type=int, default=10)
arguments = parser.parse_args()
coat = rc.read_dataset("coat", arguments.folder)
features = {"user_features": coat.user_features, "item_features": coat.item_features}

runs = []
for seed in range(arguments.splits):
    given, test = rc.split(coat.random, test=0.9, seed=seed)
    tests = {"all": test, "unseen": test.join(coat.log, on=["user", "item"], how="anti")}
    options = {"random": given, "seed": seed, "progress": False}
    models = {
        "auto": rc.train(coat.log, **features, **options),
        "tuned naive": rc.train(coat.log, method="naive", **features, **options),
        "auto, no features": rc.train(coat.log, **options),
    }
    print(f"split {seed}: auto chose {models['auto'].method}", flush=True)
    for name, model in models.items():
        for cells, table in tests.items():
            result = rc.evaluate(model, table, metrics=METRICS, positive=4, test_is_random=True)
            runs.append(
                {"cells": cells, "model": name} | {metric: result[metric].value for metric in METRICS}
            )

results = pl.DataFrame(runs)
print(results.group_by("cells", "model").mean().sort("cells", "model").with_columns(pl.col(METRICS).round(4)))
for cells, floors in {"all": {"auc": 0.81, "ndcg@5": 0.63}, "unseen": {"auc": 0.79, "ndcg@5": 0.60}}.items():
    auto, plain = (results.filter(cells=cells, model=name) for name in ("auto", "tuned naive"))
    for metric in METRICS:
        print(
            f"        {cells} cells, {metric}, auto less tuned naive: {paired(auto[metric], plain[metric])}"
        )
    for metric, floor in floors.items():
        mean = np.mean(auto[metric].to_numpy())
        target(f"{cells} cells, {metric} >= {floor}", f"{mean:.4f}", mean >= floor)
finish()
