"""Compares two models on rows that neither fitted nor chose them."""

import numpy as np

from recausal.evaluation.spread import long_tail
from recausal.methods.training_set import TrainingSet
from recausal.models.factors import Factors
from recausal.models.record import RANDOM_ROWS, Comparison, KnobCurve
from recausal.models.solution import Solution
from recausal.models.top_k import top_k
from recausal.propensity.weights import DEFAULT_CLIP, Weights
from recausal.stats.estimate import Estimate
from recausal.training.folds import CHECK, HeldOut
from recausal.training.judges import Judge, RankCorrelation, SquaredError, TopUplift
from recausal.training.validation import Trial, Validation

_LISTS = 1000


class Check:
    def __init__(self, validation: Validation) -> None:
        self.validation, division = validation, validation.division
        self.seen: TrainingSet = validation.sets[0] if division.folds == 1 else division.training_set(CHECK)
        evidence, rows = division.evidence, np.flatnonzero(division.part == CHECK)
        goal, random, model = validation.goal, evidence.random, evidence.propensities.resolve("auto")
        self._solutions: dict[int, Solution] = {}
        which = f"{'latest' if division.by_time else 'held-out'} {goal.rows}"
        # The first is the most like the target. Raked weights would only echo the random sample.
        self.samples: dict[str, HeldOut] = {}
        if random is not None:
            self.samples[RANDOM_ROWS] = HeldOut.of(
                random, np.flatnonzero(division.random_part == CHECK), is_random=True
            )
        if (model != "raked" or not goal.by_exposure) and len(rows):
            self.samples[goal.name.format(which)] = goal.corrected(
                evidence,
                rows,
                lambda: (
                    Weights.inverting(evidence.propensities.of(model, rows, None), model, DEFAULT_CLIP).values
                ),
            )
        if (as_logged := goal.as_logged(evidence, rows)) is not None:
            self.samples[f"{which} as logged"] = as_logged

    def model(self, trial: Trial) -> Factors:
        """The trial's model, fitted without the check's rows."""
        return self._solution(trial).served(trial.knob)

    def _solution(self, trial: Trial) -> Solution:
        if (key := id(trial)) not in self._solutions:
            # With one fold this is the trial's own fit, made again if that was left in a worker.
            settings = trial.settings if self.validation.division.folds == 1 else trial.final_settings
            self._solutions[key] = (trial.fit or trial.method.fit(self.seen, settings)).solution
        return self._solutions[key]

    def along_knob(self, trial: Trial) -> KnobCurve | None:
        """For the report alone: the value was chosen in validation."""
        if (dial := trial.method.knob) is None or trial.knob is None:
            return None
        judge, values, rows = self.validation.judge, sorted({*dial.values, trial.knob}), self.seen.rows
        samples = {name: judge.usable(self.seen, sample) for name, sample in self.samples.items()}
        accuracy: dict[str, list[Estimate]] = {name: [] for name, held in samples.items() if len(held)}
        events = np.bincount(self.seen.consumed.indices, minlength=rows.item_count)
        in_tail, shares = long_tail(events), []
        users = np.random.default_rng(0).permutation(rows.user_count)[:_LISTS]
        for model in map(self._solution(trial).served, values):
            for name, scores in accuracy.items():
                held = samples[name]
                scores.append(judge.score(judge.losses(judge.observe(model, self.seen, held), held), held))
            lists = top_k(model, users, np.arange(rows.item_count), self.seen.consumed, 10, compiled=True)[0]
            shares.append(float(in_tail[lists[lists >= 0]].sum() / max(np.sum(lists >= 0), 1)))
        return KnobCurve(
            setting=dial.setting,
            about=dial.about,
            metric=judge.metric,
            values=values,
            accuracy=accuracy,
            long_tail=shares,
        )

    def compare(self, model: Factors, plain: Factors) -> list[Comparison]:
        comparisons = []
        for name, sample in self.samples.items():
            for judge in self._judges(sample):
                held = judge.usable(self.seen, sample)
                if not len(held):
                    continue
                ours, theirs = (
                    judge.losses(judge.observe(each, self.seen, held), held) for each in (model, plain)
                )
                comparisons.append(
                    Comparison(
                        data=name,
                        rows=len(held),
                        metric=judge.metric,
                        higher_is_better=judge.higher_is_better,
                        model=judge.score(ours, held),
                        plain=judge.score(theirs, held),
                        difference=judge.difference(ours, theirs, held),
                    )
                )
        return comparisons

    def _judges(self, sample: HeldOut) -> list[Judge]:
        if isinstance(self.validation.judge, SquaredError):
            return [self.validation.judge, RankCorrelation()]
        if isinstance(self.validation.judge, TopUplift) or self.validation.goal.grades:
            return [self.validation.judge]
        return [RankCorrelation() if sample.is_random.any() else self.validation.hits]
