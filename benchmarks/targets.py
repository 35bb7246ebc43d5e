"""What the benchmark scripts share: paired summaries and a line for each target."""

import sys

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


def finish():
    sys.exit(1 if _missed else 0)
