"""Runs every entrant on every split, on the same terms, and resumes where an earlier run stopped."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
import psutil

from recausal.benchmark.entrants import Entrant, line_up, plain_entrants, with_plain
from recausal.benchmark.fitting import automatic_job
from recausal.benchmark.leaderboard import Leaderboard, Setting
from recausal.benchmark.splits import (
    Given,
    Scoring,
    Split,
    Test,
    fingerprint,
    in_memory,
    read_test,
    user_places,
)
from recausal.benchmark.standings import Record
from recausal.benchmark.trials import Failure, Trial, run_trial, score
from recausal.data.files import check_output
from recausal.data.roles import ITEM, USER
from recausal.errors import InputError
from recausal.evaluation.metrics import OF_LISTS, SPREAD, Metric
from recausal.methods.method import Target
from recausal.parallel.local import default_threads, workers
from recausal.parallel.pool import Lost, open_pool
from recausal.report import progress as meters
from recausal.training.folds import SLICES

MOST_SEEDS = 1000
_WORKER_BYTES, _ROW_BYTES = 700e6, 400  # what a trial may take, to decide how many fit side by side


@dataclass(frozen=True)
class Terms:
    """Who competes, with which budget, and where. `run` explains each."""

    methods: Sequence[Any] | None = None
    backbones: Sequence[Any] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    trials: int = 20
    folds: int = 3
    out: str | PathLike[str] | None = None
    ray: str | None = None
    threads: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        for name, most in (("trials", 10_000), ("folds", SLICES), ("threads", 10_000)):
            value = getattr(self, name)
            if not (name == "threads" and value is None) and not (
                isinstance(value, Integral) and 1 <= int(value) <= most
            ):
                raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")


@dataclass(frozen=True, eq=False)
class _Heat:
    given: Given
    test: Test
    seed: int
    key: str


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
    if terms.out is not None:
        check_output(Path(terms.out, "trials", "probe"))
    with workers(terms.threads), meters.progress(1, terms.progress) as work:
        work.stage("Reading the tables")
        heats: list[_Heat] = []
        for at, split in enumerate(splits):
            if at and split.given is splits[at - 1].given and split.test is splits[at - 1].test:
                heats.append(replace(heats[-1], seed=split.seed))
                continue
            given = in_memory(split.given)
            job = automatic_job(given, split.seed)
            test = read_test(split, job, scoring)
            heats.append(_Heat(given, test, split.seed, fingerprint(given, test)))
        scoring = _settled(scoring, heats[0].test, job.line_up.target)
        told = {each: replace(each, ranks_shown=scoring.among == "test") for each in {h.given for h in heats}}
        heats = [replace(heat, given=told[heat.given]) for heat in heats]
        plain, log, random = job.line_up.plain, job.evidence.log, job.evidence.random
        plains = plain_entrants(plain, terms.backbones, terms.settings)
        entrants = with_plain(asked, plains)
        outcomes = _outcomes(entrants, heats, scoring, terms, len(log), work)

    places = user_places([heat.test for heat in heats], own_users=own_users)
    records, failures, left_out = [], dict[str, str](), dict[str, str]()
    for entrant, row in zip(entrants, outcomes, strict=True):
        # A mean over the seeds that happened to work would not be paired with the others.
        if failure := next((each for each in row if isinstance(each, Failure)), None):
            (failures if failure.applies or entrant.named else left_out)[entrant.name] = failure.reason
        else:
            records.append(Record(entrant, [each for each in row if isinstance(each, Trial)], places))
    if plains[0].name in failures:
        raise InputError(f"The plain model, {plains[0].name}, failed: {failures[plains[0].name]}")
    test = heats[-1].test
    setting = Setting(
        name=name,
        kind=log.kind,
        goal=heats[0].given.options.get("correct") or "selection",
        seeds=[heat.seed for heat in heats],
        trials=terms.trials,
        folds=terms.folds,
        scoring=scoring,
        rows=len(log),
        random_rows=len(random) if random else 0,
        test_rows=len(test.table),
        test_users=len(test.log.users),
        repeats=test.repeats,
        notes=[*notes, *log.notes],
    )
    return Leaderboard(setting, records, failures, left_out)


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


def _outcomes(
    entrants: Sequence[Entrant],
    heats: Sequence[_Heat],
    scoring: Scoring,
    terms: Terms,
    rows: int,
    work: meters.Progress,
) -> list[list[Trial | Failure]]:
    """For each entrant, one for each heat."""
    paths: dict[tuple[int, int], Path] = {}
    found: dict[tuple[int, int], Trial | Failure] = {}
    cells = [(row, column) for row in range(len(entrants)) for column in range(len(heats))]
    if terms.out is not None:
        keys, release = [each.fingerprint() for each in entrants], version("recausal")
        for row, column in cells:
            story = (
                release,
                keys[row],
                heats[column].key,
                heats[column].seed,
                scoring,
                terms.trials,
                terms.folds,
            )
            path = Path(terms.out, "trials", hashlib.sha256(repr(story).encode()).hexdigest()[:32] + ".trial")
            paths[row, column] = path
            if stored := Trial.load(path):
                found[row, column] = stored
    if pending := [cell for cell in cells if cell not in found]:
        work.total, work.done = len(cells), len(found)
        work.stage(f"Running trials; {len(found):,} were stored" if found else "Running trials")
        room = int(psutil.virtual_memory().available / (_WORKER_BYTES + _ROW_BYTES * rows))
        cores = terms.threads or default_threads()
        processes = None if cores == 1 and terms.ray is None else max(min(cores, room, len(pending)), 1)
        with open_pool(terms.ray, processes) as pool:
            shared = {each: pool.share(each) for each in {part for h in heats for part in (h.given, h.test)}}
            tasks = [
                (
                    entrants[row],
                    shared[heat.given],
                    shared[heat.test],
                    scoring,
                    heat.seed,
                    terms.trials,
                    terms.folds,
                )
                for row, heat in ((row, heats[column]) for row, column in pending)
            ]
            for index, outcome in pool.finished(run_trial, tasks):
                cell = pending[index]
                found[cell] = Failure(str(outcome)) if isinstance(outcome, Lost) else outcome
                if isinstance(outcome, Trial) and paths:
                    outcome.save(paths[cell])
                work.advance()
    return [[found[row, column] for column in range(len(heats))] for row in range(len(entrants))]
