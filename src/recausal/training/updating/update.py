"""A model and the rows since it was trained in; an up-to-date model out."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

import numpy as np

from recausal.data.log import Log
from recausal.data.roles import CONVERSION, ITEM, OUTCOME, TIME, USER
from recausal.data.tables import TableLike
from recausal.errors import InputError
from recausal.methods.baselines.recent import RECENT, carried
from recausal.models import newcomers
from recausal.models.fading import FadingLoss
from recausal.models.inputs import Ledger
from recausal.models.knobs import Knob
from recausal.models.objective import Rows
from recausal.models.recommender import Recommender, opened
from recausal.models.record import Update
from recausal.models.rescoring import from_histories, history_of
from recausal.models.row_loss import strength
from recausal.models.seen import Seen
from recausal.models.state import State
from recausal.parallel.local import workers
from recausal.training.updating.admission import check_model, read_new_log, with_room
from recausal.training.updating.pairs import Pairs
from recausal.training.updating.refit import resolved


def update(
    model: Recommender | str | PathLike[str],
    new_log: TableLike,
    user_features: TableLike | None = None,
    item_features: TableLike | None = None,
    *,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    threads: int | None = None,
    user: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
) -> Recommender:
    """A new model that has also learned from `new_log`, without a refit. `model` is not changed.

    Args:
        model: What `train`, `load` or `update` returned, or the path of a saved model.
        new_log: Only the rows that the model has not had, of the same kind and on the same scale.
        user_features, item_features: Features of new ids, if the model was trained with such a table.
        user, item, outcome, time: Columns, where they are neither named as in training nor recognised.
    """
    old = opened(model)._state
    check_model(old)
    with workers(threads):
        log = read_new_log(
            old, new_log, kind, columns, {USER: user, ITEM: item, OUTCOME: outcome, TIME: time}
        )
        users = newcomers.read_new_features(old, user_features, "user")
        items = newcomers.read_new_features(old, item_features, "item")
        state, fitted_users, fitted_items = with_room(newcomers.with_features(old, users, items), log)
        entry = Update(
            rows=len(log),
            users=len(log.users),
            items=len(log.items),
            new_users=fitted_users - old.header.fitted_users,
            new_items=fitted_items - old.header.fitted_items,
        )
        state = _learned(state, log.reindexed(state.users, state.items), fitted_items)
    if not (
        np.isfinite(state.solution.factors.users).all() and np.isfinite(state.solution.factors.items).all()
    ):
        raise InputError(f"The update diverged. Look for extreme outcomes in {log.name}, or train again.")
    record = old.header.record.model_copy(update={"updates": [*old.header.record.updates, entry]})
    changes = {"fitted_users": fitted_users, "fitted_items": fitted_items, "network": None, "record": record}
    return Recommender(replace(state, header=old.header.model_copy(update=changes)))


def _learned(state: State, log: Log, fitted_items: int) -> State:
    """`state` has vectors of its own, which move in place."""
    header, record, solution = state.header, state.header.record, state.solution
    logged = Pairs(state.logged or state.seen, Rows.of(log))
    positive = log if log.outcome is None or (log.outcome > 0).all() else log.take(log.outcome > 0)
    liked = logged if positive is log and state.logged is None else Pairs(state.seen, Rows.of(positive))
    consumed = logged if state.logged is None else liked

    fits_outcome = header.outcome_range is not None and record.target == "outcome"
    if header.loss is not None:
        fits_outcome = header.loss.confidence is None
    pairs, rows = (logged, log) if fits_outcome else (liked, positive)
    if len(rows) and len(pairs.old.indices):
        outcome = rows.extra[CONVERSION].astype(float) if record.target == "conversion" else strength(rows)
        if record.method == "popular":
            events = outcome if log.kind == "events" else None
            solution.factors.items[:-1, 0] += np.bincount(rows.item, events, len(state.items))
        elif header.loss is not None or header.outcome_range is not None:
            state = resolved(state, pairs, rows, outcome, _repeats(state, logged.old))
        else:
            from recausal.training.updating.regression import regressed

            regressed(state, pairs)
        state.personal[rows.user] = True

    if (knob := solution.knob) is not None and knob.log_gate is not None and knob.turning.by_counts:
        gate = consumed.following(knob.log_gate)[:fitted_items]
        state = replace(state, solution=replace(solution, knob=Knob(knob.turning, gate.astype(np.float32))))
    if record.method == RECENT.name and knob is not None:
        knob = carried(
            knob,
            record.settings["memory"],
            logged.before[1][:fitted_items],
            logged.now[1][:fitted_items],
            replace(logged.rows.take(logged.added), item_count=fitted_items),
        )
        state = replace(state, solution=replace(solution, knob=knob))
    ledgers = state.inputs.ledgers
    if (
        not ledgers
        and log.kind == "events"
        and len(logged.merged.indices)
        < len(state.seen.indices) + (len(log) if log.count is None else log.count.sum())
    ):
        ledgers = (Ledger(state.seen.indptr, state.seen.indices),)  # `seen` no longer says how often
    if ledgers:
        ledgers += (_next_ledger(ledgers, log),)
        state = replace(state, inputs=replace(state.inputs, ledgers=ledgers))
    if isinstance(header.loss, FadingLoss):  # new rows make all of their users' earlier ones fade
        users = np.unique(log.user)
        grown = replace(state, header=header.model_copy(update={"fitted_items": fitted_items}))
        solution.factors.users[users] = from_histories(grown, users, *history_of(grown, users))
    return replace(state, seen=consumed.merged, logged=state.logged and logged.merged)


def _next_ledger(ledgers: tuple[Ledger, ...], log: Log) -> Ledger:
    """It has times if the earlier ones do. Rows that come without any are the latest."""
    rows, times = Rows.of(log), [ledger.time.max() for ledger in ledgers if ledger.time is not None]
    if times and rows.time is None:
        rows = replace(rows, time=np.full(len(rows), max(times) + 1))
    return Ledger.of(rows, strength(log), timed=bool(times))


def _repeats(state: State, logged: Seen) -> float:
    """The old rows for each old pair."""
    record = state.header.record
    if record.kind == "ratings":
        return 1.0
    return max((record.rows + sum(each.rows for each in record.updates)) / len(logged.indices), 1.0)
