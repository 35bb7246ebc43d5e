"""Runs the trials of several searches side by side, wherever the pool is."""

import pickle
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID, uuid4

import numpy as np

from recausal.errors import Diverged
from recausal.methods.method import Method
from recausal.methods.settings import Settings
from recausal.parallel.pool import Pool
from recausal.report.progress import Progress
from recausal.training.search import Steps
from recausal.training.validation import Trial, Validation


class Trials:
    def __init__(self, validation: Validation, pool: Pool, work: Progress) -> None:
        self.validation, self._pool, self._work = validation, pool, work
        self._parcel = pool.share(_Parcel(validation))

    def run(self, *searches: Steps) -> None:
        """Take a wave from each search, until all are done. None learns in which order its trials ended."""
        while waves := [wave for steps in searches if (wave := next(steps, None)) is not None]:
            self._work.stage(f"Tuning {', '.join(search.method.label for search, _ in waves)}")
            asked = [(search, settings) for search, wave in waves for settings in wave]
            tasks = [(self._parcel, search.method, settings, set(search.fixed)) for search, settings in asked]
            with closing(self._pool.in_order(_trial, tasks)) as outcomes:  # type: ignore[type-var]
                for (search, settings), outcome in zip(asked, outcomes, strict=True):
                    search.record(settings, outcome)
                    self._work.advance()


@dataclass(frozen=True)
class _Parcel:
    """A worker unpacks it once. So it keeps what one trial sorted or estimated for the next."""

    validation: Validation
    travelled: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (uuid4(), np.frombuffer(pickle.dumps(self.validation, 5), np.uint8))


_latest: dict[UUID, _Parcel] = {}


def _unpacked(key: UUID, packed: np.ndarray) -> _Parcel:
    if key not in _latest:
        _latest.clear()
        _latest[key] = _Parcel(pickle.loads(packed.data), travelled=True)
    return _latest[key]


def _trial(parcel: _Parcel, method: Method, settings: Settings, fixed: Collection[str]) -> Trial | Diverged:
    try:
        trial = parcel.validation.run(method, settings, fixed)
    except Diverged as failure:
        return failure
    # At most two of all the models are checked, and fitting those again costs less than sending every one.
    return replace(trial, fit=None) if parcel.travelled else trial
