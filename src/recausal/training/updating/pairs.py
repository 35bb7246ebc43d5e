"""Who had met what before the update, and who has now."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recausal.models.objective import Rows
from recausal.models.seen import Seen
from recausal.training.updating.kernels import locate


@dataclass(frozen=True)
class Pairs:
    """`old` has a run for every user of `rows`, which are sorted, and one for the fallback."""

    old: Seen
    rows: Rows

    @cached_property
    def places(self) -> np.ndarray:
        places = np.empty(len(self.rows), np.int64)
        indptr, indices = (np.require(part, None, ["C", "W"]) for part in (self.old.indptr, self.old.indices))
        locate(indptr, indices, self.rows.user, self.rows.item, places)
        return places

    @cached_property
    def repeated(self) -> np.ndarray:
        """The rows whose pair is among the old ones."""
        inside = self.places < self.old.indptr[self.rows.user + 1]
        inside[inside] = self.old.indices[self.places[inside]] == self.rows.item[inside]
        return inside

    @cached_property
    def added(self) -> np.ndarray:
        """One row of each pair that is new."""
        return self.rows.opens_cell & ~self.repeated

    @cached_property
    def before(self) -> tuple[np.ndarray, np.ndarray]:
        """Each user's and each item's number of pairs."""
        return np.diff(self.old.indptr[:-1]), np.bincount(self.old.indices, minlength=self.rows.item_count)

    @cached_property
    def now(self) -> tuple[np.ndarray, np.ndarray]:
        users, items = (
            count + np.bincount(owner[self.added], minlength=len(count))
            for count, owner in zip(self.before, (self.rows.user, self.rows.item), strict=True)
        )
        return users, items

    @cached_property
    def merged(self) -> Seen:
        return self.old.inserting(
            *(part[self.added] for part in (self.rows.user, self.rows.item, self.places))
        )

    def following(self, logs: np.ndarray) -> np.ndarray:
        """A logarithm for each old item, carried to all items along its trend with their numbers of pairs."""
        known = len(logs)
        before, now = np.log1p(self.before[1][:known]), np.log1p(self.now[1])
        centred = before - before.mean()
        slope = centred @ logs / spread if (spread := centred @ centred) > 1e-9 else 0.0
        own = logs - logs.mean() - slope * centred
        return logs.mean() + slope * (now - before.mean()) + np.pad(own, (0, len(now) - known))
