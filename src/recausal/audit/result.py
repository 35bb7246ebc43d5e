"""What every audit report ends with: its limits, its data, and how to run it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

import recausal
from recausal.audit.reading.panel import Panel
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import Sightings
from recausal.audit.surrogate.lists import Lists
from recausal.data.roles import TIME
from recausal.data.tables import as_backend
from recausal.errors import number_within
from recausal.report.blocks import Block, Code, Grid, Heading, Notes, Text
from recausal.report.result import Result
from recausal.report.wording import counted

CHANGED, UNCHANGED, CANNOT_TELL = "changed", "no change found", "cannot tell"

LIMITS = (
    "It shows behaviour, not intent or code. A feature may stand in for something related that you "
    "cannot see.",
    "It covers only the items, features and moments that were collected.",
)
CHANGE_LIMITS = (
    "A ranker that learns changes its behaviour with no change of code.",
    "Drift in a feature that you cannot see may look like a change.",
    "A change that leans towards none of these features, on the whole, goes unseen.",
    "More or less noise alone does not count as a change.",
)


def check_number(name: str, value: object, low: float, high: float) -> None:
    """None is no fault in an argument that may be left out, which is any but `alpha`."""
    if value is not None or name == "alpha":
        number_within(name, value, low, high)


def p_text(p_value: float | None) -> str:
    return "" if p_value is None else "below 0.0001" if p_value < 1e-4 else f"{p_value:.2g}"


def p_clause(p_value: float) -> str:
    return f"p {'= ' * (p_value >= 1e-4)}{p_text(p_value)}"


def untested(names: Sequence[str]) -> list[str]:
    """The sentence that keeps a verdict from covering what could not be tested."""
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return [f"It cannot tell for {', '.join(names[:3])}{more}."] if names else []


@dataclass(frozen=True)
class Extent:
    """How much of a log was used."""

    rows: int
    lists: int
    clusters: int
    times: tuple[float, float] | None

    @classmethod
    def of(cls, lists: Lists, clusters: int, time: np.ndarray | None) -> "Extent":
        return cls(lists.rows, len(lists), clusters, None if time is None else (time.min(), time.max()))


class AuditResult(Result):
    def __init__(self, request: Request, sightings: Sightings, panel: Panel | None) -> None:
        self._request, self._sightings, self._panel = request, sightings, panel
        self.excluded, self.notes = sightings.excluded, sightings.notes
        self.command = request.command_line()
        self._extent = None if panel is None else Extent.of(panel.lists, panel.cluster_count, panel.time)

    def _moments(self) -> np.ndarray:
        """The distinct times at which lists were collected, in order."""
        return self._sightings.frame.group_by("list").agg(pl.col(TIME).min())[TIME].unique().sort().to_numpy()

    @property
    def gaps(self) -> list[dict[str, Any]]:
        """Unusual pauses in collection, longest first."""
        clock = self._sightings.clock
        if clock is None:
            return []
        times = self._moments()
        pauses = np.diff(times)
        if len(pauses) < 4:
            return []
        usual = np.quantile(pauses, 0.9, method="lower")
        # Lists that arrive at random have long pauses by chance; a schedule has none.
        long = np.flatnonzero(pauses > usual * (2.5 if usual < 2 * np.median(pauses) else 20))
        return [
            {
                "from": clock.text(times[at]),
                "to": clock.text(times[at + 1]),
                "length": clock.duration(pauses[at]),
            }
            for at in long[np.argsort(-pauses[long], kind="stable")]
        ]

    def _as_given(self, frame: pl.DataFrame) -> Any:
        sources = self._request.sources
        return as_backend(frame, sources[0].table.backend) if sources else frame

    def _closing(self, limits: tuple[str, ...] = ()) -> list[Block]:
        return [
            Heading("What this audit cannot show"),
            Notes([*limits, *LIMITS]),
            *self._data(),
            *self._again(),
        ]

    def _data(self) -> list[Block]:
        blocks: list[Block] = [Heading("The data")]
        if (used := self._extent) is not None:
            size = f"{counted(used.rows, 'row')} in {counted(used.lists, 'list')}"
            size += f", as {counted(used.clusters, 'independent cluster')}"
            if (clock := self._sightings.clock) and used.times is not None:
                size += f", from {clock.text(used.times[0])} to {clock.text(used.times[1])}"
            blocks.append(Text(f"Used {size}.{'' if self.excluded else ' No row was left out.'}"))
        if self.excluded:
            blocks.append(
                Grid(["Rows left out", "Why"], [[rows, why] for why, rows in self.excluded.items()])
            )
        blocks.append(Notes(self.notes))
        if gaps := self.gaps:
            caption = f"The longest of {counted(len(gaps), 'gap')}." if len(gaps) > 8 else ""
            blocks.append(
                Grid(
                    ["Gap in collection from", "To", "Length"], [[*gap.values()] for gap in gaps[:8]], caption
                )
            )
        elif self._sightings.clock:
            blocks.append(Text("There is no unusual gap in collection."))
        return blocks

    def _again(self) -> list[Block]:
        blocks: list[Block] = [Heading("To run it again"), Code(self.command)]
        version = f"With recausal {recausal.__version__}"
        if not (inputs := self._request.inputs):
            return [*blocks, Text(f"{version}.")]
        fingerprints = "\n".join(f"{source.sha256}  {source}" for source in inputs)
        return [*blocks, Text(f"{version}, on inputs with these SHA-256 hashes:"), Code(fingerprints)]

    def _provenance(self) -> dict[str, Any]:
        used = self._extent
        return {
            **({"rows": used.rows, "lists": used.lists, "clusters": used.clusters} if used else {}),
            "excluded": self.excluded,
            "notes": self.notes,
            "gaps": self.gaps,
            "command": self.command,
            "inputs": [{"name": str(source), "sha256": source.sha256} for source in self._request.inputs],
            "version": recausal.__version__,
        }
