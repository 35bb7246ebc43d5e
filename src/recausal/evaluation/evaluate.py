"""Measure models, or tables of their scores, on a test log."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from numbers import Real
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
    usual_column,
    with_defaults,
)
from recausal.data.tables import Table, TableLike, fold, read_table
from recausal.errors import InputError, suggestion, whole_number
from recausal.evaluation.bench import Bench
from recausal.evaluation.bubble_facts import read_bubble_facts
from recausal.evaluation.comparison import Comparison
from recausal.evaluation.conversions import clicked_rows
from recausal.evaluation.correction.reading import read_exposure
from recausal.evaluation.estimators import ESTIMATORS
from recausal.evaluation.groups import read_groups
from recausal.evaluation.metrics import OF_LISTS, SPREAD, TOP_K, UPLIFT, Metric
from recausal.evaluation.rankers import ModelRanker, Ranker, TableRanker
from recausal.evaluation.sources import as_model, named_sources
from recausal.evaluation.trial import Trial
from recausal.evaluation.uplift import read_treatments

if TYPE_CHECKING:
    from recausal.models.recommender import Recommender

AMONG = ("test", "all")
_OTHER_CHANCES = (
    f"For a pair's chance of being in the log, use {option(EXPOSURE)}; "
    "for an item's chance of being chosen for a slot, use offpolicy."
)


def evaluate(
    model_or_scores: Recommender | TableLike | Sequence[Any] | Mapping[str, Any],
    test: TableLike,
    *,
    metrics: str | Iterable[str] | None = None,
    positive: float | None = None,
    test_is_random: bool | None = None,
    among: str | None = None,
    exposure: TableLike | None = None,
    holdout: float | None = None,
    random: TableLike | None = None,
    estimator: str | None = None,
    by: str | Iterable[str] = (),
    user_features: TableLike | None = None,
    item_features: TableLike | None = None,
    category: str | None = None,
    target_category: TableLike | None = None,
    history: TableLike | None = None,
    user_groups: str | None = None,
    target_group: str | None = None,
    treated: str | None = None,
    propensity: str | None = None,
    clip: float = 0.0,
    seed: int = 0,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    user: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    repeat: bool = False,
) -> Any:
    """Metrics with 95% intervals over users; `result["ndcg@5"]` is an `Estimate`.

    Returns an `Evaluation`, or for a list or dict of models a `Comparison`.

    Args:
        model_or_scores: A model, the path of its file, or a table of user, item and score (or rank).
        test: A log that the model was not trained on. `kind`, `columns` and the roles describe it.
        metrics: Any of auc, uauc, ndcg@k, dcg@k, recall@k, precision@k, rmse, mae, calibration, coverage@k,
            gini@k, cp@k, cdcg, car, uplift@k and uplift-snips@k; for filter bubbles categories@k, majority@k,
            target@k, isolation@k, distance@k and w-ndcg@k. By default, the usual ones that fit.
        positive: The lowest outcome that counts as a like. By default 1 for 0/1 outcomes, 4 for 1 to 5.
        test_is_random: Whether the test's items were shown uniformly at random. By default, whether it
            has a column `is_rand` that is always 1.
        among: "test" ranks each user's own test items, "all" the model's catalogue or the table's lists.
            By default "test", unless the test has no negatives or the table holds top-k lists.
        exposure: Each pair's chance of being logged: a column of the test, a table, or a propensity model
            ("raked", "naive-bayes", "popularity", "logistic", "low-rank"). By default a column `exposure`,
            or else "raked" if there is a `random` sample. "none" corrects nothing.
        holdout: The share of the log that the test is, if the exposure is that of the whole log.
        random: Outcomes of randomly shown items, for "raked" and "naive-bayes".
        estimator: Which corrected figure leads. By default "dr" where it can be had, else "snips" or "ips".
        by: Break down by "popularity", or by columns of the test, `user_features` or `item_features`.
        category: The column of categories, in `item_features` or else in the model's own item features.
        target_category: For target and w-ndcg: a category, or a table of each user's.
        history: For majority and distance: the users' past items. By default, the first model's.
        user_groups: For isolation and distance: a column of the test or of the user features.
        target_group: For distance: the group that users would move to. Of two, by default the other.
        treated, propensity: For uplift, the columns of whether an item was recommended and of that chance.
        clip: For uplift, the least that a chance or its complement is taken to be.
        repeat: Keep the items that a user had in training in the catalogue.
    """
    asked = None if metrics is None else _parse_metrics(metrics)
    if among is not None and among not in AMONG:
        raise InputError(f"{option('among')} cannot be {among!r}. {suggestion(str(among), AMONG)}")
    if estimator is not None and estimator not in ESTIMATORS:
        raise InputError(
            f"There is no estimator {estimator!r}. {suggestion(str(estimator).lower(), ESTIMATORS)}"
        )
    whole_number(option("seed"), seed)
    causal = treated is not None or any(metric.family in UPLIFT for metric in asked or ())
    if not causal and (propensity is not None or clip):
        raise InputError(
            f"{option(PROPENSITY)} and {option('clip')} are for uplift metrics, with {option('treated')}. "
            + _OTHER_CHANCES
        )
    several = isinstance(model_or_scores, Mapping | list | tuple)
    sources: dict[str, Any] = named_sources(model_or_scores) if several else {"scores": model_or_scores}
    models = {name: as_model(source) for name, source in sources.items()}
    table = read_table(test, "test", columns=columns)
    roles: dict[str, Any] = {USER: user, ITEM: item, OUTCOME: outcome, TIME: time}
    if funnel := next(
        (each for each in models.values() if each and each.record.target == "conversion"), None
    ):
        table, roles[OUTCOME] = clicked_rows(table, funnel.roles, outcome)
    if (model := next((each for each in models.values() if each is not None), None)) is not None:
        roles = with_defaults(table, roles, model.roles)
        if model.kind != "events" and OUTCOME in model.roles and roles[OUTCOME] == model.roles[OUTCOME]:
            kind = kind or model.kind
    roles |= dict.fromkeys((POSITION, EXPOSURE, PROPENSITY), "")
    log = read_log(table, "test", kind=kind, **roles)
    notes = list(log.notes)

    relevant = np.ones(len(log), dtype=bool)
    if log.outcome is None:
        if positive is not None:
            notes.append(f"The test has no outcomes, so {option('positive')} is ignored: every row counts.")
        positive = None
    elif asked is None or any(metric.needs_positives for metric in asked):
        positive = _threshold(log, log.outcome, positive)
        relevant = log.outcome >= positive
        notes.append(f"A row is positive if its outcome is at least {positive:g}; see {option('positive')}.")

    rankers: list[Ranker] = [
        TableRanker(read_table(sources[name], name), log, repeat=repeat)
        if each is None
        else ModelRanker(each, log, repeat=repeat)
        for name, each in models.items()
    ]
    is_random = _flagged_random(table) if test_is_random is None else bool(test_is_random)
    if is_random and exposure is None and random is None:
        exposure = "none"
    features = {USER: user_features, ITEM: item_features}
    chances = read_exposure(
        exposure, table, log, rankers, holdout=holdout, random=random, features=features, seed=seed
    )
    if chances is None and estimator not in (None, "naive"):
        raise InputError(f"The estimator {estimator!r} needs {option(EXPOSURE)} or {option('random')}.")
    if exposure is None and chances is None and not causal:
        with suppress(InputError):  # several such columns
            if slot := usual_column(table, PROPENSITY):
                notes.append(f"The column {slot!r} corrects nothing here. {_OTHER_CHANCES}")
    facts = read_bubble_facts(
        {metric.family for metric in asked or ()},
        {
            "category": category,
            "target_category": target_category,
            "history": history,
            "user_groups": user_groups,
            "target_group": target_group,
        },
        table,
        log,
        features,
        [each for each in models.values() if each is not None],
    )
    bench = Bench(
        test=log,
        relevant=relevant,
        positive=positive,
        test_is_random=is_random,
        exposure=chances,
        estimator=estimator,
        corrected_among=among or ("test" if any(ranker.only_test for ranker in rankers) else "all"),
        treatments=read_treatments(table, log, treated, propensity, clip) if causal else None,
        groups={
            name: read_groups(name, table, log, features, rankers[0].popularity)
            for name in ([by] if isinstance(by, str) else by or ())
        },
        notes=notes + facts.notes,
        seed=seed,
    )
    # Where every test item is a positive, any order of them is perfect.
    no_negatives = log.outcome is None or (positive is not None and relevant.all())
    ranked = among or ("all" if no_negatives or any(ranker.holds_lists for ranker in rankers) else "test")
    catalogue = reduce(lambda items, ranker: items.extended(ranker.items.ids()), rankers, log.items)
    trials = [Trial(ranker, log, relevant, ranked, len(catalogue), facts) for ranker in rankers]
    chosen = asked or bench.default_metrics(trials)
    families = {metric.family for metric in chosen}
    if among is None and families & {
        *SPREAD,
        *OF_LISTS,
        *((*TOP_K, "uauc", "w-ndcg") if ranked == "all" else ()),
    }:
        _require_like_candidates(dict(zip(sources, rankers, strict=True)))
    results = {name: bench.run(trial, chosen) for name, trial in zip(sources, trials, strict=True)}
    return Comparison(results) if several else results["scores"]


def _require_like_candidates(rankers: dict[str, Ranker]) -> None:
    """A table of the test's pairs alone was told where the hits are, and would beat any real list."""
    told = [name for name, ranker in rankers.items() if ranker.only_test and ranker.covers_test]
    if told and (free := [name for name, ranker in rankers.items() if not ranker.only_test]):
        raise InputError(
            f"{told[0]} scores only the test's pairs, but {free[0]} ranks other items too, so their lists "
            f"cannot be compared. Export the same kind of table for both, or choose {option('among')}."
        )


def _parse_metrics(metrics: str | Iterable[str]) -> list[Metric]:
    names = metrics.split(",") if isinstance(metrics, str) else list(metrics)
    if not names:
        raise InputError("Name at least one metric, such as 'ndcg@5', or leave metrics= out.")
    return list(dict.fromkeys(map(Metric.parse, names)))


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
