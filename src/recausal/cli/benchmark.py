from pathlib import Path
from typing import Annotated, Any

import typer

from recausal.cli import options
from recausal.cli.entrants import contest_arguments
from recausal.cli.options import text_option
from recausal.cli.output import check_outputs, emit_result, tell


def benchmark(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A log, a dataset's name with --folder, or a .toml file.")
    ],
    folder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where you unpacked the dataset.")
    ] = None,
    random: options.Random = None,
    test: options.Test = None,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    protocol: Annotated[
        str | None, text_option("NAME", "standard, or cvib, autodebias, rd, mrdr, dib, idcf, macr or pda.")
    ] = None,
    methods: options.Entrants = None,
    backbones: options.Backbones = None,
    settings: options.Settings = None,
    metrics: options.Metrics = None,
    positive: options.Positive = None,
    correct: options.Correct = None,
    seeds: options.Seeds = None,
    trials: options.Trials = None,
    folds: options.Folds = None,
    out: options.ResultsOut = None,
    ray: options.Ray = None,
    threads: options.Threads = None,
    kind: options.Kind = None,
    columns: options.Columns = None,
    user: options.User = None,
    item: options.Item = None,
    outcome: options.Outcome = None,
    time: options.Time = None,
    position: options.Position = None,
    exposure: options.Exposure = None,
    propensity: options.Propensity = None,
    conversion: options.Conversion = None,
    treated: options.Treated = None,
    context: options.Context = None,
    duration: options.Duration = None,
    watch_time: options.WatchTime = None,
    unfair: options.Unfair = None,
    progress: options.Progress = True,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Compare methods under one fair protocol.

    By default each method gets 5 seeds, 20 trials and 3 folds, and most of --random becomes the test.
    The leaderboard goes to ./leaderboard as CSV, JSON, LaTeX and HTML. A run that was stopped resumes.

    Example: recausal benchmark ratings.csv --random sample.csv --method ips --method dr --method auto
    """
    flags = locals().copy()
    from recausal.benchmark.running import input_files, run
    from recausal.benchmark.study import read_study

    written = read_study(Path(data)) if data.lower().endswith(".toml") else {}
    check_outputs(
        report, inputs=[*input_files(written), *input_files(flags), Path(data) if written else None]
    )
    passed: dict[str, Any] = contest_arguments(flags) | {
        "metrics": options.names(metrics),
        "out": out or written.get("out") or Path("leaderboard"),
    }
    board = run(**passed)
    tell(f"Wrote leaderboard.csv, .json, .tex and .html to {passed['out']}")
    emit_result(board, json, report)
