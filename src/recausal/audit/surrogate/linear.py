"""The linear surrogate, fitted on standardised features so that its ridge does not depend on their units."""

from dataclasses import dataclass, replace

import numpy as np

from recausal.audit.reading.panel import Panel
from recausal.audit.surrogate.lists import Lists
from recausal.audit.surrogate.newton import Likelihood, Surrogate, fit_surrogate
from recausal.audit.surrogate.sandwich import Sandwich
from recausal.parallel.local import each, spans

_PENALTY = 0.01  # on the whole log; enough for intervals to hold under a ranker with no noise
TOLERANCE = 1e-4  # in log-likelihood
_WARM_FROM = 80_000  # rows


@dataclass(frozen=True)
class Linear:
    terms: np.ndarray
    fit: Surrogate
    sandwich: Sandwich
    units: np.ndarray  # row j turns the weights into feature j's weight in its own units
    loss: float
    spread: float  # the standard deviation of scores within lists

    @property
    def separated(self) -> bool:
        """Whether the features explain the lists so well that only the ridge keeps the weights finite."""
        pressure = self.fit.penalty @ self.fit.weights**2
        return bool(self.spread > 2 and self.loss < 4 * pressure)


def fit_linear(panel: Panel, ridge: float | None = None) -> Linear:
    terms, penalty = (
        standardised(panel.design, middle(panel), panel.spread),
        penalty_of(ridge, panel.cluster_count),
    )
    fit = fit_surrogate(
        panel.lists, terms, penalty, warm_start(panel.lists, terms, penalty), tolerance=TOLERANCE
    )
    fit = replace(fit, weights=fit.weights + fit.next_step)  # too small to change any but the last digits
    spread = float(panel.lists.centred(fit.likelihood.score).std())
    return Linear(
        terms,
        fit,
        Sandwich.of(fit, terms, panel.cluster),
        np.diag(1 / panel.spread),
        fit.likelihood.loss,
        spread,
    )


def penalty_of(ridge: float | None, clusters: int) -> float:
    """`ridge` is the paper's lambda: the loss is the mean over clusters plus `ridge * |weights|^2`."""
    return _PENALTY if ridge is None else max(2 * ridge * clusters, 1e-9)


def middle(panel: Panel) -> np.ndarray:
    return panel.design[:: max(1, panel.lists.rows // 1000)].mean(axis=0)


def standardised(design: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    terms = np.empty(design.shape)
    each(lambda rows: np.divide(design[rows] - centre, spread, out=terms[rows]), spans(len(terms), 8192))
    return terms


def warm_start(lists: Lists, terms: np.ndarray, penalty: float) -> np.ndarray | None:
    """The fit to every eighth list, from which a large log needs two or three steps."""
    if lists.rows < _WARM_FROM or len(lists) < 100:
        return None
    lists, rows = lists.take(np.arange(0, len(lists), 8))
    terms, penalty = terms[rows], max(penalty / 8, 0.1)
    return fit_surrogate(lists, terms, penalty, warm_start(lists, terms, penalty), tolerance=0.1).weights


def one_sided(panel: Panel, linear: Linear) -> dict[int, str]:
    """Columns that alone never contradict a list, and so have no finite weight: "above" or "below"."""
    return dict(unopposed(panel.lists, panel.design, held_by_ridge(linear.fit)))


def held_by_ridge(fit: Surrogate) -> list[int]:
    """Only these columns can be one-sided, so the others need no look."""
    return np.flatnonzero(fit.penalty * np.diag(np.linalg.inv(fit.curvature)) > 0.01).tolist()


def unopposed(lists: Lists, design: np.ndarray, numbers: list[int]) -> list[tuple[int, str]]:
    """Of these columns, each that no list contradicts, with the side on which it puts items."""
    found = []
    for number in numbers:
        for side, values in (("above", design[:, number]), ("below", -design[:, number])):
            lowest = np.minimum.reduceat(np.where(lists.is_shown, values, np.inf), lists.starts[:-1])
            highest = np.maximum.reduceat(np.where(lists.is_shown, -np.inf, values), lists.starts[:-1])
            rises = (np.diff(values) > 0) & (lists.is_shown & (lists.place > 0))[1:]
            if (lowest >= highest).all() and not (lists.ranked and rises.any()):
                found.append((number, side))
    return found


def approximation(panel: Panel, linear: Linear) -> dict[str, float] | None:
    """Theorem 1 of the paper: the soft top m is within epsilon * ln(2n) / gap of the hard one.

    The gap is between the m-th score and the next, and epsilon is 2 when scores are logits.
    """
    partial = np.flatnonzero(panel.lists.shown < panel.lists.lengths)
    if not len(partial):
        return None
    lists, rows = panel.lists.take(partial[:: max(1, panel.lists.rows // 300_000)])
    score = linear.fit.likelihood.score[rows]
    score = score[np.lexsort((-score, lists.spread(np.arange(len(lists)))))]
    distance = np.sqrt(lists.sums(Likelihood(replace(lists, ranked=False), score).residual ** 2))
    cut = lists.starts[:-1] + lists.shown
    bound = 2 * np.log(2 * lists.lengths) / np.maximum(score[cut - 1] - score[cut], 1e-300)
    return {"distance": float(np.median(distance)), "bound": float(np.median(bound))}
