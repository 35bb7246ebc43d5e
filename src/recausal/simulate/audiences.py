"""Users who respond to what they are shown, so that a recommender writes its own next training log."""

from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
import polars as pl

from recausal.errors import InputError

_MOST_CELLS = 5_000_000
_TASTES = 4


@dataclass(frozen=True)
class Audience:
    """`liking` is each user's true chance of liking each item, which is what showing it is worth.

    A user sees an item once. Each pair's luck is drawn beforehand, so two recommenders that show it in the
    same circumstances get the same response.
    """

    liking: np.ndarray
    position: float
    conformity: float
    _luck: np.ndarray = field(repr=False)

    def respond(self, lists: np.ndarray, clicks: np.ndarray | None = None) -> pl.DataFrame:
        """Show each user their row of `lists`. Gives user, item, position (from 1) and click.

        `clicks` are each item's clicks so far, which a conforming audience follows.
        """
        users, items = self.liking.shape
        lists = np.asarray(lists)
        if (
            lists.ndim != 2
            or lists.dtype.kind not in "iu"
            or len(lists) != users
            or not ((lists >= 0) & (lists < items)).all()
        ):
            raise InputError(
                f"lists needs a row for each of {users:,} users, of items from 0 to {items - 1}."
            )
        user, slot = np.indices(lists.shape).reshape(2, -1)
        item = lists.ravel().astype(np.int64)
        odds = self.liking[user, item] / (1 - self.liking[user, item])
        if clicks is not None:
            odds = odds * ((1 + clicks[item]) / (1 + clicks.mean())) ** self.conformity
        click = self._luck[user, item] < odds / (1 + odds) * (1.0 + slot) ** -self.position
        return pl.DataFrame(
            {"user": user, "item": item, "position": slot + 1, "click": click.astype(np.int8)}
        )


def audience(
    users: int = 200, items: int = 300, *, position: float = 0.0, conformity: float = 0.0, seed: int = 0
) -> Audience:
    """The log odds of a like add up a user's keenness, an item's quality and the user's taste for it.

    Their standard deviations are 0.4, 0.6 and 1.5. With both dials at 0, a click is a like.

    Args:
        position: Position k is examined with probability `k ** -position`.
        conformity: The odds of a click grow with the item's earlier clicks to this power. Its worth does not.
    """
    if (
        not all(isinstance(size, Integral) and size > 0 for size in (users, items))
        or users * items > _MOST_CELLS
    ):
        raise InputError(f"users and items must be whole numbers from 1, with at most {_MOST_CELLS:,} pairs.")
    if not (0 <= position <= 10 and 0 <= conformity <= 10):
        raise InputError("position and conformity must lie between 0 and 10.")
    rng = np.random.default_rng([seed, 0])
    keenness, quality = rng.normal(-1, 0.4, (users, 1)), rng.normal(0, 0.6, items)
    tastes, traits = rng.normal(size=(users, _TASTES)), rng.normal(size=(items, _TASTES))
    taste = 1.5 * tastes @ (traits / np.linalg.norm(traits, axis=1, keepdims=True)).T
    liking = 1 / (1 + np.exp(-keenness - quality - taste))
    return Audience(liking, float(position), float(conformity), rng.random(liking.shape))
