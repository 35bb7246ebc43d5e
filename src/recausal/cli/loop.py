"""The `simulate loop` command."""

from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.entrants import run_simulation


def loop(
    methods: options.Entrants = None,
    rounds: Annotated[int, typer.Option(metavar="N", help="Times that each method is retrained.")] = 10,
    explore: Annotated[float, typer.Option(metavar="P", help="The share of slots filled at random.")] = 0.05,
    slots: Annotated[int, typer.Option(metavar="N", help="Items that a user sees in a round.")] = 5,
    users: Annotated[int, typer.Option(metavar="N", help="How many users the world has.")] = 200,
    items: Annotated[int, typer.Option(metavar="N", help="How many items the world has.")] = 300,
    position: Annotated[
        float, options.text_option("X", "Place k is looked at with probability k ** -X.", "--position-bias")
    ] = 0.0,
    conformity: Annotated[
        float, typer.Option(metavar="X", help="How strongly users follow earlier clicks; try 1.")
    ] = 0.0,
    correct: Annotated[
        str | None, options.text_option("BIAS", "Tune for selection, popularity, position or nothing.")
    ] = None,
    backbones: options.Backbones = None,
    settings: options.Settings = None,
    seeds: options.Seeds = 5,
    seed: options.Seed = 0,
    trials: options.Trials = 8,
    folds: options.Folds = 2,
    out: options.ResultsOut = None,
    ray: options.Ray = None,
    threads: options.Threads = None,
    progress: options.Progress = True,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Retrain methods on their own recommendations, round after round.

    Example: recausal simulate loop --method ips --method popular --explore 0.1 --out loop
    """
    run_simulation("loop", locals())
