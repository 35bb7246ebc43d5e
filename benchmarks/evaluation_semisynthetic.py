"""The semi-synthetic table of Li et al., ICLR 2023 (TDR): python benchmarks/evaluation_semisynthetic.py

Entries are mean relative errors of the estimated log loss on 943 x 1682 cells. Only the number of cells
at each rate matters, so MovieLens itself is not needed.

Inferred, not read from the paper or its code: the top rate's propensity of 1/8 (MRDR's code has 1/2,
which does not give the table), and with it the shares of the two top rates.
"""

import argparse
from dataclasses import replace

import numpy as np
from targets import finish, target

from recausal.evaluation.estimators import ESTIMATORS, Known, Sample, total

CELLS = 943 * 1682
RATES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
SHARES = [0.53, 0.24, 0.14, 0.07, 0.02]
PROPENSITIES = np.array([1 / 16, 1 / 16, 1 / 8, 1 / 4, 1 / 8])
COLUMNS = ["ONE", "THREE", "FIVE", "ROTATE", "SKEW", "CRS"]
PUBLISHED = {
    "naive": [0.0688, 0.0790, 0.1027, 0.1378, 0.0265, 0.1062],
    "eib": [0.5442, 0.5878, 0.6167, 0.2533, 0.3584, 0.1443],
    "ips": [0.0338, 0.0390, 0.0511, 0.0696, 0.0129, 0.0526],
    "dr": [0.0140, 0.0180, 0.0150, 0.0401, 0.0101, 0.0237],
    "tdr": [0.0053, 0.0035, 0.0066, 0.0325, 0.0029, 0.0193],
}


def predictions(level, rng):
    rate = RATES[level]
    for low in range(3):
        flipped = rate.copy()
        flipped[rng.choice(np.flatnonzero(level == low), np.sum(level == 4), replace=False)] = 0.9
        yield flipped
    yield RATES[level - 1]
    yield np.clip(rng.normal(rate, (1 - rate) / 2), 0.1, 0.9)
    yield np.where(rate < 0.6, 0.2, 0.6)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--repeats", type=int, default=20)
repeats = parser.parse_args().repeats
rng = np.random.default_rng(0)
level = np.searchsorted(np.cumsum(SHARES) * CELLS, np.arange(CELLS), side="right")
# Log loss is linear in the label: base + label * slope.
losses = [(guess, -np.log(1 - guess), np.log(1 / guess - 1)) for guess in predictions(level, rng)]

errors = np.zeros((len(PUBLISHED), len(COLUMNS)))
for _ in range(repeats):
    logged = np.flatnonzero(rng.random(CELLS) < PROPENSITIES[level])
    label, noise = (rng.random(CELLS) < RATES[level]).astype(float), rng.random(CELLS)
    inverse = (1 - noise) / PROPENSITIES[level] + noise * CELLS / len(logged)
    ones, weight = np.ones(len(logged)), inverse[logged]
    blank = Sample(
        np.zeros(len(logged), int), ones, ones, weight, np.array([CELLS]), inverse.sum(keepdims=True)
    )
    for column, (guess, base, slope) in enumerate(losses):
        pseudo_label = np.average(guess[logged], weights=weight)
        imputed = Known(
            base[logged] + pseudo_label * slope[logged], np.array([base.sum() + pseudo_label * slope.sum()])
        )
        sample = replace(blank, value=base[logged] + label[logged] * slope[logged], imputed=[imputed])
        ideal = base.sum() + label @ slope
        for row, name in enumerate(PUBLISHED):
            errors[row, column] += abs(total(ESTIMATORS[name].terms(sample), sample) / ideal - 1) / repeats

print(" " * 6 + "".join(f"{name:>17}" for name in COLUMNS))
for (name, published), ours in zip(PUBLISHED.items(), errors, strict=True):
    print(f"{name:6}" + "".join(f"  {a:.4f} ({b:.4f})" for a, b in zip(ours, published, strict=True)))
print("Published figures are in brackets. The top rate's propensity of 1/8 is inferred.")
worst = np.abs(errors - list(PUBLISHED.values())).max()
target("all 30 entries within 0.005", f"the furthest is off by {worst:.4f}", worst <= 0.005)
finish()
