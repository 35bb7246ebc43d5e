"""What the tables' contents rule out or make slow, said before any training."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from recausal.data.log import Log
from recausal.data.roles import CONVERSION, TIME, TREATED, UNFAIR, option
from recausal.errors import InputError
from recausal.models.backbones.catalogue import BACKBONES
from recausal.training.candidates import LineUp
from recausal.training.evidence import Evidence

_SLOW_FROM = 100_000_000  # cells
_CELLS_PER_SECOND = 60_000_000  # of a sweep, roughly
_LEAST_ORDERED = 0.2  # of the rows after each user's first
_FEWEST_RANDOM_ROWS = 6  # for every fold to keep some


def preflight(line_up: LineUp, evidence: Evidence, fixed: Mapping[str, Any], *, tune: bool) -> None:
    log, random = evidence.log, evidence.random
    cells = len(log.users) * len(log.items)
    for method in line_up.challengers:
        if method.check is not None:
            method.check(method.configured(fixed), evidence.feature_columns)
        if method.visits_all_cells and cells >= _SLOW_FROM:
            warnings.warn(
                f"{method.name} visits all {cells:,} cells in every sweep: expect up to "
                f"{cells / _CELLS_PER_SECOND:,.0f} seconds a sweep on two cores{', in each trial' * tune}. "
                "The cost of wmf and ips grows only with the rows.",
                stacklevel=4,
            )
        if tune and "random" in method.needs and random is not None and len(random) < _FEWEST_RANDOM_ROWS:
            raise InputError(
                f"{method.name} cannot be tuned on {len(random)} random rows. Give more, or use ips."
            )
    if (backbone := line_up.eligible[0].backbone) and backbone.reads == "sequence":
        _require_order(log, backbone.name)
    if CONVERSION in log.extra and not np.any(
        log.extra[CONVERSION], where=log.outcome is None or log.outcome > 0
    ):
        raise InputError(
            f"{log.name}: no click has a value above 0 in {log.roles[CONVERSION]!r}, so there is "
            "nothing to learn."
        )
    if UNFAIR in log.extra and ((unfair := log.extra[UNFAIR]).all() or not unfair.any()):
        raise InputError(
            f"{log.name}: {log.roles[UNFAIR]!r} is {unfair[0]:d} on every row, so the unfair path cannot be "
            "told from the fair one. Mark the rows that users reported with 1, and the others with 0."
        )
    if TREATED in log.extra:
        if (treated := log.extra[TREATED]).all() or not treated.any():
            raise InputError(
                f"{log.name}: {log.roles[TREATED]!r} is {treated[0]:d} on every row. An effect shows only "
                "beside rows of the other kind: log recommended and unrecommended items alike."
            )
        if log.propensity is not None and (certain := np.flatnonzero(log.propensity == 1)).size:
            raise InputError(
                f"{log.name}: the propensity is 1 in {len(certain):,} rows, the first being row "
                f"{log.source_row[certain].min() + 1}. An effect shows only where both arms were "
                "possible: remove them."
            )


def _require_order(log: Log, name: str) -> None:
    if log.time is None:
        problem = f"{log.name} has no time. Name that column with {option(TIME)}"
    else:
        earliest = np.full(len(log.users), log.time.max())
        np.minimum.at(earliest, log.user, log.time)
        later = np.count_nonzero(log.time > earliest[log.user])
        if later >= _LEAST_ORDERED * np.count_nonzero(np.diff(log.user) == 0):
            return
        problem = f"only {later:,} rows of {log.name} come later than their user's first. Give finer times"
    others = ", ".join(key for key, each in BACKBONES.items() if each.reads != "sequence")
    raise InputError(f"{name} reads histories in order, and {problem}, or use one of: {others}.")
