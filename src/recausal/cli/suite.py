"""The `simulate suite` command."""

from typing import Annotated

from recausal.cli import options
from recausal.cli.entrants import run_simulation
from recausal.cli.options import text_option


def suite(
    dials: Annotated[
        list[str] | None,
        text_option(
            "NAME",
            "selection, popularity, position, duration, clickbait, hidden-confounding or shift. Repeatable.",
            "--dial",
        ),
    ] = None,
    levels: Annotated[
        list[float] | None, text_option("X", "From 0 to 1. Repeatable. Default: 0, 0.5 and 1.", "--level")
    ] = None,
    methods: options.Entrants = None,
    backbones: options.Backbones = None,
    settings: options.Settings = None,
    seeds: options.Seeds = 5,
    seed: options.Seed = 0,
    trials: options.Trials = 20,
    folds: options.Folds = 3,
    out: options.ResultsOut = None,
    ray: options.Ray = None,
    threads: options.Threads = None,
    progress: options.Progress = True,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """See which method wins as each bias grows.

    Example: recausal simulate suite --dial duration --out suite
    """
    passed = locals() | {"dials": dials and ",".join(dials)}
    if not levels:
        del passed["levels"]
    run_simulation("suite", passed)
