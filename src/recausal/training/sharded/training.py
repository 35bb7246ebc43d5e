"""From a folder to an ordinary `Recommender`: survey, deal out, tune on a sample of users, fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recausal.data.folders import Part
from recausal.data.log import ROLES, repeats_note
from recausal.data.roles import POSITION, TIME
from recausal.data.tables import Table
from recausal.methods.training_set import Fit
from recausal.models.inputs import Inputs
from recausal.models.recommender import Recommender
from recausal.models.record import TrainingRecord
from recausal.models.state import Header, State
from recausal.parallel.pool import Pool
from recausal.report.progress import Progress
from recausal.training.assembly import with_fallbacks
from recausal.training.candidates import line_up_for
from recausal.training.choice import Choice
from recausal.training.job import Job, read_job
from recausal.training.recording import concentration, record
from recausal.training.request import Request, names_of
from recausal.training.sharded.blocks import Blocks, block_count, deal
from recausal.training.sharded.histories import histories
from recausal.training.sharded.recipes import BlockFit, fit_in_blocks
from recausal.training.sharded.survey import chunks_of, survey

TUNING_ROWS = 2_000_000
_DESCRIBING_ROWS = 100_000  # without tuning, the sample only shows the mix of outcomes


def train_in_blocks(
    pool: Pool,
    parts: Sequence[Part],
    asked: Request,
    allowed: Request,
    roles: Mapping[str, str | None],
    settings: Mapping[str, Any],
    work: Progress,
    *,
    kind: str | None,
    seed: int,
    tune: bool,
    trials: int | None,
    repeat: bool,
) -> Recommender:
    """`allowed` is what `eligibility.restricted` leaves of the request that was `asked`."""
    chunks = chunks_of(parts, block_count(sum(len(part.rows) for part in parts)))
    found = survey(pool, chunks, {role: roles.get(role) for role in ROLES}, kind)
    work.stage("Dealing the rows into blocks")
    sampled = _sample_of_users(found.user_rows, TUNING_ROWS if tune else _DESCRIBING_ROWS, seed)
    blocks, sample = deal(pool, chunks, found, sampled)
    layout = found.layout
    job = read_job(
        allowed,
        Table(sample, layout.name),
        {},
        layout.as_given,
        settings,
        kind=layout.kind,
        seed=seed,
        tune=tune,
        repeat=repeat,
    )
    choice = job.choose(trials, work, pool=pool)
    work.stage(f"Fitting {choice.method.label} to all rows")
    fit = fit_in_blocks(pool, blocks, choice.method, choice.settings, seed)
    return _packed(pool, blocks, choice, fit, _record(blocks, asked, job, choice, fit), repeat=repeat)


def _sample_of_users(rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """A mask of one user at least. Those who would fill the sample alone come last."""
    order = np.random.default_rng([seed, 3]).permutation(len(rows))
    order = order[np.argsort(np.maximum(rows[order], most // 20), kind="stable")]
    sampled = np.zeros(len(rows), bool)
    sampled[order[: max(1, np.searchsorted(rows[order].cumsum(), most, side="right"))]] = True
    return sampled


def _packed(
    pool: Pool, blocks: Blocks, choice: Choice, fit: BlockFit, story: TrainingRecord, *, repeat: bool
) -> Recommender:
    found, method, solution = blocks.survey, choice.method, fit.solution
    if choice.rescaling is not None:
        solution = solution.rescaled(choice.rescaling.slope, choice.rescaling.intercept)
    seen, logged, ledger, likes = histories(pool, blocks)
    personal = likes | (method.predicts_outcome or not method.backbones)
    header = Header(
        kind=found.layout.kind,
        roles=found.layout.roles,
        backend="polars",
        repeat=repeat,
        outcome_range=(blocks.tally.low, blocks.tally.high) if method.predicts_outcome else None,
        fitted_users=len(found.users),
        fitted_items=len(found.items),
        loss=fit.loss,
        user_encoder=None,
        item_encoder=None,
        record=story,
    )
    state = State(
        header,
        found.users,
        found.items,
        with_fallbacks(solution, personal, method),
        np.append(personal, False),
        seen,
        logged,
        fit.history_weights,
        Inputs(ledgers=() if ledger is None else (ledger,)),
    )
    return Recommender(state)


def _record(blocks: Blocks, asked: Request, job: Job, choice: Choice, fit: BlockFit) -> TrainingRecord:
    """The sample's record, with the whole log's figures."""
    found, tally, evidence = blocks.survey, blocks.tally, job.evidence
    layout, sample, rows = found.layout, evidence.log, int(tally.rows.sum())
    story = record(
        evidence, job.line_up, choice, evidence.training_set(), Fit(fit.solution), [], tune=job.tune
    )
    notes, caveats, tuning = [*found.notes], [*story.caveats], story.tuning
    if tally.repeats:
        notes.append(repeats_note(tally.repeats, layout.kind, TIME in layout.roles))
    notes.append(f"Fitted in blocks: {len(blocks.users):,} of users and {len(blocks.items):,} of items.")
    tried = job.line_up.everyone
    if job.tune and (left := [m for m in line_up_for(asked, sample, []).everyone if m not in tried]):
        notes.append(
            f"Only what can be fitted in blocks was tried: {names_of(tried)}. In memory, auto also tries "
            f"{names_of(left)}."
        )
        if any(POSITION in method.needs for method in left):
            caveats.append("Position bias is not corrected in blocks. pbm corrects it, in memory.")
    if tuning is not None and len(sample) < rows:
        within = (
            f"{tuning.validation}, within a sample of {len(sample.users):,} users with {len(sample):,} rows"
        )
        if tuning.sampled_rows:
            within += f". The scores below are from {tuning.sampled_rows:,} of those rows"
        tuning = tuning.model_copy(update={"validation": within, "sampled_rows": None})
        notes.append(f"The settings were chosen and checked on a sample of users with {len(sample):,} rows.")
    whole = {
        "rows": rows,
        "users": len(found.users),
        "items": len(found.items),
        "tuning": tuning,
        "weights": fit.weights,
        "concentration": concentration(tally.rows),
        "notes": notes,
        "caveats": caveats,
        "only_outcome": story.only_outcome if tally.low == tally.high else None,
    }
    return story.model_copy(update=whole)
