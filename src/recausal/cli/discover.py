"""The `discover` command."""

from pathlib import Path
from typing import Annotated

from recausal.cli import options
from recausal.cli.options import file_option, text_option
from recausal.cli.output import check_outputs, emit_result, tell


def discover(
    log: options.Log,
    order: Annotated[
        list[str] | None,
        text_option("STEPS", 'What comes before what, as "price,position < click", or one step at a time.'),
    ] = None,
    method: Annotated[str, text_option("pc|fci", "fci allows for hidden common causes.")] = "pc",
    include: Annotated[str | None, text_option("COLUMNS", "Use only these, and the outcome.")] = None,
    exclude: Annotated[str | None, text_option("COLUMNS", "Leave these out.")] = None,
    categorical: Annotated[
        str | None, text_option("COLUMNS", "Numbers that are codes with no order.")
    ] = None,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    alpha: Annotated[float, text_option("P", "The level of each test; lower gives fewer edges.")] = 0.01,
    weakest: Annotated[float, text_option("X", "The least partial correlation that makes an edge.")] = 0.03,
    depth: Annotated[int, text_option("N", "The most columns that a test holds fixed.")] = 3,
    resamples: Annotated[int, text_option("N", "Random halves of the users, for stability.")] = 30,
    out: Annotated[
        Path | None, file_option("Write the log with the features joined, for `train`.", options.OUTPUT)
    ] = None,
    seed: options.Seed = 0,
    kind: options.Kind = None,
    columns: options.Columns = None,
    user: options.User = None,
    item: options.Item = None,
    outcome: options.Outcome = None,
    time: options.Time = None,
    progress: options.Progress = True,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Draw a causal graph of a log's columns, and suggest confounders.

    Example: recausal discover log.csv --order "price,position < click < dwell" --report graph.html
    """
    arguments = options.passed_on(locals())
    check_outputs(report, tables=[out], inputs=[log, user_features, item_features])
    from recausal.discovery.discover import discover

    result = discover(**arguments)
    if out is not None:
        tell(f"Wrote the joined log to {out}")
    emit_result(result, json, report)
