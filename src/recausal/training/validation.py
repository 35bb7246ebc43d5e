"""Scores settings on data that resembles the target: what users would say to any item."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from recausal.methods.method import Method
from recausal.methods.settings import Settings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.factors import Factors
from recausal.propensity.weights import DEFAULT_CLIP, Weights
from recausal.training.folds import CHECK, Division, HeldOut
from recausal.training.goals import Goal
from recausal.training.judges import (
    MOST_LISTS,
    DiscountedHits,
    Judge,
    RankCorrelation,
    SquaredError,
    TopUplift,
    of_some_users,
)
from recausal.training.rescaling import Rescaling

# A random sample with this many validation rows chooses alone; a smaller one is topped up from the log.
ENOUGH_RANDOM_ROWS = 3000
_REFINEMENTS = 2
_WATCHED_USERS = 10_000
_MOST_SCORES = 20_000_000


@dataclass(frozen=True)
class Trial:
    method: Method
    settings: Settings
    observed: np.ndarray  # one for each validation row
    loss: float  # after rescaling, where the validation rescales
    raw_loss: float
    fit: Fit | None  # kept only if there is one fold, whose model can then be checked
    epochs: int  # where the gradient solver stopped; 0 for any other
    knob: float | None  # the best of its values

    @property
    def final_settings(self) -> Settings:
        """For a fit that has no validation rows to stop on."""
        found: dict[str, Any] = {"iterations": self.epochs} if self.epochs else {}
        return self.settings.model_copy(
            update=found | ({self.method.knob.setting: self.knob} if self.method.knob else {})
        )


@dataclass
class _Monitor:
    judge: Judge
    rescales: bool
    seen: TrainingSet
    held: HeldOut

    @cached_property
    def _rows(self) -> HeldOut:
        return of_some_users(self.held, _WATCHED_USERS)

    def __call__(self, model: Factors) -> float:
        rows = self._rows
        observed = self.judge.observe(model, self.seen, rows)
        if self.rescales:
            observed = Rescaling.fit(observed, rows).apply(observed, rows)
        return float(np.average(self.judge.losses(observed, rows), weights=rows.weight))


class Validation:
    def __init__(
        self, division: Division, goal: Goal, *, rescales: bool, repeat: bool, scores_pairs: bool = False
    ) -> None:
        """`scores_pairs` says that some model's top-k costs a score for every cell."""
        self.division, self.goal, self.rescales = (
            division,
            goal,
            rescales and goal.predicts_outcome and not goal.grades,
        )
        self.repeat, self.scores_pairs = repeat, scores_pairs
        self.random_rows = int(np.isin(division.random_part, range(division.folds)).sum())
        lists = int(np.clip(_MOST_SCORES // len(division.evidence.log.items), 200, MOST_LISTS))
        self.hits = DiscountedHits(repeat, lists if scores_pairs else MOST_LISTS, goal.per_user)
        self.judge: Judge
        if goal.predicts_outcome and not goal.grades:
            self.judge = SquaredError(*goal.outcome_range(division.evidence))
        elif goal.target == "uplift":
            self.judge = TopUplift()
        else:
            self.judge = (
                RankCorrelation() if goal.grades or self.random_rows >= ENOUGH_RANDOM_ROWS else self.hits
            )
        sets = [division.training_set(fold) for fold in range(division.folds)]
        self.parts = [self.judge.usable(*fold) for fold in zip(sets, self._held_out(), strict=True)]
        self.sets = [self._watched(*fold) for fold in zip(sets, self.parts, strict=True)]
        self.held = HeldOut.joining(self.parts)

    def on(self, division: Division) -> "Validation":
        return Validation(
            division, self.goal, rescales=self.rescales, repeat=self.repeat, scores_pairs=self.scores_pairs
        )

    def _held_out(self) -> list[HeldOut]:
        division, evidence = self.division, self.division.evidence
        random, propensities = evidence.random, evidence.propensities
        chosen = np.flatnonzero((division.part >= 0) & (division.part != CHECK))

        def exposure_weight() -> np.ndarray:
            random_outcome = None
            if random is not None and random.outcome is not None:
                random_outcome = random.outcome[division.random_part != CHECK]
            model, unchecked = propensities.resolve("auto"), np.flatnonzero(division.part != CHECK)
            propensity = propensities.of(model, unchecked, random_outcome)[division.part[unchecked] >= 0]
            weights = Weights.inverting(propensity, model, DEFAULT_CLIP)
            worth = min(weights.effective_size, ENOUGH_RANDOM_ROWS - self.random_rows)
            return weights.values * (worth / len(chosen))

        logged = HeldOut.of(evidence.log, chosen[:0])
        if self.random_rows < ENOUGH_RANDOM_ROWS and len(chosen):
            logged = self.goal.corrected(evidence, chosen, exposure_weight)
        folds = []
        for fold in range(division.folds):
            parts = [logged.take(division.part[logged.row] == fold)]
            if random is not None:
                parts.append(HeldOut.of(random, np.flatnonzero(division.random_part == fold), is_random=True))
            folds.append(HeldOut.joining(parts))
        return folds

    def _watched(self, seen: TrainingSet, held: HeldOut) -> TrainingSet:
        """The gradient solver stops when the loss on this fold no longer falls."""
        return seen.watched(_Monitor(self.judge, self.rescales, seen, held)) if len(held) else seen

    def run(self, method: Method, settings: Settings, fixed: Collection[str] = ()) -> Trial:
        """The method's knob takes the best of its values, unless it is among the `fixed` settings."""
        fits = [method.fit(seen, settings) for seen in self.sets]
        solutions = [replace(fit.solution, progress=None) for fit in fits]
        epochs = round(np.mean([each.epochs or 0 for each in solutions]))

        @cache
        def observed_at(turn: float | None) -> np.ndarray:
            folds = zip(solutions, self.sets, self.parts, strict=True)
            return np.concatenate(
                [self.judge.observe(each.served(turn), seen, held) for each, seen, held in folds]
            )

        knob = None
        if (dial := method.knob) is not None:
            values = [getattr(settings, dial.setting)] if dial.setting in fixed else dial.values
            knob = _lowest(lambda turn: float(self.held.weight @ self.losses(observed_at(turn))), values)
        observed = observed_at(knob)
        loss, raw_loss = (
            float(np.average(self.losses(observed, rescale), weights=self.held.weight))
            for rescale in (True, False)
        )
        lean = replace(fits[0], solution=solutions[0], weights=None) if len(fits) == 1 else None
        return Trial(method, settings, observed, loss, raw_loss, lean, epochs, knob)

    def losses(self, observed: np.ndarray, rescale: bool = True) -> np.ndarray:
        if rescale and self.rescales:
            observed = Rescaling.fit(observed, self.held).apply(observed, self.held)
        return self.judge.losses(observed, self.held)

    def describe(self) -> str:
        division, random = self.division, int(self.held.is_random.sum())
        parts = [f"{random:,} rows of the random sample"] if random else []
        if logged := len(self.held) - random:
            which = (
                f"late {self.goal.rows} of the log, each predicted from earlier ones"
                if division.by_time
                else f"held-out {self.goal.rows} of the log"
            )
            parts.append(f"{logged:,} {which}, {self.goal.correction(division.evidence)}")
        return " and ".join(parts) + (f", in {division.folds} folds" if division.folds > 1 else "")


def _lowest(loss: Callable[[float], float], values: Sequence[float]) -> float:
    """The best of `values`, then of the midpoints beside it, twice: a knob's optimum can be narrow."""
    tried = sorted(values)
    for _ in range(_REFINEMENTS):
        at = tried.index(best := min(tried, key=loss))
        tried = sorted(
            {*tried, *(round((best + other) / 2, 4) for other in tried[max(at - 1, 0) : at + 2])}
            if len(tried) > 1
            else tried
        )
    return min(tried, key=loss)
