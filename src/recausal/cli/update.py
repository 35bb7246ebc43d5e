from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.output import check_outputs, emit_result, tell


def update(
    model: options.Model,
    new_log: Annotated[
        Path, typer.Argument(metavar="NEW_LOG", help="Only the rows that the model has not had.")
    ],
    out: options.ModelOut,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    threads: options.Threads = None,
    kind: options.Kind = None,
    columns: options.Columns = None,
    user: options.User = None,
    item: options.Item = None,
    outcome: options.Outcome = None,
    time: options.Time = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Add new rows, users and items to a model, without a refit.

    Example: recausal update shop.model today.csv --out today.model
    """
    arguments = options.passed_on(locals(), "out")
    check_outputs(out, report, inputs=[model, new_log, user_features, item_features])
    from recausal.training.updating.update import update

    updated = update(**arguments)
    updated.save(out)
    tell(f"Saved the model to {out}")
    emit_result(updated, json, report)
