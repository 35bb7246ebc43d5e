"""Arguments and options that several commands share."""

from collections.abc import Container
from pathlib import Path
from typing import Annotated, Any

import typer

from recausal.errors import InputError


def file_option(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help)


def column_option(holds: str) -> Any:
    return typer.Option(metavar="COLUMN", help=f"The column of {holds}.")


def text_option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def names(listed: str | None) -> list[str] | None:
    """The names in a comma-separated list."""
    return None if listed is None else [name.strip() for name in listed.split(",")]


def parse_settings(assignments: list[str], taken: Container[str]) -> dict[str, Any]:
    """Values stay text: the method's settings class knows their types."""
    settings = {}
    for assignment in assignments:
        key, _, value = (part.strip() for part in assignment.partition("="))
        key = key.replace("-", "_")
        if not key or not value:
            raise InputError(f"--set takes KEY=VALUE, as in --set factors=32, but got {assignment!r}.")
        if key in taken:
            raise InputError(f"{key!r} is not a setting of a method. Use --{key.replace('_', '-')} instead.")
        if key in settings:
            raise InputError(f"--set gives {key!r} twice. Keep one.")
        settings[key] = value
    return settings


def chosen_users(ids: list[str] | None, users: Path | None) -> list[str] | Path | None:
    if ids and users:
        raise InputError("Give the users with either --for or --users, not both.")
    return ids or users


Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by `recausal train`.")]
Log = Annotated[Path, typer.Argument(metavar="LOG", help="A table of ratings, events or impressions.")]

User = Annotated[str | None, column_option("user ids")]
Item = Annotated[str | None, column_option("item ids")]
Outcome = Annotated[str | None, column_option("ratings or clicks")]
Time = Annotated[str | None, column_option("times")]
Kind = Annotated[
    str | None,
    typer.Option("--kind", metavar="KIND", help="What a row means: ratings, events or impressions."),
]
Columns = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Names for a file with no header, as in user,item,rating.")
]

For = Annotated[list[str] | None, text_option("ID", "Only this user. Repeatable.", "--for")]
Users = Annotated[Path | None, file_option("Only the users in this table.")]
UserFeatures = Annotated[Path | None, file_option("A table with one row of features per user.")]
ItemFeatures = Annotated[Path | None, file_option("A table with one row of features per item.")]
History = Annotated[Path | None, file_option("A log of users whom the model has not seen.")]
Repeat = Annotated[bool, typer.Option("--repeat", help="Also recommend items that a user already has.")]
Knob = Annotated[
    float | None,
    typer.Option(metavar="VALUE", help="Turn the model's serving knob; `show` says what it does."),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")]

TableOut = Annotated[Path | None, file_option("Write the table here, instead of CSV to stdout.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Report = Annotated[Path | None, file_option("Also write an HTML report with plots.")]
Ray = Annotated[
    str | None,
    text_option("ADDRESS", "Run on Ray: `local` starts it here, HOST:PORT joins a cluster.", "--ray"),
]
