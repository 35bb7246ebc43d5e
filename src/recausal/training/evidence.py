"""The tables given to `train`, in one numbering of users and items."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from recausal.data.ids import Vocabulary
from recausal.data.log import Log
from recausal.data.random_sample import read_random
from recausal.data.tables import TableLike
from recausal.methods.training_set import TrainingSet
from recausal.models.checkpoints import Checkpoints
from recausal.models.objective import Rows
from recausal.models.row_loss import strength
from recausal.models.side import SideFeatures
from recausal.propensity.weights import Propensities

if TYPE_CHECKING:
    from recausal.data.features import Features
    from recausal.propensity.position import Examination

EVERY = slice(None)


@dataclass(frozen=True)
class Evidence:
    log: Log
    random: Log | None
    user_matrix: Any
    item_matrix: Any
    seed: int
    checkpoints: Checkpoints | None = None
    feature_columns: Mapping[str, list[str]] = field(default_factory=dict)
    item_categories: Sequence[int] = ()
    curve: "Examination | None" = None  # of positions, where it must not come from all of this log
    item_events: np.ndarray | None = None  # likewise

    @cached_property
    def propensities(self) -> Propensities:
        return Propensities(
            self.log, self.fits_random, self.user_matrix, self.item_matrix, self.seed, self.curve
        )

    @property
    def fits_random(self) -> bool:
        """A log of events has no outcomes to pool with a random sample's, so there it only validates."""
        return self.random is not None and self.log.outcome is not None

    @cached_property
    def outcome_range(self) -> tuple[float, float]:
        outcomes = [log.outcome for log in (self.log, self.random) if log and log.outcome is not None]
        return min(float(each.min()) for each in outcomes), max(float(each.max()) for each in outcomes)

    @cached_property
    def _features(self) -> list[SideFeatures | None]:
        return [
            None if matrix is None else SideFeatures(matrix)
            for matrix in (self.user_matrix, self.item_matrix)
        ]

    def training_set(
        self, kept: np.ndarray | slice = EVERY, kept_random: np.ndarray | slice = EVERY
    ) -> TrainingSet:
        rows, outcome = self.propensities.rows, strength(self.log)
        if kept is not EVERY:
            rows, outcome = rows.take(kept), None if outcome is None else outcome[kept]
        logged_count = len(rows)
        if self.random is not None and self.fits_random:
            user, item, outcome = (
                np.concatenate([logged, random[kept_random]])  # type: ignore[list-item, index]
                for logged, random in zip(
                    (rows.user, rows.item, outcome),
                    (self.random.user, self.random.item, self.random.outcome),
                    strict=True,
                )
            )
            time = rows.time
            if time is not None:  # a random row's own time is not read: it borrows one of its user's
                first, end = (rows.user.searchsorted(user[logged_count:], side) for side in ("left", "right"))
                drawn = first + np.random.default_rng(self.seed).random(len(first)) * (end - first)
                time = np.append(time, time.take(drawn.astype(int), mode="clip"))
            rows = Rows(user, item, rows.user_count, rows.item_count, time)
        users, items = self._features
        return TrainingSet(
            rows,
            outcome,
            len(rows) - logged_count,
            self.propensities,
            kept,
            users,
            items,
            self.seed,
            self.checkpoints,
            self.feature_columns,
            self.item_categories,
        )

    def arrays(self) -> Iterator[object]:
        """All that a fit can depend on, whatever the order of the files' rows."""
        for log in filter(None, (self.log, self.random)):
            yield from (
                value
                for name, value in vars(log).items()
                if isinstance(value, np.ndarray) and name != "source_row"
            )
            yield from log.extra.values()
        for matrix in (self.user_matrix, self.item_matrix):
            yield from (None,) if matrix is None else (matrix.indptr, matrix.indices, matrix.data)

    def of_users(self, chosen: np.ndarray) -> "Evidence":
        """The rows of the `chosen` users (a mask), without the other users or the items they never met."""
        logs = [log.take(chosen[log.user]) for log in (self.log, self.random) if log is not None]
        met = np.zeros(len(self.log.items), bool)
        for log in logs:
            met[log.item] = True

        def renumbered(log: Log) -> Log:
            user, item = (mask.cumsum(dtype=np.int32) - 1 for mask in (chosen, met))
            return replace(log, users=users, items=items, user=user[log.user], item=item[log.item])

        users = Vocabulary.of(self.log.users.ids(np.flatnonzero(chosen)))
        items = Vocabulary.of(self.log.items.ids(np.flatnonzero(met)))
        return replace(
            self,
            log=renumbered(logs[0]),
            random=renumbered(logs[1]) if len(logs) > 1 and len(logs[1]) else None,
            user_matrix=None if self.user_matrix is None else self.user_matrix[np.flatnonzero(chosen)],
            item_matrix=None if self.item_matrix is None else self.item_matrix[np.flatnonzero(met)],
            item_events=None if self.item_events is None else self.item_events[met],
        )


def gather(
    log: Log,
    random: TableLike | None,
    user_features: TableLike | None,
    item_features: TableLike | None,
    columns: Sequence[str] | None,
    seed: int,
) -> tuple[Evidence, "tuple[Features | None, Features | None]"]:
    """Read the other tables beside the log."""
    sampled = None
    if random is not None:
        log, sampled = read_random(random, log, columns)
    features = _read_side(user_features, "user", log), _read_side(item_features, "item", log)
    user_matrix, item_matrix = (
        None if table is None else table.aligned(ids)
        for table, ids in zip(features, (log.users, log.items), strict=True)
    )
    sources = {table.role: table.encoder.sources for table in features if table is not None}
    evidence = Evidence(log, sampled, user_matrix, item_matrix, seed, feature_columns=sources)
    if features[1] is not None:
        from recausal.data.categories import category_features

        evidence = replace(evidence, item_categories=category_features(features[1].encoder).tolist())
    return evidence, features


def _read_side(source: TableLike | None, role: Literal["user", "item"], log: Log) -> "Features | None":
    if source is None:
        return None
    from recausal.data.features import read_features

    return read_features(source, role, id_column=log.roles[role])
