"""A report as HTML that needs no script and no network."""

from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from recausal.report import plots
from recausal.report.blocks import Block
from recausal.report.wording import cell_text, is_numeric, printable


def render_html(title: str, conclusion: str, blocks: Sequence[Block], *, whole_page: bool) -> str:
    """A page of its own, or an element whose styles reach nothing outside it."""
    template = _environment().get_template("page.html" if whole_page else "report.html")
    return template.render(title=title, conclusion=conclusion, blocks=blocks)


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
        legend=plots.legend,
        # Matplotlib escapes the text that it draws.
        svg=lambda plot: Markup(plots.svg(plot)),
    )
    return environment
