from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.options import column_option, file_option
from recausal.cli.output import check_outputs, emit_result, tell


def diagnose(
    log: options.Log,
    random: Annotated[
        Path | None, file_option("A sample of outcomes under uniformly random exposure.")
    ] = None,
    out: Annotated[
        Path | None, file_option("Write the log here, with outcomes adjusted for position and duration.")
    ] = None,
    propensity_model: Annotated[
        str, typer.Option(metavar="NAME", help="The propensities to examine, as in `recausal train`.")
    ] = "auto",
    seed: options.Seed = 0,
    kind: options.Kind = None,
    columns: options.Columns = None,
    user: options.User = None,
    item: options.Item = None,
    outcome: options.Outcome = None,
    time: options.Time = None,
    position: Annotated[str | None, column_option("positions in the list shown")] = None,
    exposure: Annotated[str | None, column_option("probabilities that a pair is in the log")] = None,
    propensity: Annotated[str | None, column_option("the logging policy's probabilities")] = None,
    conversion: Annotated[str | None, column_option("likes or purchases that followed a click")] = None,
    duration: Annotated[str | None, column_option("the items' lengths")] = None,
    watch_time: Annotated[str | None, column_option("the time spent on an item")] = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Find how a log is biased, and the command that addresses each bias.

    Example: recausal diagnose ratings.csv --random sample.csv --report biases.html
    """
    check_outputs(report, tables=[out], inputs=[log, random])
    from recausal.evaluation.diagnosis.diagnose import diagnose

    result = diagnose(
        log,
        random,
        out=out,
        propensity_model=propensity_model,
        seed=seed,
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
        duration=duration,
        watch_time=watch_time,
    )
    if out is not None:
        tell(f"Wrote the adjusted log to {out}")
    emit_result(result, json, report)
