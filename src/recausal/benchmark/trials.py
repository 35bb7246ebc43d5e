"""One trial: an entrant on one seed's split, fitted and then scored."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from recausal.benchmark.entrants import Entrant
from recausal.benchmark.fitting import Fitted, fit_entrant
from recausal.benchmark.splits import Given, Scoring, Test
from recausal.benchmark.store import Content
from recausal.evaluation.evaluate import evaluate
from recausal.evaluation.influence import Influence
from recausal.evaluation.lists import top_of_catalogue
from recausal.evaluation.metrics import Metric
from recausal.evaluation.spread import long_tail
from recausal.models.container import Arrays
from recausal.stats.estimate import Estimate

LONG_TAIL = "long-tail@10"
_LISTS = 2000  # users whose lists show the long tail's share


class Figure(BaseModel):
    value: float | None
    users: int = 0
    reason: str | None = None


class Facts(BaseModel):
    figures: dict[str, Figure]
    fitted: str  # the method, which `auto` chooses
    settings: dict[str, Any]
    trials: int
    validation: Estimate | None
    validation_metric: str | None
    tuning_seconds: float
    fit_seconds: float
    megabytes: float


@dataclass(frozen=True)
class Trial:
    facts: Facts
    pulls: Arrays  # each test user's on each figure

    @classmethod
    def of(cls, content: Content) -> "Trial":
        return cls(Facts(**content[0]), content[1])


def run_trial(
    entrant: Entrant, given: Given, test: Test, scoring: Scoring, seed: int, trials: int, folds: int
) -> Content:
    return _scored(fit_entrant(entrant, given, seed, trials, folds), test, scoring)


def score(model: Any, test: Test, scoring: Scoring) -> Any:
    return evaluate(
        model,
        test.table,
        metrics=scoring.metrics,
        positive=scoring.positive,
        among=scoring.among,
        **test.reading,
    )


def _scored(fitted: Fitted, test: Test, scoring: Scoring) -> Content:
    model = fitted.served(test.log)
    result, figures, pulls = score(model, test, scoring), {}, {}
    found: dict[str, Influence | None] = {}
    for name in scoring.metrics:
        measurement = result.measurement(name)
        found[name] = measurement.influence
        figures[name] = Figure(
            value=None, reason=measurement.estimate.reason or "it is not a mean over users"
        )
        if scoring.empty_is_perfect and Metric.parse(name).family == "ndcg" and measurement.influence:
            found[name] = _with_empty_users(measurement.influence, test, result.positive)
    found[LONG_TAIL] = _long_tail_share(model, fitted, test)
    for name, influence in found.items():
        if influence is not None:
            figures[name] = Figure(value=influence.value, users=influence.users)
            pulls[name] = influence.pulls.astype(np.float32)
    choice, tuning = fitted.choice, fitted.choice.tuning
    own = (
        next((each for each in tuning.candidates if each.method == choice.method.label), None)
        if tuning
        else None
    )
    facts = Facts(
        figures=figures,
        fitted=model.record.label if fitted.job.line_up.automatic else choice.method.label,
        settings={
            key: value if isinstance(value, str | int | float | None) else repr(value)
            for key, value in choice.settings.recorded().items()
        },
        trials=sum(each.trials for each in tuning.candidates) if tuning else 0,
        validation=own.score if own else None,
        validation_metric=tuning.metric if tuning else None,
        tuning_seconds=fitted.tuning.seconds,
        fit_seconds=fitted.fitting.seconds,
        megabytes=fitted.fitting.megabytes,
    )
    return json.loads(facts.model_dump_json()), pulls


def _with_empty_users(ndcg: Influence, test: Test, positive: float) -> Influence:
    assert test.log.outcome is not None
    liking = np.unique(test.log.user[test.log.outcome >= positive])
    values = np.ones(len(test.log.users))
    values[liking] = ndcg.value + ndcg.pulls[liking] * ndcg.users
    return Influence.mean(values, np.arange(len(values)))


def _long_tail_share(model: Any, fitted: Fitted, test: Test) -> Influence:
    """Of the test users' top ten. The tail is that of the given rows, so it is the same for all."""
    consumed = fitted.job.evidence.training_set().consumed
    in_tail = long_tail(np.bincount(consumed.indices, minlength=len(fitted.job.evidence.log.items)))
    in_tail = np.pad(in_tail, (0, len(model.items) - len(in_tail)), constant_values=True)
    users = np.sort(np.random.default_rng(0).permutation(len(test.log.users))[:_LISTS])
    lists = top_of_catalogue(model, model.users.rows(test.log.users.ids(users)), 10, repeat=False)
    return Influence.mean(in_tail[lists.item], users[lists.user], lists.worth(Metric("precision", 10)))
