"""Coat's RMSE from biased ratings, beside the truth: python benchmarks/evaluation_coat.py FOLDER

A plain model is fitted to 80% of the self-selected ratings and evaluated on the rest. A tenth of the
random ratings may inform the exposure. The others, less those in training, give the truth.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import recausal as rc

HOLDOUT = 0.2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--splits", type=int, default=5)
arguments = parser.parse_args()
coat = rc.read_dataset("coat", arguments.folder)
matrix = np.loadtxt(next(arguments.folder.rglob("propensities.ascii")))
user, item = np.indices(matrix.shape).reshape(2, -1)
shipped = pl.DataFrame({"user": user, "item": item, "exposure": matrix.ravel()})

runs = []
for seed in range(arguments.splits):
    train, test = rc.split(coat.log, test=HOLDOUT, seed=seed)
    given, random = rc.split(coat.random, test=0.9, seed=seed)
    model = rc.train(train, method="naive", tune=False, progress=False)
    unseen = random.join(train, on=["user", "item"], how="anti")
    truth = rc.evaluate(model, unseen, metrics="rmse", test_is_random=True)["rmse"]
    found = {"truth, from random ratings": truth, "naive": rc.evaluate(model, test, metrics="rmse")["rmse"]}
    sources = {
        "Coat's propensities": {"exposure": shipped},
        "raked": {"random": given},
        "naive-bayes": {"exposure": "naive-bayes", "random": given},
        "popularity": {"exposure": "popularity"},
    }
    for source, options in sources.items():
        result = rc.evaluate(model, test, metrics="rmse", holdout=HOLDOUT, **options)
        found |= {f"{name}, {source}": result["rmse", name] for name in ("ips", "snips", "dr")}
    if not seed:
        print("RMSE on the first split\n" + "\n".join(f"  {name:30}{each}" for name, each in found.items()))
    runs += [(name, float(each), float(each) - truth.value) for name, each in found.items()]

frame = pl.DataFrame(runs, ["estimate", "rmse", "less the truth"], orient="row")
print(f"Means of {arguments.splits} splits")
for name, rmse, bias in frame.group_by("estimate", maintain_order=True).mean().rows():
    print(f"  {name:30}{rmse:.3f}  {bias:+.3f}")
