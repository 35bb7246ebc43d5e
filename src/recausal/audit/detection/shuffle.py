"""A permutation test for arms of accounts. It is exact when accounts were given to arms at random."""

from collections.abc import Iterable
from itertools import chain, combinations
from math import comb

import numpy as np

from recausal.stats.estimate import Estimate

_SHUFFLES = 9999


def column_means(means: np.ndarray) -> np.ndarray:
    counts = np.isfinite(means).sum(axis=0)
    return np.nansum(means, axis=0) / np.where(counts, counts, np.nan)


def shuffle_test(
    control: np.ndarray, treated: np.ndarray, alpha: float
) -> list[tuple[Estimate, float | None]]:
    """Welch's t for each feature, against the largest t when accounts are dealt to arms afresh."""
    both, size = np.vstack([control, treated]), len(treated)
    ways = comb(len(both), size)
    if min(size, len(control)) < 2 or (2 if 2 * size == len(both) else 1) / ways > alpha:
        reason = (
            f"{len(control)} and {size} accounts are too few to rule out chance, however much each of them "
            "saw"
        )
        return [(Estimate.cannot_tell(reason), None)] * both.shape[1]
    actual = np.arange(len(both)) >= len(control)
    known = np.isfinite(both)
    centred = np.where(known, both - column_means(both), 0)

    def welch(deal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gap, variance = np.zeros((2, len(deal), both.shape[1]))
        for sign, side in ((1, deal * 1.0), (-1, 1.0 - deal)):
            count = np.maximum(side @ known, 2)
            mean = side @ centred / count
            gap += sign * mean
            variance += np.maximum(side @ centred**2 / count - mean**2, 0) / (count - 1)
        return gap, np.sqrt(variance) + 1e-9 * np.abs(centred).max(axis=0) + 1e-300

    if ways <= _SHUFFLES:
        deals: Iterable[np.ndarray] = [
            np.array(
                [np.isin(np.arange(len(both)), chosen) for chosen in combinations(range(len(both)), size)]
            )
        ]
    else:
        rng = np.random.default_rng(0)
        deals = chain(
            [actual[None]], (rng.permuted(np.tile(actual, (101, 1)), axis=1) for _ in range(_SHUFFLES // 101))
        )
    largest = np.sort(np.concatenate([np.abs(np.divide(*welch(deal))).max(axis=1) for deal in deals]))
    critical = largest[len(largest) - 1 - int(alpha * len(largest))]
    tests: list[tuple[Estimate, float | None]] = []
    for gap, error, counted in zip(
        *(part[0] for part in welch(actual[None])),
        np.minimum(actual @ (known * 1), ~actual @ (known * 1)),
        strict=True,
    ):
        if counted < 2:
            tests.append((Estimate.cannot_tell("an arm has fewer than two accounts with a value"), None))
        else:
            estimate = Estimate(value=gap, low=gap - critical * error, high=gap + critical * error)
            tests.append((estimate, float(np.mean(largest >= abs(gap) / error * (1 - 1e-9)))))
    return tests
