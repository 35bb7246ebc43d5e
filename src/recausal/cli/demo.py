from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.output import check_outputs, emit_result, tell


def demo(
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Keep the tables, the model and report.html here.",
            rich_help_panel=options.OUTPUT,
        ),
    ] = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """See what debiasing recovers in a simulated shop.

    Example: recausal demo --out shop
    """
    check_outputs(report)
    if out is not None:
        check_outputs(out / "report.html")
    from recausal.training.demo import demo

    emit_result(demo(out, seed=seed), json, report)
    if out is not None:
        tell(f"Wrote the demo's files to {out}; open {out / 'report.html'}")
