"""A report as HTML that needs no script and no network."""

import re
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from recausal.report import plots
from recausal.report.blocks import Block, Grid
from recausal.report.wording import cell_text, has_interval, is_numeric, printable


def render_html(title: str, conclusion: str, blocks: Sequence[Block], *, whole_page: bool) -> str:
    """A page of its own, or an element whose styles reach nothing outside it."""
    template = _environment().get_template("page.html" if whole_page else "report.html")
    return template.render(title=title, conclusion=conclusion, blocks=blocks)


def _layout(grid: Grid) -> str:
    """A table's classes, by its width in characters.

    A crowded one has its intervals below their values even on a wide page. A broad one would hide its last
    columns on a phone, and verdicts come last, so there each row becomes a card.
    """
    whole = least = 0.0
    for at, name in enumerate(grid.columns):
        words, estimates = name.split(), [""]
        for row in grid.rows:
            text = cell_text(row[at], grid.decimals)
            if has_interval(row[at]):
                estimates.append(text)
            else:
                words += text.split()
        longest, interval = max(map(len, words), default=0), max(len(e.partition(" ")[2]) for e in estimates)
        whole += max(longest, *map(len, estimates)) + 2
        least += max(longest, 0.8 * interval) + 1.5  # Intervals are in smaller type on a phone.
    broad = least > (47 if len(grid.columns) > 3 else 54)
    return " ".join(["grid", *["crowded"] * (whole > 96), *["broad"] * broad])


def _whole_flags(text: str) -> Markup:
    """A browser would break a line inside --a-flag."""
    parts = re.split(r"((?<![\w-])--[a-z][\w-]{0,30})", printable(text))
    flag = Markup('<span class="flag">{}</span>')
    return Markup().join(flag.format(part) if at % 2 else part for at, part in enumerate(parts))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("recausal.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.filters.update(
        kind=lambda block: type(block).__name__,
        cell_text=cell_text,
        numeric_columns=lambda grid: [
            is_numeric([row[at] for row in grid.rows]) for at in range(len(grid.columns))
        ],
        layout=_layout,
        whole_flags=_whole_flags,
        legend=plots.legend,
        # Matplotlib escapes the text that it draws.
        svg=lambda plot: Markup(plots.svg(plot)),
    )
    environment.tests.update(interval=has_interval)
    return environment
