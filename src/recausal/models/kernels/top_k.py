"""Exact top-k: a small matrix product in registers, compared with each user's k-th best at once."""

from numpy import float32, ndarray

from recausal.models.factors import LANES
from recausal.models.kernels.simd import fma, kernel, load, reaches, splat, store

PANEL = 2 * LANES  # items scored together, for four users at a time


@kernel
def _worse(scores: ndarray, items: ndarray, place: int, score: float32, item: int) -> bool:
    """Whether the entry at `place` ranks below (score, item). Ties go to the lower row number."""
    return scores[place] < score or (scores[place] == score and items[place] > item)


@kernel
def _replace_worst(scores: ndarray, items: ndarray, size: int, score: float32, item: int) -> None:
    """The first `size` entries are a heap with the worst on top."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _worse(scores, items, child + 1, scores[child], items[child]):
            child += 1
        if not _worse(scores, items, child, score, item):
            break
        scores[place], items[place] = scores[child], items[child]
        place = child
    scores[place], items[place] = score, item


@kernel
def _offer(
    panel_scores: ndarray, panel_items: ndarray, seen: ndarray, scores: ndarray, items: ndarray
) -> None:
    for lane in range(PANEL):
        score, item = panel_scores[lane], panel_items[lane]
        if score >= scores[0] and item >= 0 and _worse(scores, items, 0, score, item):
            low, left = 0, len(seen)
            while left > 1:
                half = left // 2
                low += half * (seen[low + half] <= item)
                left -= half
            if not (left and seen[low] == item):
                _replace_worst(scores, items, len(scores), score, item)


@kernel
def best_items(users: tuple, catalogue: tuple, scores: ndarray, items: ndarray, scratch: ndarray) -> None:
    """Fill each user's row of `scores` (given as -inf) and `items` (given as -1), best first.

    The users number a multiple of four. No item of a panel scores more for a user than
    `reach[user] * panel_norm + panel_bias + own_bias[user]`, so most panels need no scoring.
    """
    vectors, reach, own_bias, seen_start, seen_stop, seen = users
    panels, panel_items, panel_norm, panel_bias = catalogue
    depth, zero = panels.shape[1], splat(float32(0))
    for panel in range(len(panels)):
        for first in range(0, len(vectors), 4):
            hopeful = False
            for user in range(first, first + 4):
                ceiling = reach[user] * panel_norm[panel] + panel_bias[panel] + own_bias[user]
                hopeful |= ceiling >= scores[user, 0]
            if not hopeful:
                continue
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = zero
            for lane in range(depth):
                at = (panel * depth + lane) * PANEL
                left, right = load(panels, at), load(panels, at + LANES)
                a, b = splat(vectors[first, lane]), splat(vectors[first + 1, lane])
                c, d = splat(vectors[first + 2, lane]), splat(vectors[first + 3, lane])
                a0, a1, b0, b1 = fma(a, left, a0), fma(a, right, a1), fma(b, left, b0), fma(b, right, b1)
                c0, c1, d0, d1 = fma(c, left, c0), fma(c, right, c1), fma(d, left, d0), fma(d, right, d1)
            for step, (left, right) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                user = first + step
                bar = splat(scores[user, 0])
                if reaches(left, bar) or reaches(right, bar):
                    store(scratch, 0, left)
                    store(scratch, LANES, right)
                    own_seen = seen[seen_start[user] : seen_stop[user]]
                    _offer(scratch, panel_items[panel], own_seen, scores[user], items[user])
    for user in range(len(vectors)):
        for size in range(scores.shape[1] - 1, 0, -1):
            score, item = scores[user, size], items[user, size]
            scores[user, size], items[user, size] = scores[user, 0], items[user, 0]
            _replace_worst(scores[user], items[user], size, score, item)
