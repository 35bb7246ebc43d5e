"""How far a change of score moves an item, while its rivals stay as they are."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from recausal.audit.surrogate.lists import Lists
from recausal.audit.surrogate.newton import Likelihood
from recausal.audit.surrogate.sandwich import Sandwich
from recausal.stats.estimate import Estimate

_ROWS, _MOST_ROWS = 30_000, 500_000


@dataclass(frozen=True)
class Gain:
    """Averages over items. Each is None if the lists do not show it."""

    positions: Estimate | None  # places gained among the list's items
    exposure: Estimate | None  # the rise in the chance of being shown


def gain(
    lists: Lists,
    terms: np.ndarray,
    sandwich: Sandwich,
    step: np.ndarray,
    rows: np.ndarray,
    *,
    had: bool = False,
) -> Gain:
    """Of adding `step` to the terms of one of `rows` at a time; if they `had` it, of keeping it."""
    length = lists.lengths.mean()  # each mover needs its own copy of its list
    count = int(np.clip(_ROWS / length, np.clip(_MOST_ROWS / length, 5, 100), 3000))
    rows = rows if len(rows) <= count else np.random.default_rng(0).choice(rows, count, replace=False)
    number = np.searchsorted(lists.starts, rows, "right") - 1
    copies, copied = lists.take(number)
    mover = copies.starts[:-1] + rows - lists.starts[number]
    terms = terms[copied]
    score, lift = terms @ sandwich.weights, float(step @ sandwich.weights)
    partial = np.flatnonzero(copies.shown < copies.lengths)

    def place(score: np.ndarray) -> np.ndarray:
        return copies.sums(expit(copies.spread(score[mover]) - score))

    def chance(score: np.ndarray) -> np.ndarray:
        some, own = copies.take(partial)
        chances = copies.is_shown * 1.0
        chances[own] -= Likelihood(replace(some, ranked=False), score[own]).residual
        return chances[mover]

    def estimate(outcome: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        def gained(score: np.ndarray, lift: float) -> np.ndarray:
            moved = score.copy()
            moved[mover] += -lift if had else lift
            return (outcome(moved) - outcome(score)) * (-1 if had else 1)

        each = gained(score, lift)
        # The gain hangs on the lift and on the scale of all scores; other changes of weight average out.
        nudge = 1e-3 * max(abs(lift), 1)
        by_lift = (gained(score, lift + nudge).mean() - each.mean()) / nudge
        by_scale = (gained(score * 1.001, lift).mean() - each.mean()) / 0.001
        centred = copies.centred(score)
        gradient = by_lift * step + by_scale * (centred @ terms) / max(centred @ centred, 1e-150)
        clusters = min(len(each), sandwich.clusters)
        return sandwich.estimate(
            gradient if gradient.any() else step * 1e-12, float(each.mean()), each.var() / clusters
        )

    return Gain(
        estimate(place) if lists.ranked and lists.shown.max() > 1 else None,
        estimate(chance) if len(partial) else None,
    )
