"""`auto` beside named methods, on validation rows only: python benchmarks/auto_validation.py FOLDER

FOLDER holds coat, adressa, ciao and kuairand_pure. validation_cases.py says what is held out. Higher is
better. Each line after a case's first is that method less the first, with an interval over the runs.
A method such as auto+dcf is the mean of two tuned models' predictions, for any case but adressa and ciao.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
from targets import paired
from validation_cases import CASES

import recausal as rc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
parser.add_argument("--methods", nargs="+", default=["auto"])
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--trials", type=int, default=10)
arguments = parser.parse_args()


class Blend:
    def __init__(self, models):
        self.models = models

    def predict(self, pairs):
        return np.mean([model.predict(pairs) for model in self.models], axis=0)


def trained(method, options, seed):
    """The model, and what was chosen."""
    models = [
        rc.train(**options, method=part, trials=arguments.trials, seed=seed, progress=False)
        for part in method.split("+")
    ]
    return models[0] if len(models) == 1 else Blend(models), "+".join(model.record.label for model in models)


for name in arguments.cases:
    runs, first = [CASES[name](arguments.folder, run) for run in range(arguments.runs)], None
    for method in arguments.methods:
        start = time.process_time()
        try:
            models, chosen = zip(
                *(trained(method, run[0], seed) for seed, run in enumerate(runs)), strict=True
            )
        except rc.InputError as refusal:
            print(f"{name:13}{method:9}{refusal}")
            continue
        seconds = (time.process_time() - start) / len(runs)
        scores = [score(model) for model, (_, score) in zip(models, runs, strict=True)]
        gap, first = f"{paired(scores, first):+.4f}" if first else "", first or scores
        figures = f"{np.mean(scores):.4f} {np.round(scores, 3)} {gap} {seconds:.1f} CPU s"
        print(f"{name:13}{method:9}{figures} {dict(Counter(chosen))}", flush=True)
