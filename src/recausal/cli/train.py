from inspect import signature
from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.options import text_option
from recausal.cli.output import check_outputs, emit_result, tell


def train(
    log: options.Log,
    out: options.ModelOut,
    random: options.Random = None,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="One of `recausal methods`, or auto to choose among them.")
    ] = "auto",
    backbone: Annotated[
        str | None, text_option("NAME", f"What the method fits: {options.BACKBONES}.")
    ] = None,
    correct: options.Correct = None,
    solver: Annotated[
        str,
        text_option(
            "auto|least-squares|gradient", "gradient uses PyTorch even where least squares would do."
        ),
    ] = "auto",
    checkpoint: Annotated[
        Path | None,
        text_option(
            "DIR", "Where the gradient solver keeps its place, to resume from.", section=options.RUNNING
        ),
    ] = None,
    settings: options.Settings = None,
    tune: Annotated[bool, typer.Option(help="Search for the best settings.")] = True,
    trials: options.Trials = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    ray: options.Ray = None,
    repeat: options.Repeat = False,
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
    """Fit a model to a log, save it, and say how far to trust it.

    Example: recausal train ratings.csv --random sample.csv --out shop.model --report shop.html
    """
    arguments = options.passed_on(locals(), "out", "settings")
    check_outputs(out, report, inputs=[log, random, user_features, item_features])
    from recausal.training.train import train

    taken = signature(train).parameters.keys() - {"settings"}
    model = train(**arguments, **options.parse_settings(settings or [], taken))
    model.save(out)
    tell(f"Saved the model to {out}")
    emit_result(model, json, report)
