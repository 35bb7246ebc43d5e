"""A report as plain text."""

import io
import shutil
from collections.abc import Iterable

from rich.console import Console, RenderableType

from recausal.report.blocks import Block, Code, Grid, Heading, Notes, Plot, Text
from recausal.report.text_tables import fitted_tables
from recausal.report.wording import printable


def render_text(blocks: Iterable[Block]) -> str:
    width = min(max(shutil.get_terminal_size((120, 24)).columns, 40), 120)
    parts = (_render(block, width) for block in blocks if not isinstance(block, Plot))
    return "\n\n".join(part for part in parts if part)


def _render(block: Heading | Text | Notes | Code | Grid, width: int) -> str:
    match block:
        case Heading(text):
            text = printable(text)
            return f"{_wrap(text, width)}\n{'=' * min(len(text), width)}"
        case Text(text):
            return _wrap(printable(text), width)
        case Notes(items):
            return "\n".join("- " + _wrap(printable(item), width - 2).replace("\n", "\n  ") for item in items)
        case Code(text):
            # Not wrapped, so that it can be copied.
            return "\n".join(f"    {line}" for line in printable(text).splitlines())
        case Grid():
            tables = "\n\n".join(_wrap(table, width) for table in fitted_tables(block, width))
            return f"{tables}\n{_wrap(printable(block.caption), width)}".rstrip()


def _wrap(content: RenderableType, width: int) -> str:
    buffer = io.StringIO()
    Console(
        file=buffer, width=width, color_system=None, markup=False, emoji=False, force_jupyter=False
    ).print(content)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())
