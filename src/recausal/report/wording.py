"""How text and numbers are written, the same in every rendering."""

import math
import re
from collections.abc import Iterable
from numbers import Integral, Real

from recausal.stats.estimate import Estimate

# Control codes (a newline apart), the marks that reverse reading order, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """`text` with anything that a terminal would obey spelt out as an escape."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], str(text))


def counted(n: int, noun: str) -> str:
    """'1 user', '1,200 users'."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def decimals_for(estimates: Iterable[Estimate]) -> int:
    """Enough to show two significant digits of every value, and of every interval's width."""
    sizes = [
        (abs(each.value), (each.high or 0) - (each.low or 0)) for each in estimates if each.value is not None
    ]
    # What is next to nothing beside the greatest is rounding error.
    least = 1e-6 * max((max(pair) for pair in sizes), default=0)
    return max([0, *(1 - math.floor(math.log10(size)) for pair in sizes for size in pair if size > least)])


def cell_text(cell: object, decimals: int | None = None) -> str:
    if cell is None or (isinstance(cell, Real) and math.isnan(cell)):
        return ""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, Integral):
        return f"{cell:,}"
    if decimals is not None and isinstance(cell, Real | Estimate):
        if isinstance(cell, Estimate) and (width := (cell.high or 0) - (cell.low or 0)):
            decimals = max(decimals, min(-math.floor(math.log10(width)), 4))
        return printable(format(cell, f"z,.{decimals}f"))
    if isinstance(cell, Real):
        size = abs(float(cell))
        return format(cell, ",.0f" if size >= 1000 else ".3f" if 0.01 <= size < 10 else "z.4g")
    return printable(cell)


def has_interval(cell: object) -> bool:
    return isinstance(cell, Estimate) and cell.value is not None


def is_numeric(column: list[object]) -> bool:
    """Whether a column holds plain numbers only, and so is aligned to the right."""
    return all(cell is None or (isinstance(cell, Real) and not isinstance(cell, bool)) for cell in column)
