"""Fitting: damped linear steps, then level effects, then trees. An output stops where held-back rows do best.

A tree sees one batch of the rows, so its cost does not grow with the table.
"""

from dataclasses import dataclass, replace

import numpy as np

from recausal.models.factors import padded
from recausal.models.kernels.trees import grow, pack_slopes
from recausal.models.trees.booster import DEPTH, Booster, with_trees
from recausal.models.trees.design import BINS, Design, Searched
from recausal.models.trees.losses import Loss

MOST_TREES = 400
_BATCH = 24_000
_FINE_BATCH = 128_000
_LINEAR_STEPS = 12
_PRIOR_ROWS = 40  # A leaf with this many average rows takes half its step.


@dataclass
class _Batch:
    """Rows whose scores are brought up to date only when they are used."""

    searched: Searched
    loss: Loss
    scores: np.ndarray
    trees: int = 0

    def caught_up(self, splits: np.ndarray, leaves: np.ndarray, trees: int) -> np.ndarray:
        new, self.trees = slice(self.trees, trees), trees
        return with_trees(self.scores, self.searched.bins, splits[new], leaves[new])


class _Watch:
    """After how many steps each output's loss was least."""

    def __init__(self, loss: np.ndarray, patience: int) -> None:
        self.least, self.best, self.patience = loss, np.zeros(len(loss), int), patience
        self.live = np.ones(len(loss), bool)

    def goes_on(self, steps: int, loss: np.ndarray) -> bool:
        better = self.live & (loss < self.least - 0.02)  # in nats, over all the rows
        self.least, self.best = np.where(better, loss, self.least), np.where(better, steps, self.best)
        self.live &= steps - self.best < self.patience
        return bool(self.live.any())


def boost(design: Design, rows: np.ndarray, loss: Loss, *, fine: bool = False) -> Booster:
    """Fit to `rows`, which come in random order. `loss` knows all the rows of the design.

    A batch's noise limits accuracy on a large table. `fine` spends time on larger batches there.
    """
    most = _FINE_BATCH if fine else _BATCH
    rate = float(np.interp(len(rows), [50_000, 500_000], [0.12, 0.2]))
    held_back = min(max(len(rows) // 6, 1), max(most // 2, _BATCH))
    fitted, watched = rows[held_back:] if len(rows) > 1 else rows, rows[:held_back]
    intercept, linear = _linear_part(design, fitted[: 2 * _BATCH], watched, loss)
    outputs = len(intercept)
    splits = np.zeros((MOST_TREES, DEPTH, 2), np.int32)
    leaves = padded(MOST_TREES << DEPTH, outputs).reshape(MOST_TREES, 1 << DEPTH, -1)
    start = Booster(intercept, linear, np.zeros((outputs, design.levels), np.float32), splits, leaves)
    if design.levels:
        _fit_levels(start, design, fitted[: 4 * _FINE_BATCH], loss)

    cut_counts = np.isfinite(design.edges).sum(axis=1)

    def batch(part: np.ndarray) -> _Batch:
        searched = Searched.of(design.by_feature(part), cut_counts)
        return _Batch(searched, loss.take(part), start.before_trees(design, part))

    parts = np.array_split(fitted, min(max(-(-len(fitted) // most), 2), len(fitted)))
    batches, check = [], batch(watched)
    watch = _Watch(check.loss.value(check.scores), patience=12)
    slopes = padded(len(parts[0]), 2 * outputs)
    sums = padded(2 * BINS << DEPTH, 2 * outputs).reshape(2, 1 << DEPTH, BINS, -1)
    for tree in range(MOST_TREES):
        if tree < len(parts):
            batches.append(batch(parts[tree]))
        own = batches[tree % len(parts)]
        pull, curvature = own.loss.slopes(own.caught_up(splits, leaves, tree))
        pack_slopes(pull, curvature, watch.live, slopes)
        ridge = (_PRIOR_ROWS * curvature.mean(axis=1) + 1e-30).astype(np.float32)
        leaf = np.zeros(pull.shape[1], np.uint8)
        grow(tuple(own.searched), cut_counts, slopes, ridge, leaf, sums, splits[tree], leaves[tree])
        leaves[tree] *= rate
        if not watch.goes_on(tree + 1, check.loss.value(check.caught_up(splits, leaves, tree + 1))):
            break
    count = watch.best.max()
    kept = leaves[:count, :, :outputs] * (np.arange(count)[:, None, None] < watch.best)
    return replace(start, splits=splits[:count].copy(), leaves=kept)


def _fit_levels(model: Booster, design: Design, rows: np.ndarray, loss: Loss) -> None:
    """Newton steps on one category at a time, shrunk by how much more its levels differ than noise would.

    Trees would need a split for each level, and stop long before.
    """
    own, scores, priors = loss.take(rows), model.before_trees(design, rows), {}
    for _ in range(3):
        for column, codes in enumerate(design.codes[rows].T):
            pull, mass = (
                np.array([np.bincount(codes, row, design.levels) for row in part])
                for part in own.slopes(scores)
            )
            if column not in priors:
                count = (mass > 0).sum(axis=1)
                excess = (pull**2 / (mass + 1e-30)).sum(axis=1) - count - np.sqrt(2 * count)
                priors[column] = (np.maximum(excess, 0) / (mass.sum(axis=1) + 1e-30))[:, None]
            step = (mass > 0) * (priors[column] * pull - model.levels) / (priors[column] * mass + 1)
            model.levels[:] += step
            scores += step.take(codes, axis=1)


def _linear_part(
    design: Design, rows: np.ndarray, watched: np.ndarray, loss: Loss
) -> tuple[np.ndarray, np.ndarray]:
    """Stopping these steps early shrinks the weights much as a ridge would."""
    values, check = (design.values.take(part, axis=0) for part in (rows, watched))
    own, other = loss.take(rows), loss.take(watched)
    centre = values.mean(axis=0)
    values, check = values - centre, check - centre
    turn = np.linalg.inv(values.T @ values / len(rows) + np.diag(values.var(axis=0) + 0.01)).astype(
        np.float32
    )
    intercept = own.start().astype(np.float32)[:, None]
    path = [(intercept, np.zeros((len(intercept), len(centre)), np.float32))]
    watch = _Watch(other.value(intercept + path[0][1] @ check.T), patience=2)
    for step in range(1, _LINEAR_STEPS + 1):
        intercept, linear = path[-1]
        pull, curvature = own.slopes(intercept + linear @ values.T)
        pull = pull * (0.7 / (curvature.sum(axis=1, keepdims=True) + 1e-30))
        path.append((intercept + pull.sum(axis=1, keepdims=True), linear + pull @ values @ turn))
        if not watch.goes_on(step, other.value(path[-1][0] + path[-1][1] @ check.T)):
            break
    intercept, linear = (
        np.array([path[best][part][out] for out, best in enumerate(watch.best)]) for part in (0, 1)
    )
    return intercept[:, 0] - linear @ centre, linear
