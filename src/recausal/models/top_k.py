"""Each user's best items, exactly, without ever holding users x items."""

import warnings

import numpy as np

from recausal.models.factors import LANES, Factors, padded
from recausal.models.seen import Seen
from recausal.parallel.local import each, spans

COMPILED_FROM = 5_000_000  # scores; below this NumPy finishes before Numba has loaded
_USER_BLOCK = 256
_SLOW_FROM = 1_000_000_000  # scores of a head


def top_k(
    model: Factors, users: np.ndarray, candidates: np.ndarray, seen: Seen, k: int, *, compiled: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Item rows (-1 where a list ends early) and their raw scores, best first, for each of `users`.

    `candidates` are ascending item rows. Ties go to the lower row number. Small jobs wait for the
    compiler only if `compiled`.
    """
    k = min(k, len(candidates))
    if not k or not len(users):
        return np.empty((len(users), k), np.int32), np.empty((len(users), k), np.float32)
    if model.head is not None:
        if (cells := len(users) * len(candidates)) >= _SLOW_FROM:
            advice = "Ask for fewer users, or narrow the items with `allow`."
            warnings.warn(
                f"This model scores pairs one by one, and {cells:,} take long. {advice}", stacklevel=3
            )
        blocks = spans(len(users), max(1, COMPILED_FROM // len(candidates)))
        items, scores = zip(*(_by_sorting(model, users[s], candidates, seen, k) for s in blocks), strict=True)
        return np.concatenate(items), np.concatenate(scores)
    search = _by_panels if compiled or len(users) * len(candidates) >= COMPILED_FROM else _by_sorting
    return search(model, users, candidates, seen, k)


def _by_sorting(
    model: Factors, users: np.ndarray, candidates: np.ndarray, seen: Seen, k: int
) -> tuple[np.ndarray, np.ndarray]:
    if model.head is None:  # unlike a matrix product, einsum rounds alike whoever else is in the batch
        all_first = candidates[-1] == len(candidates) - 1  # as is usual, and then they need no copy
        items = model.items[: len(candidates)] if all_first else model.items[candidates]
        scores = np.einsum("uf,if->ui", model.users[users], items)
    else:
        scores = model.table(users, candidates)
    column_of = np.full(len(model.items), -1, np.int32)
    column_of[candidates] = np.arange(len(candidates))
    place, item = seen.pairs(users)
    listed = column_of[item] >= 0
    scores[place[listed], column_of[item[listed]]] = -np.inf
    bar = np.partition(scores, -k, axis=1)[:, -k, None]
    row, column = np.divmod(np.flatnonzero(scores >= bar), len(candidates))
    order = np.lexsort((-scores[row, column], row))
    best = column[order][np.searchsorted(row, np.arange(len(users)))[:, None] + np.arange(k)]
    scores = np.take_along_axis(scores, best, axis=1)
    return np.where(scores > -np.inf, candidates[best], -1).astype(np.int32), scores


def _by_panels(
    model: Factors, users: np.ndarray, candidates: np.ndarray, seen: Seen, k: int
) -> tuple[np.ndarray, np.ndarray]:
    from recausal.models.kernels.top_k import PANEL, best_items

    def norm_and_bias(vectors: np.ndarray, lane: int) -> tuple[np.ndarray, np.ndarray]:
        """Both a little too large, so that rounding never hides an item."""
        factors, bias = vectors[:, 2 * model.biases :], vectors[:, lane] * model.biases
        return np.sqrt(np.einsum("ij,ij->i", factors, factors)) * 1.0001, bias + np.abs(bias) * 1e-4

    norm, bias = (part[candidates] for part in norm_and_bias(model.items, 1))
    reach, own_bias = (
        np.concatenate(parts)
        for parts in zip(
            *(norm_and_bias(model.users[users[span]], 0) for span in spans(len(users), 4096)), strict=True
        )
    )
    order = np.argsort(-(np.median(reach) * norm + bias), kind="stable")
    order = np.pad(order, (0, -len(order) % PANEL), mode="edge").reshape(-1, PANEL)
    panel_items = candidates[order].astype(np.int32)
    depth = 1 + np.flatnonzero(model.items.any(axis=0)).max(initial=0)
    panels = padded(len(order) * depth, PANEL).reshape(len(order), depth, PANEL)
    panels[:] = model.items[panel_items, :depth].transpose(0, 2, 1)
    panel_items.ravel()[len(candidates) :] = -1
    catalogue = (panels, panel_items, norm[order].max(axis=1), bias[order].max(axis=1))

    filled = np.pad(np.arange(len(users)), (0, -len(users) % 4), mode="edge")
    items, scores = np.full((len(filled), k), -1, np.int32), np.full((len(filled), k), -np.inf, np.float32)

    def search(span: slice) -> None:
        place = filled[span]
        rows = users[place]
        block = (
            model.users[rows],
            reach[place],
            own_bias[place],
            seen.indptr[rows],
            seen.indptr[rows + 1],
            seen.indices,
        )
        best_items(block, catalogue, scores[span], items[span], np.empty(2 * LANES, np.float32))

    each(search, spans(len(filled), _USER_BLOCK))
    return items[: len(users)], scores[: len(users)]
