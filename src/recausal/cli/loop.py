"""The `simulate loop` command."""

from typing import Annotated

import typer

from recausal.cli import options, suite


def loop(
    methods: suite.Methods = None,
    rounds: Annotated[int, typer.Option(metavar="N", help="Times that each method is retrained.")] = 10,
    explore: Annotated[float, typer.Option(metavar="P", help="The share of slots filled at random.")] = 0.05,
    slots: Annotated[int, typer.Option(metavar="N", help="Items that a user sees in a round.")] = 5,
    users: Annotated[int, typer.Option(metavar="N", help="Users.")] = 200,
    items: Annotated[int, typer.Option(metavar="N", help="Items.")] = 300,
    position: Annotated[
        float, typer.Option(metavar="X", help="Place k is looked at with probability k ** -X.")
    ] = 0.0,
    conformity: Annotated[
        float, typer.Option(metavar="X", help="How strongly users follow earlier clicks; try 1.")
    ] = 0.0,
    correct: Annotated[
        str | None, options.text_option("BIAS", "Tune for selection, popularity, position or nothing.")
    ] = None,
    backbones: suite.Backbones = None,
    settings: suite.Settings = None,
    seeds: suite.Seeds = 5,
    seed: suite.FirstSeed = 0,
    trials: suite.Trials = 8,
    folds: suite.Folds = 2,
    out: suite.Out = None,
    ray: options.Ray = None,
    threads: suite.Threads = None,
    progress: suite.Progress = True,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Retrain methods on their own recommendations, round after round.

    Example: recausal simulate loop --method ips --method popular --explore 0.1 --out loop
    """
    suite.run_simulation("loop", locals())
