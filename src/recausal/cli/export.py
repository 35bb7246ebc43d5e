from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.output import check_outputs, tell


def export(
    model: options.Model,
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR",
            help="The folder for users.parquet and items.parquet.",
            rich_help_panel=options.OUTPUT,
        ),
    ],
    knob: options.Knob = None,
) -> None:
    """Write a model's ids and vectors, for a vector index.

    Example: recausal export shop.model --out vectors
    """
    check_outputs(out / "users.parquet", out / "items.parquet", inputs=[model])
    from recausal.models.recommender import load

    load(model).turned(knob).export(out)
    tell(f"Wrote users.parquet and items.parquet to {out}")
