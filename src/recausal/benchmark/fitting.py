"""Tunes and fits one entrant. Nothing here is handed the test, so no choice can depend on it."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import polars as pl

from recausal.benchmark.entrants import AUTO, Entrant
from recausal.benchmark.outside import Served, as_method
from recausal.benchmark.splits import Given
from recausal.benchmark.usage import Usage, measured
from recausal.data.log import Log
from recausal.data.roles import CONTEXT, CONVERSION, ITEM, POSITION, TREATED
from recausal.errors import InputError
from recausal.methods.registry import recipes_of, register
from recausal.report.progress import Progress
from recausal.simulate.shops import shop
from recausal.training.candidates import LineUp
from recausal.training.choice import Choice
from recausal.training.job import ASKED_ROLES, Job, read_job
from recausal.training.request import COLUMN_OF, TARGETS, read_request
from recausal.training.train import train

SELECTION = "selection"


class DoesNotApply(InputError):
    """The method needs what these tables lack, or answers another question."""


class _Alone(LineUp):
    """One method, judged as the benchmark's goal asks, whatever it was made for."""

    @property
    def models_position(self) -> bool:
        return self.problem == POSITION and (self.plain.predicts_outcome or self.graded)


@dataclass(frozen=True)
class Fitted:
    job: Job
    choice: Choice
    model: Any  # a Recommender, or an outside model's `Fit`
    tuning: Usage
    fitting: Usage

    def served(self, asked: Log) -> Any:
        """What `evaluate` takes. An outside model learns here which new ids it will be asked about."""
        if self.choice.method.family != "outside":
            return self.model
        return Served(self.choice.method, self.model, self.job.evidence.training_set(), asked)


def fit_entrant(entrant: Entrant, given: Given, seed: int, trials: int, folds: int | None) -> Fitted:
    job = job_of(entrant, given, seed)
    _warm_up(any(each.solver == "gradient" for each in job.line_up.everyone))
    with measured() as tuning:
        choice = job.choose(trials, Progress(1), folds)
    with measured() as fitting:
        if entrant.outside is None:
            model: Any = job.fit(choice)
        else:
            model = choice.method.fit(job.evidence.training_set(), choice.settings)
    return Fitted(job, choice, model, tuning, fitting)


@cache
def _warm_up(gradient: bool) -> None:
    """Loads the libraries and the compiled code, which the first entrant would otherwise pay for."""
    world = shop(users=30, items=20, rows_per_user=8, random_rows=30)
    features = world.log.select(pl.col(ITEM).unique().sort()).with_row_index("number")
    for method in ("bpr",) if gradient else ("wmf", "naive"):
        train(world.log, None, None, features, method, iterations=1, trials=1, threads=1, progress=False)


def automatic_job(given: Given, seed: int, backbone: Any = None, settings: Any = None) -> Job:
    """What `train` would make of these tables. Its line-up has the plain model."""
    correct = None if _special_target(given) else given.options.get("correct")
    return _read(AUTO, backbone, correct, given, seed, settings or {})


def job_of(entrant: Entrant, given: Given, seed: int) -> Job:
    for recipe in entrant.recipes:
        register(recipe)
    goal = given.options.get("correct") or SELECTION
    try:
        if entrant.method == AUTO:
            return automatic_job(given, seed, entrant.backbone, entrant.settings)
        if entrant.plain or entrant.outside is not None:
            job = automatic_job(given, seed, entrant.backbone)
            method, fixed = job.line_up.plain, entrant.settings
            if entrant.outside is not None:
                method, fixed = (
                    as_method(entrant.name, entrant.outside, fixed, given.tables, job.evidence.log),
                    {},
                )
            job = replace(job, fixed=fixed)
        else:
            # `train` corrects position with pbm alone, but here any method may try.
            job = _read(
                entrant.method,
                entrant.backbone,
                SELECTION if goal == POSITION else goal,
                given,
                seed,
                entrant.settings,
            )
            method = job.line_up.eligible[0]
    except InputError as error:
        raise DoesNotApply(str(error)) from None
    wanted = _special_target(given)
    declared = not entrant.plain and entrant.outside is None
    if declared and (method.target in TARGETS.values() or wanted) and method.target != wanted:
        raise DoesNotApply(f"It predicts the {method.target}, which this test does not score.")
    problem = POSITION if goal == POSITION else job.line_up.problem or SELECTION
    target = wanted or method.target
    by_order = given.judge == "order" or (given.judge == "error" and not method.predicts_outcome)
    graded = by_order and target != "uplift" and job.evidence.log.outcome is not None
    return replace(job, line_up=_Alone(method, [], target, False, problem, graded=graded))


def _special_target(given: Given) -> Any:
    if given.options.get("correct") == "clickbait":
        return None
    return next((TARGETS[role] for role in (CONVERSION, TREATED) if given.options.get(role)), None)


def _read(name: str, backbone: Any, correct: str | None, given: Given, seed: int, settings: Any) -> Job:
    options = given.options
    read = {COLUMN_OF.get(correct or "")}
    if name == AUTO:
        read |= {CONVERSION, TREATED, CONTEXT} if correct in (None, SELECTION, "nothing", POSITION) else set()
    else:
        needs = {role for recipe in recipes_of(name) for role in recipe.needs}
        read |= needs | ({CONTEXT} if POSITION in needs else set())
    columns = {role: options.get(role) if role in read else None for role in ASKED_ROLES}
    request = read_request(name, backbone, "auto", correct, columns, settings)
    return read_job(request, given.log, given.tables, options, settings, kind=options.get("kind"), seed=seed)
