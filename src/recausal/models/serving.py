"""What a call to `recommend` asks for, and the lists that answer it for any run of users."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from recausal.data.ids import id_series
from recausal.data.roles import ITEM, RANK, SCORE, USER
from recausal.data.tables import Table, TableLike
from recausal.errors import InputError, whole_number
from recausal.models.factors import Factors
from recausal.models.rescoring import rescored, with_feature_values
from recausal.models.seen import Seen
from recausal.models.state import State
from recausal.models.steering import Steering
from recausal.models.top_k import top_k

_EDGE = 1e-4  # of the outcome's range; see `bounded`


@dataclass(frozen=True)
class Query:
    """The arguments of `Recommender.recommend`."""

    users: Any = None
    k: int = 10
    allow: Any = None
    deny: Any = None
    repeat: bool | None = None
    history: TableLike | None = None
    user_features: TableLike | None = None
    item_features: TableLike | None = None
    more_of: str | Sequence[str] = ()
    less_of: str | Sequence[str] = ()
    strength: float = 0.2
    as_: Mapping[str, Any] | TableLike | None = None
    keep: float | None = None

    def __post_init__(self) -> None:
        whole_number("k", self.k, 1)
        for name, value in (("strength", self.strength), ("keep", 1 if self.keep is None else self.keep)):
            if not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")

    @property
    def steered(self) -> list[list[str]]:
        """The categories to show more of, and those to show less of."""
        return [
            []
            if names is None or (isinstance(names, tuple) and not names)
            else id_series(names).cast(str).to_list()
            for names in (self.more_of, self.less_of)
        ]


@dataclass(frozen=True)
class AsIf:
    """Users as they would be with other features."""

    state: State
    values: Mapping[str, Any] | Table
    keep: float | None

    def scorer(self, rows: np.ndarray) -> tuple[Factors, Seen]:
        keep = (0.8 if isinstance(self.values, Mapping) else 1.0) if self.keep is None else self.keep
        return rescored(self.state, rows, with_feature_values(self.state, rows, self.values, keep))


@dataclass(frozen=True)
class Lister:
    """All that it takes to list items for a user, with every file read, so that it can go to a worker."""

    scorer: Factors
    seen: Seen
    personal: np.ndarray
    items: pl.Series
    outcome_range: tuple[float, float] | None
    candidates: np.ndarray
    k: int
    repeat: bool
    compiled: bool  # chosen for the whole job, since the two searches round differently
    as_if: AsIf | None
    steering: Steering | None

    def lists(self, ids: pl.Series, rows: np.ndarray) -> pl.DataFrame:
        scorer, seen, own = self.scorer, self.seen, rows
        if self.as_if is not None:
            (scorer, seen), own = self.as_if.scorer(rows), np.arange(len(rows))
        if self.repeat:
            seen = Seen.nothing(len(scorer.users))

        def best(places: np.ndarray | slice, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return top_k(scorer, own[places], candidates, seen, self.k, compiled=self.compiled)

        if self.steering is None:
            items, raw = best(slice(None), self.candidates)
        else:
            personal = self.steering.personal(self.seen, rows)
            items, raw = self.steering.top_k(best, scorer, own, self.candidates, self.k, personal)
        place, rank = np.nonzero(items >= 0)
        sources = pl.Series(["fallback", "model"]).gather(self.personal[rows].astype(np.uint32))
        return pl.DataFrame(
            {
                USER: ids.gather(place),
                ITEM: self.items.gather(items[place, rank]),
                RANK: rank + 1,
                SCORE: bounded(self.scorer.finished(raw[place, rank]), self.outcome_range),
                "source": sources.gather(place),
            }
        )


def bounded(scores: np.ndarray, outcome_range: tuple[float, float] | None) -> np.ndarray:
    """Scores within the outcome's range. Those near or past an end are squeezed, not cut, so none tie."""
    if outcome_range is None:
        return scores
    low, high = outcome_range
    if not (edge := _EDGE * (high - low)):
        return np.full_like(scores, low)
    over, under = scores > high - edge, scores < low + edge
    scores[over] = high - edge**2 / (scores[over] - high + 2 * edge)
    scores[under] = low + edge**2 / (low + 2 * edge - scores[under])
    return scores
