"""Runs every entrant on every split, on the same terms."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from recausal.benchmark.entrants import line_up, plain_entrants, with_plain
from recausal.benchmark.fitting import automatic_job
from recausal.benchmark.leaderboard import Leaderboard, Setting
from recausal.benchmark.splits import (
    Given,
    Judging,
    Scoring,
    Split,
    Test,
    fingerprint,
    in_memory,
    read_test,
    user_places,
)
from recausal.benchmark.standings import Record
from recausal.benchmark.store import Heat, run_all
from recausal.benchmark.terms import Terms
from recausal.benchmark.trials import Trial, run_trial, score
from recausal.data.roles import ITEM, USER
from recausal.errors import InputError
from recausal.evaluation.metrics import OF_LISTS, SPREAD, Metric
from recausal.methods.method import Target
from recausal.parallel.local import workers
from recausal.report import progress as meters


def compete(
    name: str,
    splits: Sequence[Split],
    scoring: Scoring,
    terms: Terms,
    *,
    own_users: bool = False,
    notes: Sequence[str] = (),
) -> Leaderboard:
    """`own_users` says that each split is a world of its own, whose ids mean nothing in another."""
    asked = line_up(terms.methods, terms.backbones, terms.settings)
    with workers(terms.threads), meters.progress(1, terms.progress) as work:
        work.stage("Reading the tables")
        read: dict[tuple[Given, int], tuple[Given, Test, str]] = {}  # seeds often share their tables
        for split in splits:
            if (key := (split.given, id(split.test))) not in read:
                given = in_memory(split.given)
                job = automatic_job(given, split.seed)
                test = read_test(split, job, scoring)
                given = replace(given, judge=_judge(scoring, test))
                read[key] = given, test, fingerprint(given, test)
        scoring = _settled(scoring, test, job.line_up.target)
        heats = []
        for split in splits:
            given, test, digest = read[split.given, id(split.test)]
            heats.append(Heat((scoring, split.seed, terms.trials, terms.folds), (given, test), digest))
        log, random = job.evidence.log, job.evidence.random
        plains = plain_entrants(job.line_up.plain, terms.backbones, terms.settings)
        entrants = with_plain(asked, plains, terms.settings)
        outcomes = run_all(run_trial, entrants, heats, terms, work, len(log))

    places = user_places([heat.tables[1] for heat in heats], own_users=own_users)
    records = {
        each.name: Record(each, list(map(Trial.of, outcomes.finished[each.name])), places)
        for each in entrants
        if each.name in outcomes.finished
    }
    by_backbone = {each.backbone: records[each.name] for each in plains if each.name in records}
    setting = Setting(
        name=name,
        kind=log.kind,
        goal=given.options.get("correct") or "selection",
        seeds=[split.seed for split in splits],
        trials=terms.trials,
        folds=terms.folds,
        scoring=scoring,
        rows=len(log),
        random_rows=len(random) if random else 0,
        test_rows=len(test.table),
        test_users=len(test.log.users),
        repeats=test.repeats,
        notes=[*notes, *log.notes, *test.log.notes],
    )
    return Leaderboard(setting, list(records.values()), by_backbone, outcomes.failures, outcomes.left_out)


def _judge(scoring: Scoring, test: Test) -> Judging:
    """From what was asked and which columns the test has, never from its values."""
    if test.log.outcome is None or scoring.among == "all":
        return "lists"
    return "error" if scoring.metrics and Metric.parse(scoring.metrics[0]).predicts else "order"


def _settled(scoring: Scoring, test: Test, target: Target) -> Scoring:
    """With nothing left to `evaluate`'s defaults, which look at the model. A dry run finds what is wrong."""
    outcome, metrics = test.log.outcome, scoring.metrics
    if not metrics:
        if target == "uplift":
            metrics = ("uplift@5", "cdcg")
        elif outcome is None or scoring.among == "all":
            metrics = ("recall@20", "ndcg@20")
        else:
            clicks = test.log.kind == "impressions"
            metrics = ("uauc", "ndcg@5", "auc", "rmse") if clicks else ("ndcg@5", "uauc", "auc", "rmse")
    parsed = list(dict.fromkeys(map(Metric.parse, metrics)))
    if odd := [str(each) for each in parsed if each.family in (*SPREAD, *OF_LISTS, "w-ndcg")]:
        raise InputError(f"A benchmark cannot rank by {odd[0]}. Use `evaluate` for that.")
    scoring = replace(scoring, metrics=tuple(map(str, parsed)))
    pairs = test.table.frame.select(user=test.reading[USER], item=test.reading[ITEM], score=pl.lit(0.0))
    result = score(pairs.unique(), test, scoring)
    return replace(scoring, positive=result.positive, among=result.among)
