from pathlib import Path
from typing import Annotated

from recausal.cli import options
from recausal.cli.options import file_option, text_option
from recausal.cli.output import check_outputs, emit_result, emit_table
from recausal.errors import InputError


def explain(
    model: options.Model,
    ids: options.For = None,
    users: options.Users = None,
    about: Annotated[
        str | None, text_option("ITEM", "The item to explain. Default: each user's first.")
    ] = None,
    by: Annotated[
        str, text_option("history|aspects", "By the user's past items, or by the item's features.")
    ] = "history",
    k: Annotated[
        int | None, text_option("N", "What would take the item out of the first N.", "-k", "--k")
    ] = None,
    knob: options.Knob = None,
    history: options.History = None,
    out: Annotated[
        Path | None, file_option("Also write every explanation as a table.", options.OUTPUT)
    ] = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Say why a user sees an item, and what they would see otherwise.

    Example: recausal explain shop.model --for u42
    """
    if by not in ("history", "aspects"):
        raise InputError(f"--by must be history or aspects, not {by!r}.")
    check_outputs(report, tables=[out], inputs=[model, users, history])
    from recausal import explain
    from recausal.models.recommender import load

    result = getattr(explain, by)(
        load(model).turned(knob), options.chosen_users(ids, users), about, k=k, history=history
    )
    if out is not None:
        emit_table(result.table(), out)
    emit_result(result, json, report)
