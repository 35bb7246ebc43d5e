"""Penalised maximum likelihood for a surrogate whose score is linear in a design matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Protocol, Self, TypeVar

import numpy as np

from recausal.audit.surrogate import kernels
from recausal.audit.surrogate.lists import Lists
from recausal.parallel.local import each, spans

_MOST_STEPS, _SPAN = 100, 1 << 16


class Likelihood:
    """The loss of given scores, with its derivatives for any design matrix (C-ordered float64)."""

    def __init__(self, lists: Lists, score: np.ndarray) -> None:
        self.lists, self.score = lists, score
        self.residual, self.weight, self.pull = np.empty((3, lists.rows))
        likelihood = kernels.rank_ordered if lists.ranked else kernels.soft_top_m

        def block_loss(block: slice) -> float:
            starts, rows = lists.span(block)
            parts = (self.residual[rows], self.weight[rows], self.pull[rows])
            return likelihood(starts, lists.shown[block], score[rows], *parts)

        self.loss: float = sum(each(block_loss, lists.blocks))

    def _whitened(self, design: np.ndarray, block: slice, floor: float) -> np.ndarray:
        starts, rows = self.lists.span(block)
        out, mean = np.empty_like(design[rows]), np.empty(design.shape[1])
        return out[
            : kernels.whiten(starts, design[rows], self.weight[rows], self.pull[rows], floor, mean, out)
        ]

    def hessian(self, design: np.ndarray, floor: float = 0.0) -> np.ndarray:
        """Rows that weigh no more than `floor` are left out; under a sharp ranker that is most of them."""
        return np.add.reduce(
            each(lambda block: _gram(self._whitened(design, block, floor)), self.lists.blocks)
        )

    def group_hessians(self, design: np.ndarray, group: np.ndarray, floor: float = 0.0) -> np.ndarray:
        """One Hessian for each number in `group`, which has a number for each list."""
        out = np.zeros((group.max() + 1, design.shape[1], design.shape[1]))

        def grams(block: slice) -> list[tuple[int, np.ndarray]]:
            (starts, rows), part = self.lists.span(block), self._whitened(design, block, floor)
            owner = np.repeat(
                group[block], np.add.reduceat(self.weight[rows] > floor, starts[:-1], dtype=np.int64)
            )
            order = np.argsort(owner, kind="stable")
            numbers, firsts = np.unique(owner[order], return_index=True)
            return list(zip(numbers, map(_gram, np.split(part[order], firsts[1:])), strict=False))

        for span in spans(len(self.lists.blocks), 8):
            for number, hessian in chain(*each(grams, self.lists.blocks[span])):
                out[number] += hessian
        return out

    def gradient(self, design: np.ndarray) -> np.ndarray:
        """Of the log-likelihood."""
        return np.add.reduce(each(lambda rows: self.residual[rows] @ design[rows], spans(len(design), _SPAN)))

    def list_scores(self, design: np.ndarray) -> np.ndarray:
        """Each list's share of the log-likelihood's gradient."""
        out = np.zeros((len(self.lists), design.shape[1]))

        def fill(block: slice) -> None:
            starts, rows = self.lists.span(block)
            kernels.list_sums(starts, design[rows], self.residual[rows], out[block])

        each(fill, self.lists.blocks)
        return out


def _times(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.empty(len(design))
    each(lambda rows: np.dot(design[rows], weights, out=out[rows]), spans(len(design), _SPAN))
    return out


def _gram(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows


@dataclass(frozen=True)
class Surrogate:
    weights: np.ndarray
    likelihood: Likelihood
    hessian: np.ndarray  # of the loss, without the penalty
    penalty: np.ndarray  # the penalty is sum(penalty * weights^2) / 2
    next_step: np.ndarray

    @property
    def curvature(self) -> np.ndarray:
        return self.hessian + np.diag(self.penalty)


class Point(Protocol):
    """The loss at some weights, wherever the lists are."""

    @property
    def loss(self) -> float: ...

    def derivatives(self, floor: float) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood's gradient and the loss's Hessian."""

    def along(self, step: np.ndarray) -> Callable[[float], Self]:
        """The points at multiples of `step` from here."""


Where = TypeVar("Where", bound=Point)


@dataclass(frozen=True)
class Held:
    """A `Point` of lists in this process's memory."""

    likelihood: Likelihood
    design: np.ndarray

    @classmethod
    def at(cls, lists: Lists, design: np.ndarray, weights: np.ndarray) -> "Held":
        return cls(Likelihood(lists, _times(design, weights)), design)

    @property
    def loss(self) -> float:
        return self.likelihood.loss

    def derivatives(self, floor: float) -> tuple[np.ndarray, np.ndarray]:
        return self.likelihood.gradient(self.design), self.likelihood.hessian(self.design, floor)

    def along(self, step: np.ndarray) -> Callable[[float], "Held"]:
        lists, score, change = self.likelihood.lists, self.likelihood.score, _times(self.design, step)
        return lambda length: Held(Likelihood(lists, score + length * change), self.design)


def fit_surrogate(
    lists: Lists,
    design: np.ndarray,
    penalty: np.ndarray | float,
    start: np.ndarray | None = None,
    *,
    tolerance: float = 1e-10,
) -> Surrogate:
    penalty = np.full(design.shape[1], penalty)
    weights = np.zeros(design.shape[1]) if start is None else start
    weights, end, hessian, step = descend(Held.at(lists, design, weights), weights, penalty, tolerance)
    return Surrogate(weights, end.likelihood, hessian, penalty, step)


def descend(
    current: Where, weights: np.ndarray, penalty: np.ndarray, tolerance: float
) -> tuple[np.ndarray, Where, np.ndarray, np.ndarray]:
    """Newton's method, until the next step promises less than `tolerance` in log-likelihood.

    Returns the weights, the point and the Hessian there, and that step.
    """

    def total(point: Point, weights: np.ndarray) -> float:
        return point.loss + penalty @ weights**2 / 2

    for _ in range(_MOST_STEPS):
        gradient, hessian = current.derivatives(hessian_floor(tolerance))
        slope = gradient - penalty * weights
        step = np.linalg.solve(hessian + np.diag(penalty), slope)
        promised = slope @ step / 2
        if promised < tolerance:
            break
        moved, before, length = current.along(step), total(current, weights), 1.0
        trial = moved(length)
        # Losses are sums over many rows, so near the optimum rounding hides a true gain.
        while total(trial, weights + length * step) > before * (1 + 1e-10) and length > 1e-9:
            length /= 4
            trial = moved(length)
        # Under a sharp ranker the loss flattens ahead, and Newton's steps fall short.
        if promised > 0.1 and before - total(trial, weights + length * step) > 1.1 * promised:
            while length < 16:
                further = moved(2 * length)
                if total(further, weights + 2 * length * step) >= total(trial, weights + length * step):
                    break
                trial, length = further, 2 * length
        current, weights = trial, weights + length * step
    return weights, current, hessian, step * (promised < tolerance)


def hessian_floor(tolerance: float) -> float:
    return min(tolerance**2, 1e-5)
