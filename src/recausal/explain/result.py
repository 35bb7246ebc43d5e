"""Explanations, and how they are told."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from recausal.data.tables import as_backend
from recausal.report.blocks import Bars, Block, Grid, Heading, Notes
from recausal.report.result import Result
from recausal.report.wording import counted
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import mean_estimate

_SHOWN = 15


@dataclass(frozen=True)
class Explanation:
    """`because` is empty if none was found, and `reason` then says why."""

    user: Any
    item: Any
    rank: int | None = None
    because: Sequence[Any] = ()
    """Items of the history, or aspects."""
    instead: Any = None
    reason: str | None = None
    details: Sequence[str] = ()
    """Each of `because` in words."""

    def __str__(self) -> str:
        if not self.because:
            return (
                f"No explanation{'' if self.item is None else f' of {self.item}'} for {self.user}: "
                f"{self.reason}."
            )
        *first, last = self.details
        causes = f"{', '.join(first)} and {last}" if first else last
        return (
            f"User {self.user} sees item {self.item} because of {causes}; without "
            f"{'them' if first else 'that'}, they "
            f"would see {self.instead}."
        )


@dataclass(frozen=True, repr=False)
class Explanations(Result):
    """One `Explanation` for each user, in the order asked."""

    found: list[Explanation]
    by: str
    notes: list[str]
    backend: str

    def __getitem__(self, at: int) -> Explanation:
        return self.found[at]

    def __iter__(self) -> Iterator[Explanation]:
        return iter(self.found)

    def __len__(self) -> int:
        return len(self.found)

    @property
    def _sizes(self) -> np.ndarray:
        return np.array([len(each.because) for each in self.found], int)

    @property
    def explained(self) -> Estimate:
        """The share of users who have an explanation."""
        return mean_estimate(self._sizes > 0, bounds=(0, 1))

    @property
    def size(self) -> Estimate:
        return mean_estimate(self._sizes[self._sizes > 0], bounds=(1, np.inf))

    @property
    def title(self) -> str:
        return f"Why these recommendations, by {self.by}"

    def conclusion(self) -> str:
        if len(self) == 1:
            return str(self[0])
        told = (
            f"{np.count_nonzero(self._sizes):,} of {counted(len(self), 'user')} have an explanation, each "
            "verified by applying it."
        )
        return told if self.size.value is None else f"{told} Its mean size is {self.size:.1f}."

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        if len(self) > 1:
            rows = [
                [
                    str(each.user),
                    "" if each.item is None else str(each.item),
                    ", ".join(each.details) or f"None: {each.reason}",
                    "" if each.instead is None else str(each.instead),
                ]
                for each in self.found[:_SHOWN]
            ]
            blocks.append(
                Grid(
                    ["User", "Sees", "Because of", "Would see"],
                    rows,
                    f"The first {_SHOWN} users." * (len(self) > _SHOWN),
                )
            )
        if len(self) > 1 and self._sizes.any():
            counts = np.bincount(self._sizes)
            blocks.append(
                Bars(
                    "How much it takes",
                    ["none", *map(str, range(1, len(counts)))],
                    {"users": counts},
                    "size of the explanation",
                    "users",
                )
            )
            causes = pl.Series(
                "cause", [str(cause) for each in self.found for cause in each.because]
            ).value_counts()
            blocks.append(
                Grid(
                    ["Commonest causes", "Users"],
                    causes.sort("count", "cause", descending=[True, False]).head(5).rows(),
                )
            )
        return [*blocks, Heading("How to read this"), Notes(self.notes)]

    def table(self) -> pl.DataFrame:
        names = ("user", "item", "rank", "because", "instead", "reason")
        columns = {name: [getattr(each, name) for each in self.found] for name in names}
        return pl.DataFrame(columns | {"because": [list(each) for each in columns["because"]]})

    def to_frame(self) -> Any:
        return as_backend(self.table(), self.backend)

    def to_dict(self) -> dict[str, Any]:
        return {
            "by": self.by,
            "explained": self.explained,
            "size": self.size,
            "explanations": list(map(asdict, self.found)),
            "notes": self.notes,
        }
