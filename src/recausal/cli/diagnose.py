from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.options import file_option
from recausal.cli.output import check_outputs, emit_result, tell


def diagnose(
    log: options.Log,
    random: options.Random = None,
    out: Annotated[
        Path | None,
        file_option("Write the log here, with outcomes adjusted for position and duration.", options.OUTPUT),
    ] = None,
    propensity_model: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The propensities to examine: logged, raked, naive-bayes, logistic, low-rank or popularity.",
        ),
    ] = "auto",
    seed: options.Seed = 0,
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
    duration: options.Duration = None,
    watch_time: options.WatchTime = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Find how a log is biased, and what to do about it.

    Example: recausal diagnose ratings.csv --random sample.csv --report biases.html
    """
    arguments = options.passed_on(locals())
    check_outputs(report, tables=[out], inputs=[log, random])
    from recausal.evaluation.diagnosis.diagnose import diagnose

    result = diagnose(**arguments)
    if out is not None:
        tell(f"Wrote the adjusted log to {out}")
    emit_result(result, json, report)
