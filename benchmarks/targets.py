"""What the benchmark scripts share: timing, paired summaries and a line for each target."""

import sys
import time
from pathlib import Path

import numpy as np

from recausal.stats.intervals import mean_estimate

_missed = []


def target(name, measured, met):
    print(f"{'met   ' if met else 'MISSED'}  {name}: {measured}", flush=True)
    if not met:
        _missed.append(name)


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
