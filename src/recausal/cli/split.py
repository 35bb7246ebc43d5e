from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.options import file_option
from recausal.cli.output import check_outputs, emit_tables


def split(
    log: options.Log,
    train: Annotated[Path, file_option("Where to write the training rows.")],
    test: Annotated[Path, file_option("Where to write the held-out rows.")],
    share: Annotated[float, typer.Option(metavar="SHARE", help="The share to hold out.")] = 0.2,
    by: Annotated[
        str,
        typer.Option(metavar="random|user|time", help="Any pairs, some of each user's, or the latest rows."),
    ] = "random",
    seed: options.Seed = 0,
    kind: options.Kind = None,
    columns: options.Columns = None,
    user: options.User = None,
    item: options.Item = None,
    outcome: options.Outcome = None,
    time: options.Time = None,
) -> None:
    """Divide a log into training and test rows.

    Example: recausal split clicks.csv --by time --train train.csv --test test.csv
    """
    check_outputs(tables=[train, test], inputs=[log])
    from recausal.data.splits import split

    kept, held_out = split(
        log,
        test=share,
        by=by,
        seed=seed,
        kind=kind,
        columns=options.names(columns),
        user=user,
        item=item,
        outcome=outcome,
        time=time,
    )
    emit_tables({train: kept, test: held_out})
