"""Lists with more or less of some categories (UCRS; Wang et al., SIGIR 2022).

Items are ranked by the sigmoid of their standardised score, plus or minus a bonus.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from recausal.errors import InputError
from recausal.models.factors import Factors
from recausal.models.seen import Seen
from recausal.parallel.local import spans

if TYPE_CHECKING:
    from recausal.data.categories import Categories

# From places among the users, and candidates, to their items and scores.
Search = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
USUAL = "usual"
_SAMPLE = 256  # items, whose scores give a user's mean and spread


class Steering:
    def __init__(
        self,
        categories: "Categories",
        more: Sequence[str],
        less: Sequence[str],
        strength: float,
        transitions: np.ndarray | None,
    ) -> None:
        """See `ucrs` for `transitions`."""
        self.categories, self.strength, self.transitions = categories, strength, transitions
        self.less_usual = USUAL in less
        self.more = [categories.find(name) for name in more]
        self.less = [categories.find(name) for name in less if name != USUAL]
        if both := set(self.more) & set(self.less):
            raise InputError(f"{categories.names[both.pop()]!r} is asked for both more and less. Choose one.")

    def top_k(
        self,
        best: Search,
        model: Factors,
        users: np.ndarray,
        candidates: np.ndarray,
        k: int,
        personal: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `top_k`, from the unsteered lists that `best` gives."""
        k = min(k, len(candidates))
        items, scores = np.empty((len(users), k), np.int32), np.empty((len(users), k), np.float32)
        kinds, kind = np.unique(personal, axis=0, return_inverse=True)
        for number, (usual, following) in enumerate(kinds if k else ()):
            more, less = (
                [*chosen, own] if own >= 0 else chosen
                for chosen, own in ((self.more, following), (self.less, usual))
            )
            bonus = (self._among(more).astype(np.int8) - self._among(less))[candidates]
            own = np.flatnonzero(kind == number)
            # A bonus keeps the order among the items that share it, so the best of each kind are enough.
            lists = {value: best(own, candidates[bonus == value]) for value in (1, 0, -1)}
            items[own], scores[own] = self._merged(model, users[own], lists, k)
        return items, scores

    def personal(self, histories: Seen, users: np.ndarray) -> np.ndarray:
        """For each user, the usual category to lower and the next one to raise, or -1."""
        found, membership = np.full((len(users), 2), -1), self.categories.membership
        transitions = self.transitions
        guesses = transitions is not None and not self.more and (self.less or self.less_usual)
        for span in spans(len(found), 1 << 12) if guesses or self.less_usual else ():
            counts = (histories.take(users[span]).matrix(membership.shape[0]) @ membership).toarray()
            rows, allowed = np.arange(len(counts)), np.ones(counts.shape, bool)
            allowed[:, self.less] = False
            if self.less_usual:
                usual = counts.argmax(axis=1)
                allowed[rows, usual] = False
                found[span, 0] = np.where(counts.any(axis=1) & ~np.isin(usual, self.more), usual, -1)
            if guesses and transitions is not None:
                own, columns = self.categories.features, np.array(self.categories.columns)
                likely = (counts * allowed) @ transitions[np.ix_(own, own)]
                # The next category is of the column that lost one: another shelf, not another colour.
                likely *= allowed & (columns == columns[allowed.argmin(axis=1), None])
                found[span, 1] = np.where(likely.max(axis=1) > 0, likely.argmax(axis=1), -1)
        return found

    def _among(self, categories: list[int]) -> np.ndarray:
        chosen = np.zeros(len(self.categories.names), np.float32)
        chosen[categories] = 1
        return self.categories.membership @ chosen > 0

    def _merged(
        self, model: Factors, users: np.ndarray, lists: dict[int, tuple[np.ndarray, np.ndarray]], k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        items, scores = (np.hstack(part) for part in zip(*lists.values(), strict=True))
        added = np.repeat(list(lists), [each.shape[1] for each, _ in lists.values()]) * self.strength
        sample = np.arange(0, len(model.items) - 1, len(model.items) // _SAMPLE + 1)
        for span in spans(len(users), 1 << 14):
            usual = model.table(users[span], sample)
            standard = (scores[span] - usual.mean(axis=1, keepdims=True, dtype=float)) / (
                usual.std(axis=1, keepdims=True) + 1e-30
            )
            priority = np.where(items[span] < 0, -np.inf, np.tanh(standard / 2) / 2 + added)
            order = np.lexsort((items[span], -scores[span], -priority))
            items[span], scores[span] = (
                np.take_along_axis(part[span], order, axis=1) for part in (items, scores)
            )
        return items[:, :k], scores[:, :k]
