from pathlib import Path
from typing import Annotated

import typer

from recausal.cli import options
from recausal.cli.output import check_outputs, emit_result


def evaluate(
    model_or_scores: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL_OR_SCORES", help="A model file, or a table of user, item and score or rank."
        ),
    ],
    test: Annotated[Path, typer.Argument(metavar="TEST", help="A log that the model was not trained on.")],
    metrics: Annotated[
        list[str] | None,
        typer.Option(
            "--metric",
            "--metrics",
            metavar="NAME",
            help="auc, uauc, ndcg@K, recall@K, precision@K, rmse or mae. Repeatable. Default: all that fit.",
        ),
    ] = None,
    positive: Annotated[
        float | None, typer.Option(metavar="X", help="The lowest outcome that counts as a like.")
    ] = None,
    test_is_random: Annotated[
        bool | None, typer.Option("--test-is-random", help="The test's items were shown uniformly at random.")
    ] = None,
    among: Annotated[
        str | None,
        typer.Option(metavar="test|all", help="Rank each user's own test items, or all items."),
    ] = None,
    repeat: options.Repeat = False,
    kind: options.Kind = None,
    columns: options.Columns = None,
    user: options.User = None,
    item: options.Item = None,
    outcome: options.Outcome = None,
    time: options.Time = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Measure a model, or a table of scores, on held-out data.

    Example: recausal evaluate shop.model test.csv --metric ndcg@5 --metric auc --positive 4
    """
    check_outputs(report, inputs=[model_or_scores, test])
    from recausal.evaluation.evaluate import evaluate

    result = evaluate(
        model_or_scores,
        test,
        metrics=options.names(",".join(metrics)) if metrics else None,
        positive=positive,
        test_is_random=test_is_random,
        among=among,
        repeat=repeat,
        kind=kind,
        columns=options.names(columns),
        user=user,
        item=item,
        outcome=outcome,
        time=time,
    )
    emit_result(result, json, report)
