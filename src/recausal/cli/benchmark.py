import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from recausal.cli import options
from recausal.cli.options import column_option, file_option, text_option
from recausal.cli.output import check_outputs, emit_result, tell
from recausal.errors import InputError


def _count(help: str) -> Any:
    return typer.Option(min=1, metavar="N", help=help)


def benchmark(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A log, a dataset's name with --folder, or a .toml file.")
    ],
    folder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where you unpacked the dataset.")
    ] = None,
    random: Annotated[
        Path | None, file_option("Outcomes under random exposure; most become the test.")
    ] = None,
    test: Annotated[Path | None, file_option("Your own test, instead of one that is held out.")] = None,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    protocol: Annotated[
        str | None, text_option("NAME", "standard, or cvib, autodebias, rd, mrdr, dib, idcf, macr or pda.")
    ] = None,
    methods: Annotated[
        list[str] | None,
        text_option(
            "NAME",
            "A method, least-squares, gradient, all, or your own MODULE:CLASS. Repeatable.",
            "--method",
        ),
    ] = None,
    backbones: Annotated[
        list[str] | None, text_option("NAME", "Run on this. Repeatable.", "--backbone")
    ] = None,
    settings: Annotated[
        list[str] | None, text_option("KEY=VALUE", "Fix a setting for all that have it. Repeatable.", "--set")
    ] = None,
    metrics: Annotated[
        list[str] | None, text_option("NAME", "As in evaluate; the first ranks. Repeatable.", "--metric")
    ] = None,
    positive: Annotated[
        float | None, typer.Option(metavar="X", help="The lowest outcome that is a like.")
    ] = None,
    correct: Annotated[
        str | None, text_option("BIAS", "The goal that all are tuned for, as in train.")
    ] = None,
    seeds: Annotated[int | None, _count("Paired seeds.  [default: 5]")] = None,
    trials: Annotated[int | None, _count("Settings that each method may try.  [default: 20]")] = None,
    folds: Annotated[int | None, _count("Validation folds.  [default: 3]")] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="For the results, and finished trials to resume from.  [default: leaderboard]"
        ),
    ] = None,
    ray: options.Ray = None,
    threads: Annotated[int | None, _count("Trials to run at once on this machine.")] = None,
    kind: options.Kind = None,
    columns: options.Columns = None,
    user: options.User = None,
    item: options.Item = None,
    outcome: options.Outcome = None,
    time: options.Time = None,
    position: Annotated[str | None, column_option("positions in the list shown")] = None,
    exposure: Annotated[str | None, column_option("probabilities that a pair is in the log")] = None,
    propensity: Annotated[str | None, column_option("the logging policy's probabilities")] = None,
    conversion: Annotated[str | None, column_option("what followed a click, to predict that")] = None,
    treated: Annotated[
        str | None, column_option("whether the item was recommended, to rank by uplift")
    ] = None,
    context: Annotated[
        str | None, column_option("devices or pages that have their own position bias")
    ] = None,
    duration: Annotated[str | None, column_option("item lengths")] = None,
    watch_time: Annotated[str | None, column_option("watch times")] = None,
    unfair: Annotated[str | None, column_option("whether a row was reported as unfair")] = None,
    progress: Annotated[bool, typer.Option(help="Show the progress of long work.")] = True,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Compare methods under one fair protocol.

    Writes the leaderboard as CSV, JSON, LaTeX and HTML. A run that was stopped resumes.

    Example: recausal benchmark ratings.csv --random sample.csv --method ips --method dr --method auto
    """
    passed = {name: value for name, value in locals().items() if name not in ("json", "report")}
    check_outputs(report, inputs=[Path(data), random, test, user_features, item_features])
    from recausal.benchmark.running import run
    from recausal.benchmark.study import read_study

    written = read_study(Path(data)) if data.lower().endswith(".toml") else {}
    passed |= {
        "methods": methods and [entrant_named(name) for listed in methods for name in options.names(listed) or ()],
        "backbones": backbones and options.names(",".join(backbones)),
        "metrics": metrics and options.names(",".join(metrics)),
        "settings": settings and options.parse_settings(settings, taken=passed.keys() - {"settings"}),
        "columns": options.names(columns),
        "out": out or written.get("out") or Path("leaderboard"),
    }
    board = run(**passed)
    tell(f"Wrote leaderboard.csv, .json, .tex and .html to {passed['out']}")
    emit_result(board, json, report)


def entrant_named(name: str) -> Any:
    """A name, or the class that MODULE:CLASS stands for.

    As with `python -m`, the current folder is searched.
    """
    module, colon, attribute = name.partition(":")
    if not colon:
        return name
    sys.path.append(os.getcwd())  # noqa: PTH109
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"Cannot load {name}: {error}. Write MODULE:CLASS, as in mine:ItemMean.") from None
