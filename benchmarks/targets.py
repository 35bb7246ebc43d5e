"""What the benchmark scripts share: timing, paired summaries and a line for each target."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

from recausal.stats.intervals import mean_estimate

RACES = "RECAUSAL_RACES"  # names the file in which `peers.py` collects them
_missed = []


def target(name, measured, met):
    print(f"{'met   ' if met else 'MISSED'}  {name}: {measured}", flush=True)
    if not met:
        _missed.append(name)


def race(job, ours, peer, theirs, least, detail="", *, as_good=True):
    """The target that our seconds are a `least`-th of the peer's, for an answer that is `as_good`."""
    met = bool(theirs >= least * ours and as_good)
    measured = f"{theirs / ours:.1f}x ({ours:.3g} s against {theirs:.3g} s){detail and '; '}{detail}"
    target(f"{job}, at least {least}x {peer}", measured, met)
    if RACES in os.environ:
        with Path(os.environ[RACES]).open("a") as races:
            found = {"job": job, "ours": ours, "peer": peer, "theirs": theirs, "least": least, "met": met}
            print(json.dumps(found), file=races)


def paired(ours, theirs):
    """The mean difference over runs, with its 95% interval."""
    return mean_estimate(np.subtract(ours, theirs))


def timed(job, repeats):
    """The best time, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_megabytes():
    """Of this process so far. Linux only."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def finish():
    sys.exit(1 if _missed else 0)
