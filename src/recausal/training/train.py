"""A biased log in; a tuned model and the evidence for it out."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from recausal.data.files import check_apart
from recausal.data.folders import is_folder, parquet_parts
from recausal.data.roles import (
    CONTEXT,
    CONVERSION,
    DURATION,
    EXPOSURE,
    ITEM,
    OUTCOME,
    POSITION,
    PROPENSITY,
    TIME,
    TREATED,
    UNFAIR,
    USER,
    WATCH_TIME,
)
from recausal.data.tables import TableLike
from recausal.errors import InputError, whole_number
from recausal.models.checkpoints import Checkpoints
from recausal.models.recommender import Recommender
from recausal.parallel.local import workers
from recausal.parallel.pool import open_pool
from recausal.report import progress as meters
from recausal.training.job import Job, read_job
from recausal.training.request import Request, read_request
from recausal.training.sharded.eligibility import restricted
from recausal.training.sharded.training import train_in_blocks


def train(
    log: TableLike,
    random: TableLike | None = None,
    user_features: TableLike | None = None,
    item_features: TableLike | None = None,
    method: str = "auto",
    backbone: str | type | None = None,
    correct: str | None = None,
    *,
    tune: bool = True,
    seed: int = 0,
    trials: int | None = None,
    solver: str = "auto",
    checkpoint: str | PathLike[str] | None = None,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    repeat: bool = False,
    threads: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    user: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    position: str | None = None,
    exposure: str | None = None,
    propensity: str | None = None,
    conversion: str | None = None,
    treated: str | None = None,
    context: str | None = None,
    duration: str | None = None,
    watch_time: str | None = None,
    unfair: str | None = None,
    **settings: Any,
) -> Recommender:
    """Fit a recommender to `log`. Print the result to see what was chosen and how far to trust it.

    Args:
        log: Ratings, events or impressions, as a file, a folder of Parquet files or a frame.
        random: Outcomes of pairs that were shown uniformly at random. Even 200 rows help.
        user_features, item_features: One row for each id: numbers, categories, tag lists, gaps.
        method: A name from `list_methods()`, or "auto" to choose among those that the log allows.
        backbone: mf (the default), fm, ncf, lightgcn, multvae, sasrec, or your own torch.nn.Module class.
        correct: "popularity", "position", "duration", "clickbait", or the column of a confounder. It picks
            the methods, and the hold-out that judges them. "nothing" predicts the next logged rows.
        tune: False fits once, with default settings, and checks nothing.
        trials: The size of the first round of tuning; later rounds are in proportion.
        solver: "gradient" uses PyTorch even where least squares would do.
        checkpoint: A folder where the gradient solver keeps its place. The same call then resumes.
        kind: "ratings", "events" or "impressions", where the table does not make that clear.
        columns: Names for a file with no header.
        repeat: Recommend items that a user already has, too.
        ray: "local" or a cluster's address. Tuning trials run there. A folder of Parquet files is also fitted
            there, in blocks, by naive, wmf, popular or ips; anything else is read into memory here.
        user, item, outcome, time, position, exposure, propensity: Columns, where they are not recognised.
        conversion: A column that is above 0 where a click led to more. The model then predicts that.
        treated: A 0/1 column that says whether the item was recommended. The model then ranks by uplift.
        context: A column such as the device, for each value of which positions are looked at differently.
        duration, watch_time: An item's length and the time spent on it, for correcting duration.
        unfair: A 0/1 column that marks the rows that users reported as unfair, for psf-rs.
        settings: Fixed settings of the method, such as `factors=32`. The others are tuned.
    """
    asked = {CONVERSION: conversion, TREATED: treated, CONTEXT: context, DURATION: duration, UNFAIR: unfair}
    request = read_request(method, backbone, solver, correct, asked, settings)
    seed = whole_number("seed", seed)
    trials = None if trials is None else whole_number("trials", trials, 1)
    with workers(threads), open_pool(ray) as pool, meters.progress(1, progress) as work:
        work.stage("Reading the tables")
        roles: dict[str, Any] = {
            USER: user,
            ITEM: item,
            OUTCOME: outcome,
            TIME: time,
            POSITION: position,
            EXPOSURE: exposure,
            PROPENSITY: propensity,
            WATCH_TIME: watch_time,
        }
        tables = {"random": random, "user_features": user_features, "item_features": item_features}
        run: dict[str, Any] = {"kind": kind, "seed": seed, "tune": tune, "repeat": repeat}
        if ray is not None and is_folder(log):
            parts = parquet_parts(log)
            whole = {**tables, "checkpoint": checkpoint, "columns": columns, WATCH_TIME: watch_time}
            allowed = restricted(request, parts, roles, settings, whole)
            if isinstance(allowed, Request):
                return train_in_blocks(
                    pool, parts, request, allowed, roles, settings, work, trials=trials, **run
                )
            warnings.warn(
                f"Training in blocks cannot take {allowed}, so all of {parts[0].folder} is read into this "
                "process. Only tuning trials run on Ray.",
                stacklevel=2,
            )
        if checkpoint is not None:
            check_apart(Path(checkpoint, "any"), log, *tables.values())
        job = read_job(request, log, tables, roles, settings, columns=columns, **run)
        if checkpoint is not None:
            job = _with_checkpoints(job, Path(checkpoint), trials)
        choice = job.choose(trials, work, pool=pool)
        work.stage(f"Fitting {choice.method.label} to all rows")
        model = job.fit(choice)
        if job.evidence.checkpoints is not None:
            job.evidence.checkpoints.clear()
        return model


def _with_checkpoints(job: Job, folder: Path, trials: int | None) -> Job:
    if all(each.solver != "gradient" for each in job.line_up.everyone):
        raise InputError("Only the gradient solver writes checkpoints. Leave out `checkpoint`.")
    request, evidence = job.request, job.evidence
    story = (
        request.name,
        request.problem,
        request.backbone and request.backbone.fingerprint,
        job.tune,
        trials,
        job.repeat,
        evidence.seed,
        *evidence.arrays(),
    )
    return replace(job, evidence=replace(evidence, checkpoints=Checkpoints(folder, *story)))
