"""Which models and new logs can be updated, and the model with room for the new ids."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from recausal.data.ids import Vocabulary
from recausal.data.log import Log, read_log
from recausal.data.roles import CONVERSION, EXPOSURE, OUTCOME, PROPENSITY, RoleError
from recausal.data.tables import TableLike, read_table
from recausal.errors import InputError
from recausal.models.factors import padded
from recausal.models.newcomers import roles_as_trained
from recausal.models.state import State

_MOST_OUTSIDE = 0.2  # of the new outcomes, clearly beyond the range in training
_TELLING_ROWS = 200


def check_model(state: State) -> None:
    header, record = state.header, state.header.record
    if header.head != "dot":
        reason = "its score is not a dot product of two vectors"
    elif header.network is not None and header.network.reads != "ids":
        reason = "a network makes its users' vectors from their histories"
    elif record.only_outcome is not None:
        reason = "its outcomes were all the same, so it has learned nothing"
    elif record.guards_features:
        reason = "new rows would bring back the sensitive features, which it guards"
    elif record.target == "uplift":
        reason = "it ranks by uplift, which takes treated and untreated rows together"
    elif header.loss is None and record.problem in ("position", "duration", "confounder") and record.corrects:
        reason = f"new rows would bring back the effect of the {record.problem}, which it corrects"
    else:
        return
    raise InputError(f"{record.label} cannot be updated: {reason}. Train it again on all rows.")


def read_new_log(
    state: State,
    source: TableLike,
    kind: str | None,
    columns: Sequence[str] | None,
    given: Mapping[str, str | None],
) -> Log:
    """Columns are looked for under the names that they had in training."""
    header, table = state.header, read_table(source, "new log", columns=columns)
    if kind not in (None, header.kind):
        raise InputError(f"The model was trained on {header.kind}, not {kind}. Train a new model for those.")
    extras = (CONVERSION,) * (header.record.target == "conversion")
    unused = {role: "none" for role in (EXPOSURE, PROPENSITY) if not header.record.logged_propensities}
    asked = dict.fromkeys((EXPOSURE, PROPENSITY, *extras)) | unused | dict(given)
    roles: dict[str, Any] = roles_as_trained(state, table, asked) | {"position": "none"}
    # Read as events, ratings or clicks would lose their outcome without a word.
    trusted = kind is not None or header.kind != "events" or OUTCOME in header.roles
    try:
        log = read_log(table, table.name, kind=header.kind if trusted else None, extras=extras, **roles)
    except RoleError as error:
        raise InputError(f"The model was trained on {header.kind}. {error}") from None
    if log.kind != header.kind:
        raise InputError(
            f"The model was trained on events, but {log.name} holds {log.kind}. Train a new model for those, "
            'or pass kind="events" (--kind events) if every row is something good that happened.'
        )
    if extras and CONVERSION not in log.extra:
        raise InputError(
            f"{log.name} lacks the column {header.roles[CONVERSION]!r}, which the model predicts."
        )
    _check_scale(state, log)
    if state.users.rows(log.users.ids()).max() < 0 and state.items.rows(log.items.ids()).max() < 0:
        raise InputError(
            f"{log.name} has no user or item in common with the model: it has the item "
            f"{log.items.ids([0])[0]!r}, while a known item is {state.items.ids([0])[0]!r}. Check that "
            "the ids are spelled alike, or train a new model."
        )
    return log


def _check_scale(state: State, log: Log) -> None:
    mix, outcome = state.header.record.outcomes, log.outcome
    if mix is None or outcome is None:
        return
    levels = [
        ([float(end) for end in level.split(" to ")], share)
        for level, share in zip(mix.levels, mix.logged, strict=True)
        if level
    ]
    exact = state.header.outcome_range if state.header.record.target == "outcome" else None
    low, high = exact or (levels[0][0][0], levels[-1][0][-1])
    margin = 0.1 * (high - low) + 0.005 * max(abs(low), abs(high))  # the levels' names are rounded
    outside = np.mean((outcome < low - margin) | (outcome > high + margin))
    # A shorter scale, such as 5 stars for 10, shows only in never reaching the old one's top.
    unreached = sum(share for ends, share in levels if ends[0] > outcome.max() + margin)
    shorter = log.kind == "ratings" and len(log) >= _TELLING_ROWS and unreached > _MOST_OUTSIDE
    if low < high and (outside > _MOST_OUTSIDE or shorter):
        raise InputError(
            f"Outcomes ran from {low:g} to {high:g} in training, but from {outcome.min():g} to "
            f"{outcome.max():g} in {log.name}. Put both on one scale, or train a new model."
        )


def with_room(state: State, log: Log) -> tuple[State, int, int]:
    """A copy with the log's ids, the new ones as the fallback, and the numbers of ids that now have rows."""
    header, model, kept = state.header, state.solution.factors, state.inputs
    users, user_rows, fitted_users = _ordered(state.users, header.fitted_users, log.users.ids())
    items, item_rows, fitted_items = _ordered(state.items, header.fitted_items, log.items.ids())
    moved = {}
    for side, rows in (("users", user_rows), ("items", item_rows)):
        vectors = getattr(model, side)
        moved[side] = vectors.take(rows, axis=0, out=padded(len(rows), vectors.shape[1]), mode="wrap")
    roomy = replace(
        state,
        users=users,
        items=items,
        solution=replace(state.solution, factors=replace(model, **moved), network=None),  # type: ignore[arg-type]
        personal=state.personal[user_rows],
        seen=state.seen.padded(len(users) + 1),
        logged=state.logged and state.logged.padded(len(users) + 1),
        inputs=replace(
            kept,
            user_features=kept.user_features and kept.user_features.renumbered(user_rows[:-1]),
            item_features=kept.item_features and kept.item_features.renumbered(item_rows[:-1]),
        ),
    )
    return roomy, fitted_users, fitted_items


def _ordered(known: Vocabulary, fitted: int, logged: pl.Series) -> tuple[Vocabulary, np.ndarray, int]:
    """Ids known only from features stay last. With the ids, their former rows: -1 for the fallback's."""
    ids = known.extended(logged)
    has_rows = np.arange(len(ids)) < fitted
    has_rows[ids.rows(logged)] = True
    order = np.argsort(~has_rows, kind="stable")
    if (np.diff(order) < 0).any():
        arrays, meta = ids.to_arrays()
        ids = Vocabulary(ids.ids(order, pl.Int64 if "numbers" in arrays else pl.String), meta["dtype"])
    return ids, np.append(np.where(order < len(known), order, -1), -1), int(has_rows.sum())
