from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.output import check_outputs, emit_tables, tell

PARTS = ("log", "random", "user_features", "item_features", "test")


def dataset(
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="coat, yahoo-r3, kuairand, kuairec, movielens, adressa or ciao."),
    ],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where you unpacked its published files.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the tables.", rich_help_panel=options.OUTPUT)
    ],
) -> None:
    """Turn a downloaded public dataset into plain tables.

    Writes those of log.csv, random.csv, user_features.csv, item_features.csv and test.csv that it has.

    Example: recausal dataset coat ~/Downloads/coat --out coat
    """
    paths = {part: out / f"{part}.csv" for part in PARTS}
    from recausal.data.datasets import namesakes, read_dataset

    check_outputs(tables=list(paths.values()), inputs=namesakes(name, folder))
    found = read_dataset(name, folder)
    emit_tables({path: frame for part, path in paths.items() if (frame := getattr(found, part)) is not None})
    tell(found.note)
