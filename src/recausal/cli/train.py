from inspect import signature
from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.options import column_option, file_option
from recausal.cli.output import check_outputs, emit_result, tell


def train(
    log: options.Log,
    out: Annotated[Path, file_option("Where to save the model.")],
    random: Annotated[
        Path | None, file_option("A sample of outcomes under uniformly random exposure.")
    ] = None,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="One of `recausal methods`, or auto to choose among them.")
    ] = "auto",
    backbone: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What the method fits: mf, fm, ncf, lightgcn, multvae or sasrec."),
    ] = None,
    correct: Annotated[
        str | None,
        typer.Option(
            metavar="BIAS",
            help="popularity, position, duration, clickbait, a confounding column, or nothing.",
        ),
    ] = None,
    solver: Annotated[
        str, typer.Option(metavar="NAME", help="gradient uses PyTorch even where least-squares would do.")
    ] = "auto",
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the gradient solver keeps its place, to resume from."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Fix a setting; the others are tuned. Repeatable."),
    ] = None,
    tune: Annotated[bool, typer.Option(help="Search for the best settings.")] = True,
    trials: Annotated[int | None, typer.Option(min=1, metavar="N", help="Settings to try in tuning.")] = None,
    seed: options.Seed = 0,
    threads: Annotated[int | None, typer.Option(min=1, metavar="N", help="Threads to use.")] = None,
    ray: options.Ray = None,
    repeat: options.Repeat = False,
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
    """Fit a model to a log, save it, and say how far to trust it.

    Example: recausal train ratings.csv --random sample.csv --out shop.model --report shop.html
    """
    check_outputs(out, report, inputs=[log, random, user_features, item_features])
    from recausal.training.train import train

    model = train(
        log,
        random=random,
        user_features=user_features,
        item_features=item_features,
        method=method,
        backbone=backbone,
        correct=correct,
        solver=solver,
        checkpoint=checkpoint,
        tune=tune,
        trials=trials,
        seed=seed,
        threads=threads,
        ray=ray,
        repeat=repeat,
        kind=kind,
        columns=options.names(columns),
        user=user,
        item=item,
        outcome=outcome,
        time=time,
        position=position,
        exposure=exposure,
        propensity=propensity,
        conversion=conversion,
        treated=treated,
        context=context,
        duration=duration,
        watch_time=watch_time,
        unfair=unfair,
        progress=progress,
        **options.parse_settings(settings or [], taken=signature(train).parameters.keys() - {"settings"}),
    )
    model.save(out)
    tell(f"Saved the model to {out}")
    emit_result(model, json, report)
