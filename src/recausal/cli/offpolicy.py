from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.output import check_outputs, emit_result


def offpolicy(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="One row for each item that was shown.")],
    target: Annotated[
        str,
        typer.Option(
            metavar="POLICY",
            help="The new policy: a column with its probability of each row's item, a pattern such as "
            "'p_*' for one column per item, 'uniform', a number, a table of probabilities, ranks or "
            "scores, or a model file.",
        ),
    ],
    reward: Annotated[str | None, options.column_option("rewards, such as clicks")] = None,
    propensity: Annotated[
        str | None,
        typer.Option(metavar="POLICY", help="The logging policy, in the same forms, or 'estimate'."),
    ] = None,
    context: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="What was known before the choice. Repeatable."),
    ] = None,
    estimators: Annotated[
        list[str] | None,
        typer.Option(
            "--estimators",
            "--estimator",
            metavar="NAMES",
            help="snips, ips, dr, switch, shrinkage, dm, replay, mips. Default: all.",
        ),
    ] = None,
    reward_model: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Your own predicted rewards, in columns like 'q_*'.")
    ] = None,
    reward_range: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="The possible rewards. Default: those in the log."),
    ] = None,
    max_mean: Annotated[
        float | None,
        typer.Option(metavar="X", help="A mean reward that no item exceeds in any context, if you know one."),
    ] = None,
    temperature: Annotated[
        float | None, typer.Option(metavar="X", help="Draw from the softmax of the target's scores over X.")
    ] = None,
    category: Annotated[
        str | None, typer.Option(metavar="COLUMN|FILE", help="Each item's category, for marginalised IPS.")
    ] = None,
    click_model: Annotated[
        str, typer.Option(metavar="slot|position|cascade", help="How people click on a list.")
    ] = "slot",
    examination: Annotated[
        str | None,
        typer.Option(
            metavar="CHANCES",
            help="How often each position is looked at, as in 1,0.6,0.4. Default: estimated.",
        ),
    ] = None,
    user: options.User = None,
    item: options.Item = None,
    position: options.Position = None,
    list_id: Annotated[str | None, options.column_option("list ids", options.READING)] = None,
    cluster: options.Cluster = None,
    columns: options.Columns = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Estimate what a new policy would earn, from the log of another.

    Example: recausal offpolicy log.csv --reward click --propensity p_logged --target p_new
    """
    arguments = options.passed_on(locals())
    check_outputs(report, inputs=[table, *(Path(name) for name in (target, propensity, category) if name)])
    from recausal.evaluation.policies.offpolicy import offpolicy

    arguments |= {name: options.names(arguments[name]) for name in ("context", "estimators", "examination")}
    emit_result(offpolicy(**arguments), json, report)
