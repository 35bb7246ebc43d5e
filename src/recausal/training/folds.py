"""Divides the data three ways: rows to fit, rows to choose on, and rows to check the choice."""

from dataclasses import dataclass, replace

import numpy as np

from recausal.data.log import Log
from recausal.data.sorting import pair_starts
from recausal.methods.training_set import TrainingSet
from recausal.training.evidence import Evidence

NEVER_HELD, CHECK = -1, 100  # any other part is the number of a validation fold
_CHECK_SHARE = 0.1
_RANDOM_CHECK_SHARE = 1 / 3
SLICES = 5  # each fold validates on a fifth of what the check leaves


@dataclass(frozen=True)
class HeldOut:
    """Rows that a model did not see. `outcome` is 1 for events."""

    user: np.ndarray
    item: np.ndarray
    outcome: np.ndarray
    weight: np.ndarray
    is_random: np.ndarray
    row: np.ndarray  # in their own table

    @classmethod
    def of(
        cls, log: Log, rows: np.ndarray, weight: np.ndarray | float = 1.0, *, is_random: bool = False
    ) -> "HeldOut":
        outcome = np.ones(len(rows)) if log.outcome is None else log.outcome[rows]
        return cls(
            log.user[rows],
            log.item[rows],
            outcome,
            np.full(len(rows), weight, float),
            np.full(len(rows), is_random),
            rows,
        )

    @classmethod
    def joining(cls, parts: list["HeldOut"]) -> "HeldOut":
        if len(parts) == 1:
            return parts[0]
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    def __len__(self) -> int:
        return len(self.user)

    def take(self, kept: np.ndarray) -> "HeldOut":
        return HeldOut(**{name: values[kept] for name, values in vars(self).items()})


@dataclass(frozen=True)
class Division:
    """The part that each row of the log, and of the random sample, belongs to."""

    evidence: Evidence
    part: np.ndarray
    random_part: np.ndarray
    folds: int
    by_time: bool

    def training_set(self, held: int) -> TrainingSet:
        """What a model may see if it is to be judged on part `held`."""
        seen = self.part < held if self.by_time else (self.part != held) & (self.part != CHECK)
        seen_random = (self.random_part != held) & (self.random_part != CHECK)
        return self.evidence.training_set(np.flatnonzero(seen).astype(np.int32), np.flatnonzero(seen_random))

    def of_users(self, chosen: np.ndarray) -> "Division":
        log, random = self.evidence.log, self.evidence.random
        random_part = self.random_part if random is None else self.random_part[chosen[random.user]]
        return replace(
            self,
            evidence=self.evidence.of_users(chosen),
            part=self.part[chosen[log.user]],
            random_part=random_part,
        )


def divide(evidence: Evidence, most_folds: int = SLICES) -> Division:
    """Small logs get several folds, since one would be too noisy to tune on."""
    log, random, rng = evidence.log, evidence.random, np.random.default_rng([evidence.seed, 1])
    folds = int(np.clip(120_000 // len(log), 1, most_folds))
    part = None if log.time is None else _by_time(log.time, min(folds, 3))
    if part is None and log.time is not None:
        part = _by_period(log.time)
    by_time = part is not None
    if part is None:
        part = _by_pair(log, _CHECK_SHARE, SLICES, folds, rng)
    folds = int(part[part != CHECK].max()) + 1 if by_time else folds
    if random is None:
        return Division(evidence, part, np.empty(0, np.int8), folds, by_time)

    random_part = _by_pair(random, _RANDOM_CHECK_SHARE, max(folds, 1 + evidence.fits_random), folds, rng)
    # A pair that is in both tables goes where its random row went, or one copy would give the other away.
    keys, random_keys = ((table.user.astype(np.int64) << 32) | table.item for table in (log, random))
    twin = np.minimum(np.searchsorted(random_keys, keys), len(random) - 1)
    shared = random_keys[twin] == keys
    if not by_time or log.kind == "ratings":
        part[shared] = random_part[twin[shared]]
    return Division(evidence, part, random_part, folds, by_time)


def _by_pair(log: Log, check_share: float, slices: int, folds: int, rng: np.random.Generator) -> np.ndarray:
    first = pair_starts(log.user, log.item)
    pairs = int(first.sum())
    checked = round(check_share * pairs)
    part = (np.arange(pairs) % slices).astype(np.int8)
    part[part >= folds] = NEVER_HELD
    part[:checked] = CHECK
    rng.shuffle(part)
    return part if pairs == len(log) else part[first.cumsum() - 1]


def _by_time(time: np.ndarray, folds: int) -> np.ndarray | None:
    """The latest tenth checks, and the tenths before it validate. None if times are too coarse for that."""
    cuts = np.quantile(time, 1 - _CHECK_SHARE * np.arange(folds + 1, 0, -1), method="higher")
    part = (np.searchsorted(cuts, time, side="right") - 1).astype(np.int8)
    shares = np.bincount(part + 1, minlength=folds + 2) / len(time)
    if shares[0] < 0.4 or shares.min() < _CHECK_SHARE / 5:
        return None
    part[part == folds] = CHECK
    return part


def _by_period(time: np.ndarray) -> np.ndarray | None:
    """With a few long periods, the last checks and the one before it validates."""
    periods, counts = np.unique(time, return_counts=True)
    if (
        len(periods) < 4
        or counts[-2:].sum() > 0.6 * len(time)
        or counts[-2:].min() < _CHECK_SHARE / 5 * len(time)
    ):
        return None
    return np.select([time == periods[-1], time == periods[-2]], [CHECK, 0], NEVER_HELD).astype(np.int8)
