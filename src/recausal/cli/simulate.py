"""The `simulate` commands."""

from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.output import check_outputs, emit_table, emit_tables


def ranked_lists(
    trajectories: Annotated[int, typer.Option(metavar="N", help="Independent sets of items.")] = 120,
    toxicity: Annotated[
        float, typer.Option(metavar="WEIGHT", help="Added to the ranker's weight on tox.")
    ] = 0.0,
    ranker: Annotated[
        str, typer.Option(metavar="NAME", help="linear, bent, interacting, minimum, rule or multiplicative.")
    ] = "linear",
    noise: options.Noise = 0.0,
    drift: options.Drift = False,
    steps: Annotated[int, typer.Option(metavar="N", help="Lists in a trajectory.")] = 5,
    items: Annotated[int, typer.Option(metavar="N", help="Candidates in a list.")] = 10,
    shown: Annotated[int, typer.Option(metavar="N", help="Items shown in a list.")] = 3,
    turnover: Annotated[float, typer.Option(metavar="P", help="The chance that an item is replaced.")] = 0.0,
    seed: options.Seed = 0,
    out: options.TableOut = None,
) -> None:
    """Write the lists of a known ranker, to try an audit on.

    Example: recausal simulate ranked-lists --toxicity 0.6 --seed 1 --out after.csv
    """
    arguments = options.passed_on(locals(), "out")
    check_outputs(tables=[out])
    from recausal import simulate

    emit_table(simulate.ranked_lists(**arguments), out)


def shop(
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR",
            help="Where to write log.csv, random.csv and truth.csv.",
            rich_help_panel=options.OUTPUT,
        ),
    ],
    users: Annotated[int, typer.Option(metavar="N", help="How many users the world has.")] = 1000,
    items: Annotated[int, typer.Option(metavar="N", help="How many items the world has.")] = 300,
    rows_per_user: Annotated[float, typer.Option(metavar="N", help="Logged ratings for each user.")] = 30,
    random_rows: Annotated[int, typer.Option(metavar="N", help="Rows of the random sample.")] = 300,
    selection: Annotated[
        float, typer.Option(metavar="X", help="How much more often good ratings are logged.")
    ] = 0.7,
    popularity: Annotated[float, typer.Option(metavar="X", help="How unevenly items are shown.")] = 0.0,
    seed: options.Seed = 0,
) -> None:
    """Write a biased log of ratings, a random sample and the truth.

    Example: recausal simulate shop --selection 1 --out shop
    """
    arguments = options.passed_on(locals(), "out")
    paths = [out / f"{name}.csv" for name in ("log", "random", "truth")]
    check_outputs(tables=paths)
    from recausal import simulate

    world = simulate.shop(**arguments)
    emit_tables(dict(zip(paths, (world.log, world.random, world.truth()), strict=True)))


def campaign(
    rows: Annotated[int, typer.Option(metavar="N", help="Customers.")] = 20_000,
    confounding: Annotated[
        float, typer.Option(metavar="X", help="How strongly offers went to sure buyers.")
    ] = 1.0,
    seed: options.Seed = 0,
    out: options.TableOut = None,
) -> None:
    """Write a past coupon campaign, to try `incentives` on.

    Example: recausal simulate campaign --rows 50000 --out campaign.csv
    """
    check_outputs(tables=[out])
    from recausal import simulate

    emit_table(simulate.campaign(rows, confounding=confounding, seed=seed).table, out)
