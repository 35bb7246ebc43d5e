"""Tests at many moments of one history: for placebo splits, and for a change at an unknown time."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from recausal.audit.detection import guards
from recausal.audit.detection.robust import confirmed, robust_test
from recausal.audit.detection.shift import Shift, Splitter, tail_bound
from recausal.audit.reading.panel import Panel
from recausal.audit.surrogate.flexible import Flexible

_CHANGE_POINT_95 = 7.35  # the 95% point of the likelihood ratio for the moment of a shift in mean


def cluster_starts(panel: Panel) -> np.ndarray:
    """The first list of each cluster, ascending."""
    return np.sort(np.unique(panel.cluster, return_index=True)[1])


def split_at(panel: Panel, first_after: int) -> Panel:
    return replace(panel, episode=(np.arange(len(panel.lists)) >= first_after).astype(np.int64))


@dataclass(frozen=True)
class Placebo:
    episode: int
    time: float
    p_value: float
    statistic: float


def placebos(panel: Panel, alpha: float) -> list[Placebo]:
    """The same test on splits inside each episode, where no change is claimed."""
    found = []
    for episode in (0, 1):
        if not len(own := np.flatnonzero(panel.episode == episode)):
            continue
        part = panel.take(own)
        starts = cluster_starts(part)
        for cut in np.unique(starts[(np.array([0.25, 0.5, 0.75]) * len(starts)).astype(int)]):
            finding = robust_test(split_at(part, cut), alpha, sizes=False)
            if finding.p_value is not None and finding.statistic is not None and part.time is not None:
                found.append(Placebo(episode, float(part.time[cut]), finding.p_value, finding.statistic))
    return found


@dataclass(frozen=True)
class Scan:
    p_value: float  # of the largest statistic over all cuts and features
    cuts: np.ndarray  # each the first list after a split
    evidence: np.ndarray  # the largest |t| at each cut
    line: float  # the |t| that raises an alarm
    moment: tuple[int, int, int]  # the likeliest first changed list, and a 95% range


def scan(panel: Panel, alpha: float) -> Scan | None:
    """None if no moment has enough clusters on both sides."""
    starts, fewest = cluster_starts(panel), guards.FEWEST_CLUSTERS
    if len(starts) < 2 * fewest:
        return None
    # Evenly through the history, and ever closer to its end, where a fresh change would be.
    recent = len(starts) - np.geomspace(fewest, len(starts) / 2, 8)
    places = np.concatenate([np.linspace(0, len(starts), 11)[1:-1], recent]).astype(int)
    cuts = starts[np.unique(np.clip(places, fewest, len(starts) - fewest))]
    segment = np.searchsorted(cuts, np.arange(len(panel.lists)), "right")

    def test(model: Flexible) -> tuple[float, list[Shift]]:
        splitter = Splitter(model.fit, model.terms, len(panel.columns), panel.cluster, segment)
        shifts = [
            splitter.shift(np.where(np.arange(len(cuts) + 1) > cut, 1.0, -1.0)) for cut in range(len(cuts))
        ]
        return tail_bound(_chain(shifts), max(np.abs(shift.t).max() for shift in shifts)), shifts

    model, p_value, shifts = confirmed(panel, test, alpha)
    t = np.abs([shift.t for shift in shifts])
    errors = _errors_along(model, int(t.max(axis=0).argmax()))
    # A ranker that drops its preferences turns towards no feature, so that needs its own look.
    adherence = guards.Adherence(panel, model.fit.likelihood.score)
    p_indifferent = min(adherence.indifference(split_at(panel, cut).episode)[0] for cut in cuts) * len(cuts)
    if p_indifferent < p_value:
        p_value, errors = p_indifferent, adherence.scores
    chain = _chain(shifts)
    line = brentq(lambda t: tail_bound(chain, t) - alpha, 0, 40, xtol=0.01)
    return Scan(p_value, cuts, t.max(axis=1), line, _moment(errors, starts))


def _chain(shifts: list[Shift]) -> np.ndarray:
    """Every statistic, with one feature's neighbouring cuts side by side."""
    return np.stack([shift.directions for shift in shifts], axis=2).reshape(len(shifts[0].scores), -1)


def _errors_along(model: Flexible, feature: int) -> np.ndarray:
    """How much more each list favours the feature than the surrogate expects."""
    likelihood = model.fit.likelihood
    both = np.column_stack([model.warped[:, feature], likelihood.score])
    hessian = likelihood.hessian(both)
    return likelihood.list_scores(both) @ [1, -hessian[0, 1] / max(hessian[1, 1], 1e-150)]


def _moment(errors: np.ndarray, starts: np.ndarray) -> tuple[int, int, int]:
    """Where the lists' errors change their mean, by least squares."""
    period = np.searchsorted(starts, np.arange(len(errors)), "right") - 1
    errors = np.bincount(period, errors)
    errors -= errors.mean()
    before = np.arange(1, len(errors))
    explained = errors.cumsum()[:-1] ** 2 * len(errors) / (before * (len(errors) - before))
    noise = (errors @ errors - explained.max()) / len(errors)
    plausible = 1 + np.flatnonzero(explained >= explained.max() - _CHANGE_POINT_95 * noise)
    # The change may fall inside a cluster, so the range reaches over the neighbouring ones.
    edges = np.append(starts, len(period) - 1)
    return int(starts[1 + explained.argmax()]), int(edges[plausible[0] - 1]), int(edges[plausible[-1] + 1])
