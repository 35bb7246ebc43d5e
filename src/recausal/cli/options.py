"""Arguments and options that several commands share."""

from collections.abc import Container
from pathlib import Path
from typing import Annotated, Any

import typer

from recausal.errors import InputError

BACKBONES = "mf, fm, ncf, lightgcn, multvae or sasrec"
SECTIONS = READING, RUNNING, OUTPUT = "Reading the table", "Running", "Output"


def file_option(help: str, section: str | None = None) -> Any:
    return text_option("FILE", help, section=section)


def column_option(holds: str, section: str | None = None) -> Any:
    return text_option("COLUMN", f"The column of {holds}.", section=section)


def text_option(metavar: str, help: str, *names: str, section: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=section)


def count_option(help: str, *names: str, section: str | None = None) -> Any:
    return typer.Option(*names, min=1, metavar="N", help=help, rich_help_panel=section)


def names(listed: str | list[str] | None) -> list[str] | None:
    """The names in a comma-separated list, or in several."""
    if isinstance(listed, list):
        listed = ",".join(listed) if listed else None
    return None if listed is None else [name.strip() for name in listed.split(",")]


def passed_on(flags: dict[str, Any], *kept: str) -> dict[str, Any]:
    """A command's `locals()` as its function's arguments, but for those that only the command uses."""
    passed = {name: value for name, value in flags.items() if name not in ("json", "report", *kept)}
    return passed | ({"columns": names(passed["columns"])} if "columns" in passed else {})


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

Kind = Annotated[
    str | None, text_option("ratings|events|impressions", "What a row means.", "--kind", section=READING)
]
Columns = Annotated[
    str | None,
    text_option("NAMES", "Names for a file with no header, as in user,item,rating.", section=READING),
]
User = Annotated[str | None, column_option("user ids", READING)]
Item = Annotated[str | None, column_option("item ids", READING)]
Outcome = Annotated[str | None, column_option("ratings or clicks", READING)]
Time = Annotated[str | None, column_option("times", READING)]
Position = Annotated[str | None, column_option("positions in the list shown, best first", READING)]
Exposure = Annotated[str | None, column_option("probabilities that a pair is in the log", READING)]
Propensity = Annotated[str | None, column_option("probabilities that the item was recommended", READING)]
Conversion = Annotated[str | None, column_option("likes or purchases that followed a click", READING)]
Treated = Annotated[str | None, column_option("whether the item was recommended, for uplift", READING)]
Context = Annotated[str | None, column_option("devices or pages that have their own position bias", READING)]
Duration = Annotated[str | None, column_option("item lengths", READING)]
WatchTime = Annotated[str | None, column_option("the time spent on an item", READING)]
Unfair = Annotated[str | None, column_option("whether a row was reported as unfair", READING)]
Cluster = Annotated[
    str | None, column_option("independent units, such as accounts. Default: found from the table", READING)
]

Random = Annotated[Path | None, file_option("A sample of outcomes under uniformly random exposure.")]
Test = Annotated[Path | None, file_option("Your own test: a log that no model is trained on.")]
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
K = Annotated[int, count_option("Items in each list.", "-k", "--k")]

Metrics = Annotated[
    list[str] | None,
    text_option(
        "NAME",
        "auc, uauc, ndcg@K, dcg@K, recall@K, precision@K, rmse, mae, calibration, coverage@K, gini@K, "
        "cp@K, cdcg, car, uplift@K, uplift-snips@K, categories@K, majority@K, target@K, isolation@K, "
        "distance@K or w-ndcg@K. Repeatable; the first leads. Default: the usual ones.",
        "--metric",
        "--metrics",
    ),
]
Positive = Annotated[float | None, text_option("X", "The lowest outcome that counts as a like.")]
Among = Annotated[str | None, text_option("test|all", "Rank each user's own test items, or all items.")]

Correct = Annotated[
    str | None,
    text_option(
        "BIAS", "selection, popularity, position, duration, clickbait, a confounding column, or nothing."
    ),
]
Settings = Annotated[
    list[str] | None, text_option("KEY=VALUE", "Fix a setting; the others are tuned. Repeatable.", "--set")
]
Entrants = Annotated[
    list[str] | None,
    text_option(
        "NAME",
        "One of `recausal methods`, auto, least-squares, gradient, all, or your own MODULE:CLASS. "
        "Repeatable.",
        "--method",
    ),
]
Backbones = Annotated[
    list[str] | None, text_option("NAME", f"What the methods fit: {BACKBONES}. Repeatable.", "--backbone")
]
Trials = Annotated[int | None, count_option("Settings that each method may try in tuning.")]
Folds = Annotated[int | None, count_option("Validation folds.")]
Seeds = Annotated[int | None, count_option("Repetitions, each with one seed for all methods.")]

Noise = Annotated[float, text_option("SCALE", "Gumbel noise on the simulated ranker's scores.")]
Drift = Annotated[bool, typer.Option("--drift", help="Simulate less popular, more toxic items.")]

Seed = Annotated[
    int,
    typer.Option(min=0, metavar="N", help="The same seed gives the same result.", rich_help_panel=RUNNING),
]
Threads = Annotated[int | None, count_option("How many cores to use. Default: all.", section=RUNNING)]
Ray = Annotated[
    str | None,
    text_option(
        "ADDRESS", "Run on Ray: `local` starts it here, HOST:PORT joins a cluster.", "--ray", section=RUNNING
    ),
]
Progress = Annotated[bool, typer.Option(help="Show the progress of long work.", rich_help_panel=RUNNING)]

ModelOut = Annotated[Path, file_option("Where to save the model.", OUTPUT)]
TableOut = Annotated[Path | None, file_option("Write the table here, instead of CSV to stdout.", OUTPUT)]
ResultsOut = Annotated[
    Path | None, text_option("DIR", "For the results, and finished trials to resume from.", section=OUTPUT)
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.", rich_help_panel=OUTPUT)]
Report = Annotated[Path | None, file_option("Also write an HTML report with plots.", OUTPUT)]
