"""Speed of `audit fit` beside the peers, in one run: python benchmarks/audit_speed.py

Needs `pip install pyfixest statsmodels`. Lists have 20 items and 10 features; 10 lists make a cluster.
"""

import argparse
import subprocess
import sys

import numpy as np
import polars as pl
from targets import finish, peak_megabytes, race, target, timed

import recausal as rc

FEATURES = [f"x{number}" for number in range(10)]


def ranked_rows(rows):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.normal(size=rows) for name in FEATURES})
    score = sum(
        weight * frame[name].to_numpy() for weight, name in zip(np.linspace(-1, 1, 10), FEATURES, strict=True)
    )
    position = 1 + np.argsort(np.argsort(-(score + rng.gumbel(size=rows)).reshape(-1, 20))).ravel()
    return frame.with_columns(
        list_id=np.arange(rows) // 20,
        cluster=np.arange(rows) // 200,
        position=position,
        shown=(position <= 5) * 1,
    )


def ours(frame, **form):
    fit = rc.audit.fit(frame, FEATURES, list_id="list_id", cluster="cluster", **form)
    return np.array([each.value for each in fit.weights.values()])


def compare(name, ratio, frame, form, theirs):
    our_time, our_weights = timed(lambda: ours(frame, **form), 3)
    their_time, their_weights = theirs
    gap = np.abs(our_weights - their_weights).max()
    job = f"`audit fit`, {len(frame):,} rows with `{next(iter(form))}`"
    race(job, our_time, name, their_time, ratio, f"weights differ by {gap:.0e}", as_good=gap < 1e-4)


def peers(ranked_size):
    import pyfixest
    from statsmodels.duration.hazard_regression import PHReg

    frame = ranked_rows(1_000_000).to_pandas()

    def feglm(rows):
        return (
            pyfixest.feglm(
                f"shown ~ {' + '.join(FEATURES)} | list_id", rows, family="logit", vcov={"CRV1": "cluster"}
            )
            .coef()
            .to_numpy()
        )

    def phreg(rows):
        return (
            PHReg(rows["position"], rows[FEATURES], strata=rows["list_id"])
            .fit(groups=rows["cluster"].to_numpy())
            .params
        )

    feglm(frame.head(2000))
    compare("pyfixest.feglm", 10, frame, {"shown": "shown"}, timed(lambda: feglm(frame), 2))
    frame = frame.head(ranked_size)
    compare("statsmodels PHReg", 100, frame, {"position": "position"}, timed(lambda: phreg(frame), 1))


def one_size(rows):
    """Prints the time, and the peak memory of this process. Linux only."""
    frame = ranked_rows(rows)
    ours(frame.head(20_000), shown="shown")
    seconds, _ = timed(lambda: ours(frame, shown="shown"), 3)
    print(seconds, peak_megabytes())


def growth():
    small, large = (
        [*map(float, subprocess.check_output([sys.executable, __file__, "--one-size", str(rows)]).split())]
        for rows in (1_000_000, 10_000_000)
    )
    for name, unit, first, second in zip(("time", "peak memory"), ("s", "MB"), small, large, strict=True):
        target(
            f"10M rows, {name} at most 12x that of 1M",
            f"{second / first:.1f}x ({first:.4g} to {second:.4g} {unit})",
            second <= 12 * first,
        )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--ranked-rows", type=int, default=1_000_000, help="PHReg takes minutes on a million")
parser.add_argument("--quick", action="store_true", help="leave out the run on 10M rows")
parser.add_argument("--one-size", type=int, help=argparse.SUPPRESS)
arguments = parser.parse_args()
if arguments.one_size:
    one_size(arguments.one_size)
else:
    peers(arguments.ranked_rows)
    if not arguments.quick:
        growth()
    finish()
