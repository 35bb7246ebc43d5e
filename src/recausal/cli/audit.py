"""The `audit` commands. They share their options, and pass each on under its own name."""

from pathlib import Path
from typing import Annotated, Any

import typer

from recausal.cli import options
from recausal.cli.options import column_option, file_option, text_option
from recausal.cli.output import check_outputs, emit_result

Lists = Annotated[
    Path,
    typer.Argument(
        metavar="LISTS", help="A table, or Parquet folder, with a row for each item of each list."
    ),
]
Features = Annotated[
    list[str] | None,
    text_option("EXPR", "A column, or an SQL expression such as 'ln(votes)'. Repeatable.", "--feature"),
]
ListId = Annotated[
    list[str] | None,
    text_option(
        "COLUMN",
        "The column that identifies a list. Repeat it if that takes several.",
        section=options.READING,
    ),
]
Position = Annotated[
    str | None, column_option("places, best first; empty for an item that was not shown", options.READING)
]
Shown = Annotated[str | None, column_option("flags: 1 if shown, 0 if only a candidate", options.READING)]
Catalogue = Annotated[Path | None, file_option("The items that lists chose from, with their features.")]
Where = Annotated[str | None, text_option("EXPR", "Keep only the rows for which this is true.")]
Alpha = Annotated[float, text_option("P", "The chance of a false alarm.")]
Ridge = Annotated[float | None, text_option("LAMBDA", "The penalty on the weights.")]


def _run(name: str, json: bool, report: Path | None, **arguments: Any) -> None:
    check_outputs(report, inputs=[value for value in arguments.values() if isinstance(value, Path)])
    from recausal import audit

    emit_result(getattr(audit, name)(**arguments), json, report)


def fit(
    lists: Lists,
    features: Features = None,
    list_id: ListId = None,
    position: Position = None,
    shown: Shown = None,
    cluster: options.Cluster = None,
    time: options.Time = None,
    item: options.Item = None,
    catalogue: Catalogue = None,
    where: Where = None,
    unit: Annotated[str | None, text_option("EXPR", "The feature in which to state exchange rates.")] = None,
    climb: Annotated[
        list[str] | None, text_option("MOVE", "Report a move, as in price-5 or 'ln(votes)*2'. Repeatable.")
    ] = None,
    ridge: Ridge = None,
    ray: options.Ray = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Find what a ranker favours.

    Example: recausal audit fit pages.csv --list-id time --feature 'ln(points)' --feature age
    """
    _run("fit", **locals())


def change(
    before: Annotated[
        Path, typer.Argument(metavar="BEFORE", help="The first episode's lists, or both episodes'.")
    ],
    after: Annotated[
        Path | None, typer.Argument(metavar="[AFTER]", help="The second episode's lists.")
    ] = None,
    features: Features = None,
    list_id: ListId = None,
    position: Position = None,
    shown: Shown = None,
    cluster: options.Cluster = None,
    time: options.Time = None,
    item: options.Item = None,
    catalogue: Catalogue = None,
    where: Where = None,
    at: Annotated[str | None, text_option("TIME", "Cut one table at this time.")] = None,
    by: Annotated[
        str | None, text_option("EXPR", "Cut one table by this column or expression with two values.")
    ] = None,
    test: Annotated[str, text_option("robust|wald", "wald is the published test.")] = "robust",
    threshold: Annotated[
        float | None, text_option("SHARE", "Ignore changes below this share of the scores' spread.")
    ] = None,
    alpha: Alpha = 0.05,
    ridge: Ridge = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Test whether a ranker's behaviour changed.

    Example: recausal audit change pages.csv --at 2024-03-01 --feature 'ln(points)' --feature age
    """
    _run("change", **locals())


def watch(
    lists: Lists,
    features: Features = None,
    list_id: ListId = None,
    position: Position = None,
    shown: Shown = None,
    cluster: options.Cluster = None,
    time: options.Time = None,
    item: options.Item = None,
    catalogue: Catalogue = None,
    where: Where = None,
    alpha: Alpha = 0.05,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Look for a change in a growing log, as often as you like.

    Example: recausal audit watch pages.csv --feature 'ln(points)' --feature age --json
    """
    _run("watch", **locals())


def compare(
    lists: Lists,
    arm: Annotated[str, column_option("arms: the groups of accounts to compare")],
    account: Annotated[str, column_option("test accounts")],
    features: Features = None,
    control: Annotated[str | None, text_option("ARM", "The arm to compare the others with.")] = None,
    list_id: ListId = None,
    position: Position = None,
    shown: Shown = None,
    time: options.Time = None,
    item: options.Item = None,
    catalogue: Catalogue = None,
    where: Where = None,
    alpha: Alpha = 0.05,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Compare what arms of test accounts are shown.

    Example: recausal audit compare feeds.csv --arm persona --account bot --feature topic
    """
    _run("compare", **locals())


def plan(
    change: Annotated[
        float,
        text_option(
            "SIZE", "With pilot lists, a share of the scores' spread; without, toxicity's new weight."
        ),
    ],
    lists: Annotated[Path | None, typer.Argument(metavar="[LISTS]", help="Pilot lists.")] = None,
    features: Features = None,
    target: Annotated[str | None, text_option("EXPR", "The feature that changes.")] = None,
    power: Annotated[float, text_option("P", "The chance of finding the change.")] = 0.8,
    alpha: Alpha = 0.05,
    noise: options.Noise = 0.0,
    drift: options.Drift = False,
    runs: Annotated[int, text_option("N", "Audits to simulate, at least 30.")] = 150,
    seed: options.Seed = 0,
    list_id: ListId = None,
    position: Position = None,
    shown: Shown = None,
    cluster: options.Cluster = None,
    time: options.Time = None,
    item: options.Item = None,
    catalogue: Catalogue = None,
    where: Where = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Say how many trajectories it takes to find a change.

    Example: recausal audit plan pilot.csv --feature votes --feature toxicity --target toxicity --change 0.05
    """
    _run("plan", **locals())
