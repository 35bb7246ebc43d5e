"""One user's explanation: where the item stands, what displaces it, or why nothing does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recausal.explain.removal import MOST_REMOVED, Removal
from recausal.explain.weakening import Aspects, weakening
from recausal.models.factors import Factors
from recausal.models.rescoring import history_of
from recausal.models.seen import Seen
from recausal.models.state import State
from recausal.models.top_k import top_k

MOST_RANK = 1000
_RIVALS = 300  # below the list, among which the search looks


@dataclass(frozen=True, eq=False)
class Case:
    """A user's ranking, in which the item at `place` is to leave the first `k`."""

    state: State
    user: int
    items: np.ndarray
    scores: np.ndarray
    place: int
    k: int

    def named(self, item: int) -> Any:
        return self.state.items.ids([item])[0]


def explain_one(
    state: State,
    served: Factors,
    user: int,
    wanted: int | None,
    k: int | None,
    search: Callable[[Case], dict[str, Any]],
) -> dict[str, Any]:
    named = {"item": None if wanted is None else state.items.ids([wanted])[0]}
    if user < 0 or not state.personal[user]:
        return named | {"reason": "nothing is known of this user, who gets the average user's list"}
    if (
        wanted is not None
        and not state.header.repeat
        and state.seen.holds(np.array([user]), np.array([wanted]))[0]
    ):
        return named | {"reason": "they already have it, so it is not recommended"}
    depth = k or (1 if wanted is None else MOST_RANK)
    items, scores = _ranking(state, served, user, user, depth + _RIVALS)
    places = np.arange(len(items))[:1] if wanted is None else np.flatnonzero(items[:depth] == wanted)
    if not len(places):
        return named | {
            "reason": "no item is left to recommend"
            if wanted is None
            else f"it is not among their first {depth:,}"
        }
    case = Case(state, user, items, scores, int(places[0]), k or int(places[0]) + 1)
    named = {"item": case.named(items[case.place]), "rank": case.place + 1}
    return named | (search(case) if len(items) > case.k else {"reason": "no other item could take its place"})


def _ranking(state: State, model: Factors, row: int, user: int, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the `row` of a model, which stands for the `user`."""
    seen = Seen.nothing(1) if state.header.repeat else state.seen.take(np.array([user]))
    alone = replace(model, users=model.users[row : row + 1])
    items, scores = top_k(alone, np.zeros(1, int), np.arange(len(state.items)), seen, depth)
    return items[items >= 0], scores[items >= 0].astype(np.float64)


def by_history(case: Case) -> dict[str, Any]:
    state, order = case.state, np.r_[case.place, : case.place, case.place + 1 : len(case.items)]
    rows, outcome = history_of(state, np.array([case.user]))
    removal = Removal(state, case.user, rows, outcome, case.items[order], case.scores[order], case.k)
    if (edit := removal.smallest()) is not None:
        after = _ranking(state, removal.applied([edit]), 0, case.user, case.k)[0]
        removed = removal.items[list(edit)]
        if case.items[case.place] not in after and not np.isin(after, removed).any():
            details = [
                _told(state, case.named(item), None if outcome is None else outcome[rows.item == item])
                for item in removed
            ]
            instead = next(item for item in after if item not in case.items[: case.k])
            return {
                "because": list(map(case.named, removed)),
                "details": details,
                "instead": case.named(instead),
            }
    if len(removal.items) < 2:
        return {"reason": "their history is too short to take anything from"}
    if (
        case.items[case.place]
        in _ranking(state, state.solution.served(), len(state.users), case.user, case.k)[0]
    ):
        return {"reason": "the average user sees it too, and no small part of their history is the cause"}
    return {"reason": f"no set of up to {MOST_REMOVED} of their items was found that displaces it"}


def _told(state: State, item: Any, outcome: np.ndarray | None) -> str:
    if outcome is None or state.header.kind == "events":
        return str(item)
    if state.header.kind == "ratings":
        return f"{item} (rated {outcome.mean():.4g})"
    return str(item) if outcome.max() > 0 else f"{item} (passed over)"


def by_aspects(case: Case, described: Aspects) -> dict[str, Any]:
    item = int(case.items[case.place])
    if described.kept.places(np.array([item]))[0] < 0:
        return {"reason": "the model has no features of this item"}
    if (change := weakening(case.state, described, case.user, item, case.scores[case.k])) is None:
        return {"reason": "no change to its features displaces it"}
    own, changed = described.kept.rows(np.array([item]))[0], np.flatnonzero(change)
    return {
        "because": [described.kept.encoder.names[at] for at in changed],
        "details": [described.described(int(at), own[at], own[at] + change[at]) for at in changed],
        "instead": case.named(case.items[case.k]),
    }
