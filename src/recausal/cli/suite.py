"""The `simulate suite` command, and the options that it shares with `simulate loop`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from recausal.cli import options
from recausal.cli.benchmark import entrant_named
from recausal.cli.options import text_option
from recausal.cli.output import check_outputs, emit_result, tell

Methods = Annotated[
    list[str] | None,
    text_option("NAME", "A method, least-squares, all, or your own MODULE:CLASS. Repeatable.", "--method"),
]
Backbones = Annotated[list[str] | None, text_option("NAME", "Run on this. Repeatable.", "--backbone")]
Settings = Annotated[
    list[str] | None, text_option("KEY=VALUE", "Fix a setting for all that have it. Repeatable.", "--set")
]
Seeds = Annotated[int, typer.Option(min=1, metavar="N", help="Worlds, the same for every method.")]
FirstSeed = Annotated[int, typer.Option(min=0, metavar="N", help="The first world's seed.")]
Trials = Annotated[int, typer.Option(min=1, metavar="N", help="Settings that each method may try.")]
Folds = Annotated[int, typer.Option(min=1, metavar="N", help="Validation folds.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="For the results, and trials to resume from.")]
Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Trials to run at once on this machine.")
]
Progress = Annotated[bool, typer.Option(help="Show the progress of long work.")]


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
        list[float] | None, text_option("X", "From 0 to 1. Repeatable.  [default: 0, 0.5, 1]", "--level")
    ] = None,
    methods: Methods = None,
    backbones: Backbones = None,
    settings: Settings = None,
    seeds: Seeds = 5,
    seed: FirstSeed = 0,
    trials: Trials = 20,
    folds: Folds = 3,
    out: Out = None,
    ray: options.Ray = None,
    threads: Threads = None,
    progress: Progress = True,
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


def run_simulation(name: str, flags: dict[str, Any]) -> None:
    """Call that function of `benchmark`, and show its result."""
    passed = {key: value for key, value in flags.items() if key not in ("json", "report")}
    check_outputs(flags["report"])
    from recausal import benchmark

    listed = [each for names in flags["methods"] or () for each in options.names(names) or ()]
    passed |= {
        "methods": [entrant_named(each) for each in listed],
        "backbones": flags["backbones"] and ",".join(flags["backbones"]),
        "settings": flags["settings"] and options.parse_settings(flags["settings"], taken=passed.keys()),
    }
    result = getattr(benchmark, name)(**passed)
    if flags["out"] is not None:
        tell(f"Wrote {name}.csv, .json and .html to {flags['out']}")
    emit_result(result, flags["json"], flags["report"])
