from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.output import check_outputs, emit_result
from recausal.errors import InputError


def fairness(
    models_or_lists: Annotated[
        list[Path],
        typer.Argument(
            metavar="MODEL_OR_LISTS...",
            help="A model file, or a table of user, item and rank or score. Give several to compare.",
        ),
    ],
    sensitive: Annotated[str, options.column_option("the users' groups, such as gender")],
    test: options.Test = None,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    category: Annotated[
        list[str] | None,
        options.text_option("COLUMN", "An item feature to compare. Repeatable. Default: all categories."),
    ] = None,
    fair: Annotated[
        list[str] | None,
        options.text_option("COLUMN", "A user feature that the unfair path leaves as it is. Repeatable."),
    ] = None,
    k: options.K = 10,
    metric: Annotated[
        str | None, options.text_option("NAME", "As for `evaluate`. Default: nDCG at k.")
    ] = None,
    positive: options.Positive = None,
    among: options.Among = None,
    knob: Annotated[
        str | None,
        options.text_option("VALUES", "Measure one model at these values of its knob, as in 0,0.5,1."),
    ] = None,
    repeat: options.Repeat = False,
    seed: options.Seed = 0,
    kind: options.Kind = None,
    user: options.User = None,
    item: options.Item = None,
    outcome: options.Outcome = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """See whether groups of users are treated alike, and at what cost.

    Example: recausal fairness shop.model --sensitive gender --user-features users.csv --test test.csv
    """
    arguments = options.passed_on(locals(), "models_or_lists")
    check_outputs(report, inputs=[*models_or_lists, test, user_features, item_features])
    try:
        values = None if knob is None else [float(each) for each in knob.split(",")]
    except ValueError:
        raise InputError(f"--knob takes numbers with commas between, as in 0,0.5,1, not {knob!r}.") from None
    from recausal.fairness import measure

    arguments |= {"category": ",".join(category or ()), "fair": ",".join(fair or ()), "knob": values}
    result = measure(models_or_lists if len(models_or_lists) > 1 else models_or_lists[0], **arguments)
    emit_result(result, json, report)
