"""`history` and `aspects`: ids in, verified explanations out."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from recausal.data.ids import id_series
from recausal.data.roles import ITEM, USER
from recausal.data.tables import TableLike
from recausal.errors import InputError, whole_number
from recausal.explain.cases import MOST_RANK, Case, by_aspects, by_history, explain_one
from recausal.explain.result import Explanation, Explanations
from recausal.explain.weakening import Aspects
from recausal.models import newcomers
from recausal.models.id_lists import read_ids
from recausal.models.inputs import Ledger
from recausal.models.recommender import Recommender, opened
from recausal.models.rescoring import reads_histories, used_features
from recausal.models.state import State
from recausal.parallel.local import workers
from recausal.report.progress import progress

_OF_THE_MODEL = "These describe the model. They do not say what the user would really do."


def history(
    model: Recommender | str | PathLike[str],
    users: Any = None,
    about: Any = None,
    *,
    k: int | None = None,
    history: TableLike | None = None,
) -> Explanations:
    """For each user, few items of their history without which they would see something else.

    Args:
        users: One id, several, or a table of them. By default those of `history`, or else everyone.
        about: The item to explain. By default each user's first.
        k: The item is to leave the first `k`. By default it is to lose the place that it has.
        history: A log of new users, or of known users' whole histories, as in `recommend`.
    """
    model = opened(model)
    if not reads_histories(state := model._state):
        raise InputError(
            f"{model.record.label} does not rank from a user's history, so none can explain it. Train "
            "another method."
        )
    how = (
        "solved for again exactly, with the items' vectors as they are. A full refit would move those a "
        "little too"
    )
    if state.solution.history_guess is not None and not (
        state.header.network and state.header.network.reads != "ids"
    ):
        how = "guessed by regression, as this model does for any new history. Read these as rough"
    elif state.header.loss is None:
        how = "scored again by the model as it is"
    notes = [f"Each was verified: the items were removed, and the user {how}.", _OF_THE_MODEL]
    return _explained(model, users, about, k, history, "history", by_history, notes)


def aspects(
    model: Recommender | str | PathLike[str],
    users: Any = None,
    about: Any = None,
    *,
    k: int | None = None,
    history: TableLike | None = None,
) -> Explanations:
    """For each user, few features of the item without which they would see another.

    See `history` for the rest.
    """
    model = opened(model)
    described = Aspects(used_features(model._state, "item"))
    notes = [
        "Each was verified: the item was scored again with those features changed, and all else that the "
        "model knows of it kept."
    ]
    if model._state.solution.item_feature_base is not None:
        notes.append("This model's use of features is approximated by regression. Read these as rough.")
    return _explained(
        model,
        users,
        about,
        k,
        history,
        "aspects",
        lambda case: by_aspects(case, described),
        [*notes, _OF_THE_MODEL],
    )


def _explained(
    model: Recommender,
    users: Any,
    item: Any,
    k: int | None,
    log: TableLike | None,
    by: str,
    search: Callable[[Case], dict[str, Any]],
    notes: list[str],
) -> Explanations:
    if k is not None:
        whole_number("k", k, 1, MOST_RANK)
    state, ids, backend = model._state, None, str(model._state.header.backend)
    with workers():
        if log is not None:
            given = newcomers.read_history(state, log)
            state, ids = newcomers.with_history(state, given), given.users.ids()
        if users is not None:
            asked = read_ids(users, USER, model.roles, state.users)
            ids, backend = asked.ids.unique(maintain_order=True), asked.backend or backend
        ids = state.users.ids(np.arange(state.header.fitted_users)) if ids is None else ids
        rows, wanted = state.users.rows(ids), None if item is None else _item_row(state, item)
        state.users.require_any(ids, rows, USER)
        own, fresh = np.empty(0, int), state
        if log is not None:
            own, logged, outcome = newcomers.history_rows(state, given)
            ledger = Ledger.of(
                replace(logged, user=own[logged.user], user_count=len(state.users)), outcome, timed=True
            )
            fresh = replace(state, inputs=replace(state.inputs, ledgers=(ledger,)))
        served, found = state.solution.served(), []
        with progress(len(rows), enabled=len(rows) > 1) as work:
            work.stage("Explaining")
            for user, row, is_given in zip(ids, rows, np.isin(rows, own), strict=True):
                found.append(
                    Explanation(
                        user, **explain_one(fresh if is_given else state, served, row, wanted, k, search)
                    )
                )
                work.advance()
    return Explanations(found, by, notes, backend)


def _item_row(state: State, item: Any) -> int:
    rows = state.items.rows(id_series(item))
    if len(rows) != 1 or rows[0] < 0:
        raise InputError(
            f"The model has no {ITEM} {item!r}. Give one id, such as {state.items.ids([0])[0]!r}."
        )
    return int(rows[0])
