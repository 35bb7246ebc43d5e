"""How help is laid out: commands by job, flags by topic, and examples whole so that they can be copied."""

import re
from collections.abc import Iterable, Mapping, Sequence
from inspect import cleandoc
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from recausal.cli.options import SECTIONS


def examples(command: Any) -> list[str]:
    """The lines after "Example:" in a command's help."""
    return [line.strip() for line in command.help.partition("Example:")[2].strip().splitlines()]


def _write_about(command: Any, formatter: Any) -> None:
    formatter.write_paragraph()
    with formatter.indentation():
        formatter.write_text(cleandoc(command.help).partition("Example:")[0].strip())
    with formatter.section("Example"):
        formatter.write("".join(f"  {line}\n" for line in examples(command)))


def _write_sections(formatter: Any, order: Iterable[str], rows: list[tuple[str, Any]]) -> None:
    for title in dict.fromkeys(order):
        if own := [row for section, row in rows if section == title]:
            with formatter.section(title):
                formatter.write_dl(own)


def _section(parameter: Any) -> str:
    return getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.capitalize()}s"


def _row(parameter: Any, ctx: Any) -> tuple[str, str]:
    """Without the ranges that go without saying, such as that a count is at least 1."""
    flag, about = parameter.get_help_record(ctx)
    return flag, re.sub(r"  \[x>=[01]\]|; x>=[01]", "", about)


class Command(TyperCommand):
    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        _write_about(self, formatter)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = [(_section(each), _row(each, ctx)) for each in self.get_params(ctx)]
        _write_sections(formatter, ["Arguments", "Options", *SECTIONS], rows)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:
            # Something is missing, and its help says what to give.
            error.message = error.message or getattr(error.param, "help", "")
            raise


class Group(TyperGroup):
    """`jobs` orders the commands, under headings."""

    jobs: Mapping[str, Sequence[str]] | None = None

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        _write_about(self, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        jobs = self.jobs or {"Commands": list(self.commands)}
        width = max(map(len, self.commands))
        rows = [
            (job, (name.ljust(width), summary(self.commands[name]))) for job in jobs for name in jobs[job]
        ]
        _write_sections(formatter, jobs, rows)


def summary(command: Any) -> str:
    return cleandoc(command.help).splitlines()[0]
