"""Which division of the rows suits a line-up's goal."""

from dataclasses import replace

import numpy as np

from recausal.training.candidates import LineUp
from recausal.training.evidence import Evidence
from recausal.training.folds import NEVER_HELD, SLICES, Division, divide

_GRADIENT_FOLDS = 2
_LATE_SHARE = 0.25
_LATE_ROWS = 90_000  # over the number of folds, so that the folds together hold a tenth of this
_MOST_LATE_FOLDS = 3
_FITTED_ROWS = 400_000  # in all the late folds of one trial


def divided(evidence: Evidence, line_up: LineUp, folds: int | None) -> Division:
    """`folds` is the most that there may be."""
    descends = any(method.solver == "gradient" for method in line_up.everyone)
    in_order = any(method.backbone and method.backbone.reads == "sequence" for method in line_up.everyone)
    folds = folds or (_GRADIENT_FOLDS if descends else SLICES)
    if line_up.problem == "popularity" and not in_order:
        # A late period has fashions of its own, and would reward the model that happens to foresee them.
        untimed = replace(evidence, log=replace(evidence.log, time=None))
        return replace(divide(untimed, folds), evidence=evidence)
    if line_up.problem == "nothing" and evidence.log.kind == "events" and (late := _late(evidence, folds)):
        return late
    return divide(evidence, folds)


def _late(evidence: Evidence, folds: int) -> Division | None:
    """Short slices from the log's end. Over a long one a model goes stale, and the blandest does best."""
    log = evidence.log
    folds = int(np.clip(_FITTED_ROWS // len(log), 1, min(folds, _MOST_LATE_FOLDS)))
    share = max(_LATE_SHARE, _LATE_ROWS / folds / len(log))
    if log.time is None or share >= 1:
        return None
    late = log.time >= np.quantile(log.time, 1 - share, method="higher")
    division = divide(replace(evidence, log=log.take(late)), folds)
    part = np.full(len(log), NEVER_HELD, np.int8)
    part[late] = division.part
    return replace(division, evidence=evidence, part=part) if division.by_time else None
