"""An entrant's trials over all seeds, as estimates, and paired differences between entrants."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recausal.benchmark.entrants import Entrant
from recausal.benchmark.trials import LONG_TAIL, Trial
from recausal.evaluation.influence import Influence
from recausal.evaluation.metrics import Metric
from recausal.stats.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Runs:
    """A figure on each seed, with each user's pull on it there."""

    values: np.ndarray
    pulls: np.ndarray  # seeds x users of all seeds
    users: int

    def __sub__(self, other: "Runs") -> "Runs":
        return Runs(self.values - other.values, self.pulls - other.pulls, min(self.users, other.users))

    def pooled(self) -> Influence:
        """Users and seeds are crossed samples.

        Seeds add the spread that their users' noise leaves unexplained.
        """
        seeds, mean = len(self.values), self.pulls.mean(axis=0)
        pooled = Influence(float(self.values.mean()), mean, self.users)
        if seeds == 1:
            return pooled
        spread, explained = self.values.var(ddof=1) / seeds, self.pulls.var(axis=0, ddof=1).sum() / seeds
        between = max(spread - explained, 0)
        return replace(pooled, between=between, between_noise=between * spread / (seeds - 1))


@dataclass(frozen=True, eq=False)
class Record:
    """All the trials of one entrant. `places` number each seed's test users among those of all seeds."""

    entrant: Entrant
    trials: Sequence[Trial]
    places: Sequence[np.ndarray]

    def runs(self, metric: str) -> Runs | str:
        """Or why there are none."""
        figures = [trial.facts.figures[metric] for trial in self.trials]
        if reason := next((each.reason for each in figures if each.value is None), None):
            return reason
        pulls = np.zeros((len(self.trials), 1 + max(places.max() for places in self.places)))
        for row, trial, places in zip(pulls, self.trials, self.places, strict=True):
            row[places[: len(trial.pulls[metric])]] = trial.pulls[metric]
        users = max(*(each.users for each in figures), int(np.count_nonzero(pulls.any(axis=0))))
        return Runs(np.array([each.value for each in figures]), pulls, users)

    def estimate(self, metric: str) -> Estimate:
        runs = self.runs(metric)
        return (
            Estimate.cannot_tell(runs) if isinstance(runs, str) else runs.pooled().estimate(_bounds(metric))
        )

    def less(self, other: "Record", metric: str, family: int = 1) -> Estimate:
        """The intervals of a `family` of differences hold together."""
        ours, theirs = self.runs(metric), other.runs(metric)
        if isinstance(ours, str) or isinstance(theirs, str):
            return Estimate.cannot_tell(ours if isinstance(ours, str) else str(theirs))
        if other is self:
            return Estimate(value=0, low=0, high=0)
        span = _bounds(metric)[1] - _bounds(metric)[0]
        return (ours - theirs).pooled().estimate((-span, span), family=family)

    def typical(self, fact: str) -> float:
        """The median, which one disturbed run does not move."""
        return float(np.median([getattr(trial.facts, fact) for trial in self.trials]))


@dataclass(frozen=True)
class Standing:
    """One row of a leaderboard. Differences are in the leading metric.

    The intervals of all the `less_plain` hold together, so that among many methods none wins by luck.
    """

    name: str
    family: str
    metrics: dict[str, Estimate]
    plain: str  # the plain model on its backbone, if that ran; else the usual one
    less_plain: Estimate
    less_first: Estimate
    verdict: str  # beside the plain model: "better", "worse" or "cannot tell"; "plain" for itself
    long_tail: Estimate
    seconds: float  # of a processor, to tune and fit for one seed
    fit_seconds: float
    cost: float  # `seconds` over the plain model's
    megabytes: float
    trials: int

    @property
    def level_with_first(self) -> bool:
        return self.less_first.value is not None and not self.less_first.excludes(0)


def rank(records: Sequence[Record], plains: Mapping[Any, Record], metrics: Sequence[str]) -> list[Standing]:
    """`plains` are by backbone, and under None is the usual one."""
    lead, sign = metrics[0], -1 if Metric.parse(metrics[0]).lower_is_better else 1
    figures = {each: {metric: each.estimate(metric) for metric in metrics} for each in records}

    def merit(record: Record) -> float:
        value = figures[record][lead].value
        return -math.inf if value is None else sign * value

    def seconds(record: Record) -> float:
        return record.typical("tuning_seconds") + record.typical("fit_seconds")

    ordered, standings = sorted(records, key=merit, reverse=True), []
    for each in ordered:
        plain = plains.get(each.entrant.backbone, plains[None])
        plain = plains[None] if plain is each else plain
        gap = each.less(plain, lead, family=max(len(records) - 1, 1))
        verdict = "cannot tell" if not gap.excludes(0) else "better" if sign * float(gap) > 0 else "worse"
        standings.append(
            Standing(
                name=each.entrant.name,
                family=each.entrant.family,
                metrics=figures[each],
                plain=plain.entrant.name,
                less_plain=gap,
                less_first=each.less(ordered[0], lead),
                verdict="plain" if each is plain else verdict,
                long_tail=each.estimate(LONG_TAIL),
                seconds=seconds(each),
                fit_seconds=each.typical("fit_seconds"),
                cost=seconds(each) / max(seconds(plains[None]), 1e-9),
                megabytes=each.typical("megabytes"),
                trials=round(each.typical("trials")),
            )
        )
    return standings


def _bounds(metric: str) -> tuple[float, float]:
    return (0, 1) if metric == LONG_TAIL else Metric.parse(metric).bounds
