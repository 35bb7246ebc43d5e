"""How often corrected intervals hold the truth: python benchmarks/evaluation_coverage.py

Each run draws new users, whose chance of logging a pair grows with its rating and the item's visibility.
The truth is the metric over all pairs of 100,000 users. Naive and EIB use no exposure and are biased
here by design, so they are shown and not judged.
"""

import argparse
from collections import defaultdict

import numpy as np
import polars as pl
from targets import finish, target

import recausal as rc
from recausal.evaluation.estimators import ESTIMATORS
from recausal.evaluation.influence import Influence

USERS, ITEMS, K = 400, 40, 5
SETTINGS = [("good", "table"), ("good", "random sample"), ("poor", "table"), ("very poor", "column")]
METRICS = ["rmse", f"dcg@{K}", f"recall@{K}"]
QUALITY, VISIBILITY = np.random.default_rng(0).normal(size=(2, ITEMS))


def world(rng, users):
    liking = 0.6 * QUALITY + 0.4 * rng.normal(size=(users, 1)) + 0.7 * rng.normal(size=(users, ITEMS))
    rating = np.clip(np.round(2.6 + liking + 0.6 * rng.normal(size=liking.shape)), 1, 5)
    return rating, 3.1 + 0.7 * liking + 0.4 * rng.normal(size=liking.shape)


def exposure(rng, rating, overlap, source):
    drive = 0.5 * (rating - 3) + 0.4 * VISIBILITY * (source != "random sample")
    if overlap == "good":
        return np.clip(0.25 * np.exp(0.7 * drive), 0.08, 0.8)
    level, slope, least = (0.07, 1.6, 1e-3) if overlap == "poor" else (0.025, 2.2, 1e-4)
    return np.clip(level * np.exp(slope * drive + 0.5 * rng.normal(size=rating.shape)), least, 0.9)


def corrected(rng, overlap, source):
    rating, score = world(rng, USERS)
    chance = exposure(rng, rating, overlap, source).ravel()
    cells = pl.DataFrame(
        {"user": user, "item": item, "rating": rating.ravel(), "score": score.ravel(), "exposure": chance}
    )
    test = cells.filter(rng.random(len(chance)) < chance).drop("score")
    # A column gives the exposure of logged pairs only, so rare pairs that stay unlogged cannot be seen.
    given = {"exposure": cells if source == "table" else "exposure", "holdout": 1}
    if source == "random sample":
        given = {"exposure": "naive-bayes", "random": cells.filter(rng.random(len(chance)) < 0.05)}
    result = rc.evaluate(cells, test, metrics=METRICS, positive=4, **given)
    for metric, value in truths.items():
        for name, estimator in ESTIMATORS.items():
            found = result[metric, name]
            if source == "table" or name not in ("mr", "tdr"):  # they need the exposure of every pair
                squared = found.map(np.square), value**2
                yield estimator.label, metric, *(squared if metric == "rmse" else (found, value))


def uplift(rng, overlap):
    """Recommending raises the chance of a purchase by an amount that follows the rank, 0.3 at the top."""
    rank = rng.permuted(np.tile(np.arange(1, ITEMS + 1), (USERS, 1)), axis=1).ravel()
    odds = rng.normal(0, 0.6 if overlap == "good" else 2, len(rank)) + (0.5 - rank / ITEMS)
    chance = 1 / (1 + np.exp(-odds))
    treated = rng.random(len(rank)) < chance
    bought = rng.random(len(rank)) < 0.1 + 0.3 * chance + treated * 0.3 / rank
    cells = pl.DataFrame(
        {"user": user, "item": item, "treated": treated, "propensity": chance, "bought": bought}
    )
    places = np.arange(1, ITEMS + 1)
    effect = 0.3 / places
    expected = {f"cp@{K}": effect[:K].mean(), "cdcg": effect @ (1 / np.log2(1 + places)), "car": 0.3}
    result = rc.evaluate(cells.select("user", "item").with_columns(rank=rank), cells, metrics=list(expected))
    return [("Uplift", metric, result[metric], value) for metric, value in expected.items()]


def truth():
    rating, score = world(np.random.default_rng(1), 100_000)
    hits = np.take_along_axis(rating >= 4, np.argsort(-score)[:, :K], axis=1)
    dcg = hits.mean(axis=0) @ (1 / np.log2(np.arange(K) + 2))
    return np.sqrt(np.mean((score - rating) ** 2)), dcg, hits.sum() / np.sum(rating >= 4)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=1000)
parser.add_argument("--seed", type=int, default=2)
arguments = parser.parse_args()
truths = dict(zip(METRICS, truth(), strict=True))
user, item = np.indices((USERS, ITEMS)).reshape(2, -1)

# The normal interval is 1.96 of the estimator's own standard errors each way, so note each as it is used.
normal_width, interval = {}, Influence.estimate


def noting(influence, *given, **named):
    found = interval(influence, *given, **named)
    normal_width[found.value] = 2 * 1.96 * influence.error / influence.doubt
    return found


Influence.estimate = noting

for overlap, source in [*SETTINGS, ("good", "treatment log"), ("poor", "treatment log")]:
    rng, runs = np.random.default_rng(arguments.seed), defaultdict(lambda: defaultdict(list))
    for _ in range(arguments.runs):
        normal_width.clear()
        run = uplift(rng, overlap) if source == "treatment log" else corrected(rng, overlap, source)
        for name, metric, found, value in run:
            told = runs[name][metric]
            if found.value is not None:
                normal = normal_width[min(normal_width, key=lambda each: abs(each - found.value))]
                told.append((not found.excludes(value), found.high - found.low, normal))

    setting, judged = f"{overlap} overlap, from a {source}", []
    print(f"{setting}: share of runs with a number, their coverage, width / normal width")
    for name, metrics in runs.items():
        line = f"  {name:9}"
        for metric, told in metrics.items():
            held, width, normal = np.mean(told, axis=0) if told else [np.nan] * 3
            figures = len(told) / arguments.runs, held, width / normal
            line += "{:>10} {:.3f} {:.3f} {:.2f}".format(metric, *figures)
            judged += [figures] * (name not in ("Naive", "EIB"))
        print(line)
    (answered, held, _), widest = np.nanmin(judged, axis=0), np.nanmax(judged, axis=0)[2]
    target(f"{setting}, coverage >= 93%", f"lowest {held:.1%}", held >= 0.93)
    if overlap == "good":
        target(f"{setting}, always a number", f"lowest {answered:.1%}", answered == 1)
        target(f"{setting}, at most 1.3x the normal width", f"widest {widest:.2f}x", widest <= 1.3)
finish()
