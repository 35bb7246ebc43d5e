"""Scores settings on data that resembles the target: what users would say to any item."""

from dataclasses import dataclass, replace

import numpy as np

from recausal.methods.method import Fit, Method
from recausal.methods.settings import Settings
from recausal.propensity.weights import DEFAULT_CLIP, Weights
from recausal.training.folds import CHECK, Division, HeldOut
from recausal.training.judges import DiscountedHits, Judge, RankCorrelation, SquaredError
from recausal.training.rescaling import Rescaling

# A random sample with this many validation rows chooses alone; a smaller one is topped up from the log.
ENOUGH_RANDOM_ROWS = 3000


@dataclass(frozen=True)
class Trial:
    method: Method
    settings: Settings
    observed: np.ndarray  # one for each validation row
    loss: float  # after rescaling, where the validation rescales
    raw_loss: float
    fit: Fit | None  # kept only if there is one fold, whose model can then be checked


class Validation:
    def __init__(self, division: Division, *, predicts_outcome: bool, rescales: bool, repeat: bool) -> None:
        self.division, self.rescales = division, rescales and predicts_outcome
        self.predicts_outcome, self.repeat = predicts_outcome, repeat
        self.random_rows = int(np.isin(division.random_part, range(division.folds)).sum())
        self.judge: Judge
        if predicts_outcome:
            self.judge = SquaredError(*division.evidence.outcome_range)
        else:
            self.judge = (
                RankCorrelation() if self.random_rows >= ENOUGH_RANDOM_ROWS else DiscountedHits(repeat)
            )
        self.sets = [division.training_set(fold) for fold in range(division.folds)]
        self.parts = [self.judge.usable(*fold) for fold in zip(self.sets, self._held_out(), strict=True)]
        self.held = HeldOut.joining(self.parts)

    def on(self, division: Division) -> "Validation":
        return Validation(
            division, predicts_outcome=self.predicts_outcome, rescales=self.rescales, repeat=self.repeat
        )

    def _held_out(self) -> list[HeldOut]:
        division, evidence = self.division, self.division.evidence
        log, random, propensities = evidence.log, evidence.random, evidence.propensities
        chosen = np.flatnonzero((division.part >= 0) & (division.part != CHECK))
        random_outcome = None
        if random is not None and random.outcome is not None:
            random_outcome = random.outcome[division.random_part != CHECK]
        if self.random_rows >= ENOUGH_RANDOM_ROWS or not len(chosen):
            chosen, weight = chosen[:0], np.empty(0)
        else:
            model, unchecked = propensities.resolve("auto"), np.flatnonzero(division.part != CHECK)
            propensity = propensities.of(model, unchecked, random_outcome)[division.part[unchecked] >= 0]
            weights = Weights.inverting(propensity, model, DEFAULT_CLIP)
            worth = min(weights.effective_size, ENOUGH_RANDOM_ROWS - self.random_rows)
            weight = weights.values * (worth / len(chosen))
        folds = []
        for fold in range(division.folds):
            own = division.part[chosen] == fold
            parts = [HeldOut.of(log, chosen[own], weight[own])]
            if random is not None:
                parts.append(HeldOut.of(random, np.flatnonzero(division.random_part == fold), is_random=True))
            folds.append(HeldOut.joining(parts))
        return folds

    def run(self, method: Method, settings: Settings) -> Trial:
        observations = []
        for seen, held in zip(self.sets, self.parts, strict=True):
            fit = method.fit(seen, settings)
            observations.append(self.judge.observe(fit.solution.factors, seen, held))
        observed = np.concatenate(observations)
        loss, raw_loss = (
            float(np.average(self.losses(observed, rescale), weights=self.held.weight))
            for rescale in (True, False)
        )
        return Trial(
            method,
            settings,
            observed,
            loss,
            raw_loss,
            replace(fit, weights=None) if len(self.sets) == 1 else None,
        )

    def losses(self, observed: np.ndarray, rescale: bool = True) -> np.ndarray:
        if rescale and self.rescales:
            observed = Rescaling.fit(observed, self.held).apply(observed, self.held)
        return self.judge.losses(observed, self.held)

    def describe(self) -> str:
        division, random = self.division, int(self.held.is_random.sum())
        model = division.evidence.propensities.resolve("auto")
        parts = [f"{random:,} rows of the random sample"] if random else []
        if logged := len(self.held) - random:
            which = (
                "late rows of the log, each predicted from earlier ones"
                if division.by_time
                else "held-out rows of the log"
            )
            parts.append(f"{logged:,} {which}, weighted by {model} propensities")
        return " and ".join(parts) + (f", in {division.folds} folds" if division.folds > 1 else "")
