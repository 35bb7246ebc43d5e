"""What a report is made of. Every string is plain text, never markup. Plots appear in HTML only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from recausal.stats.estimate import Estimate

Cell = str | int | float | Estimate | None
MOST_SERIES = 6  # that a plot can tell apart by colour


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Notes:
    """A bulleted list."""

    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Grid:
    """With `decimals`, fractions have that many; an estimate has more if its interval needs them."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    decimals: int | None = None


@dataclass(frozen=True)
class Intervals:
    """One dot and whisker per estimate, with a dashed line at `reference`."""

    title: str
    estimates: Mapping[str, Estimate]
    x_label: str
    reference: float | None = None
    caption: str = ""


@dataclass(frozen=True)
class Bars:
    """Bars side by side: each series has one height per category."""

    title: str
    categories: Sequence[str]
    series: Mapping[str, ArrayLike]
    x_label: str
    y_label: str
    caption: str = ""


@dataclass(frozen=True)
class Series:
    """A line with an optional band from `low` to `high`; with `points`, dots with whiskers instead."""

    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    points: bool = False

    @classmethod
    def of(cls, x: Sequence[float], estimates: Sequence[Estimate]) -> "Series":
        """With a gap where an estimate cannot tell. A lone one is a dot, as a line needs two."""
        y, low, high = np.array([[each.value, each.low, each.high] for each in estimates], float).T
        return cls(x, y, low, high, points=bool(np.isfinite(y).sum() < 2))


@dataclass(frozen=True)
class Lines:
    """Series on shared axes. `diagonal` draws y = x."""

    title: str
    series: Mapping[str, Series]
    x_label: str
    y_label: str
    diagonal: bool = False
    log_x: bool = False
    caption: str = ""


@dataclass(frozen=True)
class Link:
    """`marks` are the ends at `start` and at `end`: "tail", "arrow" or "circle"."""

    start: str
    end: str
    marks: tuple[str, str]
    dashed: bool = False


@dataclass(frozen=True)
class Network:
    """Nodes clockwise on a ring, so that no link passes behind one. `series` names their colours."""

    title: str
    nodes: Sequence[str]
    links: Sequence[Link]
    series: Mapping[str, Sequence[str]]
    caption: str = ""


Plot = Intervals | Bars | Lines | Network
Block = Heading | Text | Notes | Code | Grid | Plot
