"""Measure a model, or a table of its scores, on a test log."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from recausal.data.log import Log, read_log
from recausal.data.roles import (
    EXPOSURE,
    ITEM,
    OUTCOME,
    POSITION,
    PROPENSITY,
    TIME,
    USER,
    option,
    with_defaults,
)
from recausal.data.tables import Table, TableLike, fold, read_table
from recausal.errors import InputError, suggestion
from recausal.evaluation.metrics import ERRORS, Metric
from recausal.evaluation.rankers import ModelRanker, Ranker, TableRanker
from recausal.evaluation.result import Evaluation
from recausal.evaluation.trial import Trial

if TYPE_CHECKING:
    from recausal.models.recommender import Recommender

AMONG = ("test", "all")


def evaluate(
    model_or_scores: Recommender | TableLike,
    test: TableLike,
    *,
    metrics: str | Iterable[str] | None = None,
    positive: float | None = None,
    test_is_random: bool | None = None,
    among: str | None = None,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    user: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    repeat: bool = False,
) -> Evaluation:
    """Metrics with 95% intervals over users; `result["ndcg@5"]` is an `Estimate`.

    Args:
        model_or_scores: A model, the path of its file, or a table of user, item and score (or rank).
        test: A log that the model was not trained on. `kind`, `columns` and the roles describe it.
        metrics: Any of auc, uauc, ndcg@k, recall@k, precision@k, rmse and mae. By default, those that fit.
        positive: The lowest outcome that counts as a like. By default 1 for 0/1 outcomes, 4 for 1 to 5.
        test_is_random: Whether the test's items were shown uniformly at random. By default, whether it
            has a column `is_rand` that is always 1.
        among: "test" ranks each user's own test items, "all" the model's catalogue or the table's lists.
            By default "test", unless the test has no negatives or the table holds top-k lists.
        repeat: Keep the items that a user had in training in the catalogue.
    """
    asked = None if metrics is None else _parse_metrics(metrics)
    if among is not None and among not in AMONG:
        raise InputError(f"{option('among')} cannot be {among!r}. {suggestion(str(among), AMONG)}")
    model = _as_model(model_or_scores)
    table = read_table(test, "test", columns=columns)
    roles = {USER: user, ITEM: item, OUTCOME: outcome, TIME: time}
    if model is not None:
        roles = with_defaults(table, roles, model.roles)
        if model.kind != "events" and OUTCOME in model.roles and roles[OUTCOME] == model.roles[OUTCOME]:
            kind = kind or model.kind
    unused = dict.fromkeys((POSITION, EXPOSURE, PROPENSITY), "")
    log = read_log(table, "test", kind=kind, columns=None, **roles, **unused)
    notes = list(log.notes)

    relevant = np.ones(len(log), dtype=bool)
    if log.outcome is None:
        if positive is not None:
            notes.append(f"The test has no outcomes, so {option('positive')} is ignored: every row counts.")
        positive = None
    elif asked is None or any(metric.family not in ERRORS for metric in asked):
        positive = _threshold(log, log.outcome, positive)
        relevant = log.outcome >= positive
        notes.append(f"A row is positive if its outcome is at least {positive:g}; see {option('positive')}.")

    ranker: Ranker
    if model is None:
        ranker = TableRanker(read_table(model_or_scores, "scores"), log)  # type: ignore[arg-type]
    else:
        ranker = ModelRanker(model, log, repeat=repeat)
    # Where every test item is a positive, any order of them is perfect.
    no_negatives = log.outcome is None or (positive is not None and relevant.all())
    trial = Trial(ranker, log, relevant, among or ("all" if no_negatives or ranker.holds_lists else "test"))
    chosen = asked or trial.default_metrics()
    return Evaluation(
        measurements={metric: trial.measure(metric) for metric in chosen},
        among=trial.among,
        protocol=trial.protocol(chosen),
        positive=positive,
        test_is_random=_flagged_random(table) if test_is_random is None else bool(test_is_random),
        counts=trial.counts(chosen),
        notes=notes + trial.notes(chosen),
        plots=trial.plots(chosen),
    )


def _parse_metrics(metrics: str | Iterable[str]) -> list[Metric]:
    names = metrics.split(",") if isinstance(metrics, str) else list(metrics)
    if not names:
        raise InputError("Name at least one metric, such as 'ndcg@5', or leave metrics= out.")
    return list(dict.fromkeys(map(Metric.parse, names)))


def _as_model(source: Any) -> Recommender | None:
    if isinstance(source, str | PathLike):
        from recausal.models.storage import is_model_file

        if not is_model_file(source):
            return None
        from recausal.models.recommender import load

        return load(source)
    return source if hasattr(type(source), "score_catalogue") else None


def _threshold(test: Log, outcome: np.ndarray, positive: float | None) -> float:
    lowest, highest = outcome.min(), outcome.max()
    span = f"{test.name}: column {test.roles[OUTCOME]!r} runs from {lowest:g} to {highest:g}"
    if positive is not None:
        if not isinstance(positive, Real) or not math.isfinite(positive):
            raise InputError(f"{option('positive')} must be a number, such as 4, not {positive!r}.")
        if positive > max(highest, 1):
            raise InputError(
                f"{span}, so none reaches {positive:g}. Set {option('positive')} to the highest or less."
            )
        return float(positive)
    if np.isin(outcome, (0, 1)).all():
        return 1.0
    if lowest >= 0.5 and 4 <= highest <= 5 and (outcome % 0.5 == 0).all():
        return 4.0
    raise InputError(
        f"{span}, and ranking metrics must know what counts as a like. Give the lowest such outcome "
        f"with {option('positive')}, or ask only for rmse and mae."
    )


def _flagged_random(table: Table) -> bool:
    """KuaiRand marks its randomly shown rows with `is_rand`."""
    flags = [column for column in table.frame.columns if fold(column) in ("isrand", "israndom")]
    return bool(flags) and bool((table.numbers(flags[0], allow_missing=True) == 1).all())
