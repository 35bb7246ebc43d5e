"""A discovered graph, and what it suggests."""

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from recausal.data.roles import listed
from recausal.data.tables import Backend, as_backend
from recausal.discovery.confounders import Candidate
from recausal.discovery.edges import MEANINGS, STABLE, Edge
from recausal.report.blocks import Block, Cell, Code, Grid, Heading, Link, Network, Notes, Text
from recausal.report.result import Result
from recausal.report.wording import counted

_MARKS = {"-": "tail", "o": "circle", "<": "arrow", ">": "arrow"}
_LIMITS = {
    "pc": "PC assumes that the columns hold every common cause. They seldom do; fci allows for that.",
    "fci": "FCI allows for hidden causes, and so leaves more directions open.",
}


@dataclass(frozen=True, repr=False, kw_only=True)
class Discovery(Result):
    """What `discover` returns: the `edges` with their stability, and the `confounders` that they suggest."""

    name: str
    method: str
    columns: list[str]
    edges: list[Edge]
    outcome: str | None
    candidates: list[Candidate]
    left_out: dict[str, str]
    warnings: list[str]
    notes: list[str]
    resamples: int
    unit: str
    backend: Backend

    @property
    def confounders(self) -> dict[str, tuple[str, ...]]:
        """Each suggested column, with the commands that correct for it."""
        return {each.column: each.commands for each in self.candidates if each.doubt is None}

    @property
    def title(self) -> str:
        return f"Causal graph of {self.name}"

    def conclusion(self) -> str:
        stable = sum(float(edge.stability) >= STABLE for edge in self.edges)
        found = counted(len(self.edges), "edge") if self.edges else "no edge"
        parts = [f"{self.method.upper()} finds {found} among {len(self.columns)} columns"]
        parts[0] += f", {stable} of them stable." if self.edges else "."
        if self.confounders:
            parts.append(f"Suggested as confounders of {self.outcome!r}: {listed(list(self.confounders))}.")
        elif self.outcome in self.columns:
            parts.append(f"No confounder of {self.outcome!r} is suggested.")
        if self.edges:
            parts.append("The graph is a hypothesis: check it against what you know.")
        return "\n".join([" ".join(parts), *self.warnings])

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [self._drawing()]
        if self.edges:
            kinds = {edge.kind for edge in self.edges}
            rows: list[list[Cell]] = [
                [
                    str(edge),
                    edge.stability,
                    edge.agreement,
                    "time order" if edge.by_order else "data" * (">" in edge.kind),
                ]
                for edge in self.edges
            ]
            caption = (
                f"The shares of {self.resamples} random halves of the {self.unit}s that join the two "
                f"columns, and that give the same kind of edge. From {STABLE:.0%} an edge counts as stable."
            )
            blocks += [
                Heading("Edges"),
                Grid(["Edge", "Found", "Same direction", "Direction from"], rows, caption, 2),
                Notes([f"{kind}  {meaning}" for kind, meaning in MEANINGS.items() if kind in kinds]),
            ]
        joined = {name for edge in self.edges for name in (edge.start, edge.end)}
        if alone := [name for name in self.columns if name not in joined]:
            blocks.append(Text(f"Joined to nothing: {listed(alone, 40)}."))
        return [*blocks, *self._advice(), Heading("Notes"), Notes([*self.notes, _LIMITS[self.method]])]

    def _drawing(self) -> Network:
        series = {
            "column": [
                name for name in self.columns if name != self.outcome and name not in self.confounders
            ],
            "outcome": [name for name in self.columns if name == self.outcome],
            "suggested confounder": list(self.confounders),
        }
        links = [
            Link(
                edge.start,
                edge.end,
                (_MARKS[edge.kind[0]], _MARKS[edge.kind[2]]),
                float(edge.stability) < STABLE,
            )
            for edge in self.edges
        ]
        caption = "Causes come first, clockwise from the top. Dashed edges are not stable."
        return Network(
            "The graph", self.columns, links, {key: names for key, names in series.items() if names}, caption
        )

    def _advice(self) -> list[Block]:
        if not self.candidates:
            return []
        rows: list[list[Cell]] = [
            [each.column, each.tie, f"no: {each.doubt}" if each.doubt else "yes"] for each in self.candidates
        ]
        caption = (
            f"Columns that may act on {self.outcome!r}. The tie is the correlation between two users' rows "
            "of one item: where there is one, a model credits the item with the column's effect."
        )
        blocks: list[Block] = [
            Heading("Confounders"),
            Grid(["Column", "Tie to the item", "Suggested"], rows, caption, 2),
        ]
        if self.confounders:
            lines = dict.fromkeys(line for commands in self.confounders.values() for line in commands)
            blocks += [
                Text(
                    "Correct for a column only if its effect is not part of what users like: the data cannot "
                    "tell that. Each model is compared with the plain one."
                ),
                Code("\n".join(lines)),
            ]
        return blocks

    def to_frame(self) -> Any:
        """One row for each edge."""
        shares = [f"{name}{end}" for name in ("stability", "agreement") for end in ("", "_low", "_high")]
        schema = {**dict.fromkeys(["start", "kind", "end"], pl.String), **dict.fromkeys(shares, pl.Float64)}
        rows = [
            (
                *(edge.start, edge.kind, edge.end),
                *(
                    x
                    for share in (edge.stability, edge.agreement)
                    for x in (share.value, share.low, share.high)
                ),
            )
            for edge in self.edges
        ]
        return as_backend(pl.DataFrame(rows, schema, orient="row"), self.backend)

    def to_dict(self) -> dict[str, Any]:
        shown = {key: value for key, value in asdict(self).items() if key not in ("backend", "unit")}
        return shown | {"confounders": self.confounders}
